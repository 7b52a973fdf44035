//! What the page calls: the gateway, its administration, and the inspector's own methods.

use std::sync::Arc;

use trunkline_core::accept::Host;
use trunkline_core::{BoxFuture, Context, Service, list_all};
use trunkline_gateway::{Gateway, SetupError};
use trunkline_guard::FOR_ADMINISTRATORS;
use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError};

use super::{Recorder, catalogue};

/// Where the page expects its endpoint.
pub const API_PATH: &str = "/ui/api";

struct Api {
    gateway: Gateway,
    /// The gateway as its clients have it, so that the page's calls are in the traffic too.
    watched: Arc<dyn Service>,
    recorder: Recorder,
}

impl Recorder {
    /// The page's endpoint, for the gateway that this is attached to.
    pub fn api(&self, gateway: &Gateway) -> Result<Arc<Host>, SetupError> {
        let whole = self.watch(gateway.host(None)?);
        let api = Api { gateway: gateway.clone(), watched: whole.service.clone(), recorder: self.clone() };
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
        let target = self
            .recorder
            .record
            .secrets
            .masker_for_everybody()
            .log(&self.recorder.record.target, false)
            .into_owned();
        Ok(describing.await.map_err(RpcError::internal)??.with("target", target))
    }

    fn traffic(&self, since: u64) -> Object {
        let (version, entries) = self.recorder.record.journal.lock().since(since);
        Object::new().with("version", version).with("entries", Json::of(&entries))
    }
}

impl Service for Api {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            if !cx.user.is_admin {
                return Err(
                    RpcError::denied(format_args!("the inspector is {FOR_ADMINISTRATORS}")).with_status(403)
                );
            }
            // A failed call is a result to show, and says nothing about the page's own token.
            self.answer(request, cx).await.map_err(|mut error| {
                error.challenge = None;
                error.with_status(200)
            })
        })
    }
}
