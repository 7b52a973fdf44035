//! What the page calls: the gateway, its administration, and the inspector's own methods.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline_core::accept::Host;
use trunkline_core::{BoxFuture, Context, Service, list_all};
use trunkline_gateway::{Gateway, SetupError};
use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError};

use super::journal::MASK;
use super::{Recorder, catalogue};

/// Where the page expects its endpoint.
pub const API_PATH: &str = "/ui/api";

struct Api {
    gateway: Gateway,
    /// The gateway as its clients have it, so that the page's calls are in the traffic too.
    watched: Arc<dyn Service>,
    recorder: Recorder,
    /// The config's secrets, and those that a reload has replaced, since older traffic may hold them.
    secrets: Mutex<BTreeSet<String>>,
}

impl Recorder {
    /// The page's endpoint, for the gateway that this is attached to.
    pub fn api(&self, gateway: &Gateway) -> Result<Arc<Host>, SetupError> {
        let whole = self.watch(gateway.host(None)?);
        let secrets = Mutex::new(gateway.config().secrets.iter().cloned().collect());
        let api =
            Api { gateway: gateway.clone(), watched: whole.service.clone(), recorder: self.clone(), secrets };
        Ok(Arc::new(Host { limits: whole.limits, ..Host::new(api) }))
    }
}

impl Api {
    async fn answer(&self, request: Request, mut cx: Context) -> Reply {
        let result = match request.method.as_str() {
            "inspector/catalogue" => self.catalogue(&cx).await?,
            "inspector/traffic" => {
                self.traffic(request.params.get("since").and_then(Json::as_u64).unwrap_or(0))
            }
            "inspector/activity" => {
                Object::of(&self.recorder.record.activity.lock().to_json(jiff::Timestamp::now()))
            }
            method if method.starts_with("trunkline/") => {
                return self.gateway.admin().call(request, cx).await;
            }
            _ => {
                // `Mcp-Param-*` headers are for balancers that route calls, and none routes the page's.
                cx.mirrored = None;
                return self.watched.call(request, cx).await;
            }
        };
        Ok(result.with("resultType", "complete"))
    }

    async fn catalogue(&self, cx: &Context) -> Reply {
        let mut listed = Vec::new();
        // This also gives starting servers their time. If it fails, the status says why.
        let _ = list_all(&self.gateway, Method::ListTools, cx, &mut listed).await;
        let (gateway, faults) = (self.gateway.clone(), self.recorder.record.faults.clone());
        let describing = tokio::task::spawn_blocking(move || catalogue::describe(&gateway, &faults, listed));
        let config = self.gateway.config();
        let target = config
            .secrets
            .iter()
            .fold(self.recorder.record.target.clone(), |text, secret| text.replace(secret, MASK));
        Ok(describing.await.map_err(RpcError::internal)??.with("target", target))
    }

    fn traffic(&self, since: u64) -> Object {
        let mut secrets = self.secrets.lock();
        secrets.extend(self.gateway.config().secrets.iter().cloned());
        // Each as it is, and as it stands within a JSON string.
        let escaped = |secret: &String| Json::string(secret).text()[1..].strip_suffix('"').map(String::from);
        let mut spellings: Vec<_> =
            secrets.iter().flat_map(|secret| [Some(secret.clone()), escaped(secret)]).flatten().collect();
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        spellings.dedup();
        let (version, mut entries) = self.recorder.record.journal.lock().since(since);
        entries.iter_mut().for_each(|entry| entry.mask(&spellings));
        Object::new().with("version", version).with("entries", Json::of(&entries))
    }
}

impl Service for Api {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            if !cx.user.is_admin {
                return Err(RpcError::denied("the inspector is for administrators only").with_status(403));
            }
            // A failed call is a result to show, and says nothing about the page's own token.
            self.answer(request, cx).await.map_err(|mut error| {
                error.challenge = None;
                error.with_status(200)
            })
        })
    }
}
