//! What the gateway says that it is and has.

use futures_util::future::join_all;
use trunkline_core::{Context, page};
use trunkline_proto::{Json, Method, Object, Reply, Request, keys};

use super::{forward, own_tools};
use crate::Gateway;
use crate::catalogue::Route;
use crate::plan::Plan;
use crate::upstream::Kind;

/// Declared whatever the servers have now, since one may join or be added later.
const CAPABILITIES: &str = r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}"#;

impl Gateway {
    pub(super) async fn prepare_lists(&self, plan: &Plan, kind: Option<Kind>, cx: &Context) {
        let preparing = plan.slots_in(self.profile.as_ref()).map(|slot| async move {
            // A group is listed once, so one replica's list will do.
            match slot.replicas.iter().find(|replica| replica.listing(cx).is_some()) {
                Some(known) => known.prepare_list(kind, cx).await,
                None => {
                    _ = join_all(slot.replicas.iter().map(|replica| replica.prepare_list(kind, cx))).await
                }
            }
        });
        cx.cancel.run_until_cancelled(join_all(preparing.collect::<Vec<_>>())).await;
    }

    /// Whether what one caller gets may be closed to another.
    pub(super) fn tells_callers_apart(&self, plan: &Plan) -> bool {
        !plan.config.settings.rules.is_empty() || plan.config.settings.auth.is_some()
    }

    pub(super) async fn discover(&self, cx: Context) -> Reply {
        let plan = self.plan();
        if let (true, [only]) = (plan.config.passthrough, plan.slots.as_slice()) {
            match forward::lease(only, None, &cx).await {
                Ok(lease) => return Ok(lease.discovery.clone().with("cacheScope", "private")),
                Err(error) if !trunkline_identity::needs_sign_in(&error) => return Err(error),
                Err(_) => {}
            }
        }
        self.prepare_lists(&plan, None, &cx).await;
        let (catalogue, mut instructions) = (self.catalogue(&plan, &cx), Vec::new());
        let mut capabilities = Json::literal(CAPABILITIES).to_object().unwrap_or_default();
        instructions.extend(plan.config.settings.search.then(|| own_tools::SEARCH_INSTRUCTIONS.to_owned()));
        for source in &catalogue.sources {
            let (slot, Some(listing)) = (&source.slot, &source.listing) else { continue };
            let mut own =
                catalogue.tools.listed.values().filter(|route| route.slot.name == slot.name).peekable();
            let is_hidden = own.peek().is_some() && !own.any(|route| plan.offers(&cx.user, &route.target));
            if let Some(text) = source.instructions(&plan).filter(|_| !is_hidden) {
                let naming = if slot.prefix.is_empty() {
                    String::new()
                } else {
                    format!(" (its tools' names begin with `{}__`)", slot.prefix)
                };
                instructions.push(format!("## {}{naming}\n\n{text}", slot.name));
            }
            for key in ["extensions", "experimental"] {
                let declared = listing.capabilities().to_object().get_object(key);
                capabilities.edit(key, |merged| {
                    *merged = declared.into_iter().chain(std::mem::take(merged)).collect()
                });
            }
        }
        let info = Object::new().with("name", "trunkline").with("version", env!("CARGO_PKG_VERSION"));
        Ok(Object::complete()
            .with("capabilities", capabilities)
            .with_some("instructions", (!instructions.is_empty()).then(|| instructions.join("\n\n")))
            .with("_meta", Object::new().with(keys::SERVER_INFO, info))
            .uncached())
    }

    pub(super) async fn list(&self, request: Request, cx: Context) -> Reply {
        let plan = self.plan();
        let settings = &plan.config.settings;
        let is_curated =
            settings.search || settings.max_result_bytes.is_some() || self.tells_callers_apart(&plan);
        if let (true, [only]) = (plan.config.passthrough && !is_curated, plan.slots.as_slice()) {
            let lease = forward::lease(only, None, &cx).await?;
            let is_personal = lease.instance.is_personal.load(std::sync::atomic::Ordering::Relaxed);
            return Ok(lease
                .call(request, cx)
                .await?
                .with_some("cacheScope", is_personal.then_some("private")));
        }
        let kind = Kind::ALL.into_iter().find(|kind| kind.method() == request.method);
        // Later pages must come from the list that the first came from.
        if !request.params.has("cursor") {
            self.prepare_lists(&plan, kind, &cx).await;
        }
        let catalogue = self.catalogue(&plan, &cx);
        let (routes, own): (Vec<&Route>, _) = match request.method {
            Method::ListTools => {
                let listed =
                    catalogue.tools.listed.values().filter(|route| own_tools::stays_listed(settings, route));
                (listed.map(|route| &**route).collect(), own_tools::definitions(&plan.config))
            }
            Method::ListPrompts => {
                (catalogue.prompts.listed.values().map(|route| &**route).collect(), Vec::new())
            }
            Method::ListResources => {
                (catalogue.resources.listed.values().map(|route| &**route).collect(), Vec::new())
            }
            _ => (catalogue.resources.templates.iter().map(|(_, route)| &**route).collect(), Vec::new()),
        };
        let offered = routes
            .into_iter()
            .filter(|route| plan.offers(&cx.user, &route.target))
            .filter_map(Route::definition);
        page(&request, own.iter().chain(offered), plan.limits.page_size)
    }
}
