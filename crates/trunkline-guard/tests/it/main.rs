//! Sends calls through the guards' layers, on a real store, to a server that notes what reaches it.

mod approval;
mod audit;
mod bench;
#[cfg(unix)]
mod fleet;
mod rules;
mod switches;
mod untrusted;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trunkline_config::Config;
use trunkline_core::{BoxFuture, Context, Layer, Next, Service, Target, User};
use trunkline_guard::{AuditEntry, AuditPage, Guards, method};
use trunkline_proto::{Json, Method, Object, Reply, Request, RpcError};
use trunkline_store::Store;
use trunkline_testkit::Place;

/// Gives back the argument `reply`. With `ask` it has a question first; with `hang` it waits to be cancelled.
#[derive(Default)]
struct Callee(Mutex<Vec<Object>>);

impl Service for Callee {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        self.0.lock().push(request.params.clone());
        let arguments = request.params.get_object("arguments");
        Box::pin(async move {
            if arguments.has("hang") {
                cx.cancel.cancelled().await;
                return Err(RpcError::cancelled());
            }
            if arguments.has("ask") && !request.params.has("requestState") {
                return Ok(Object::input_required(Object::new(), Some("callee's".into())));
            }
            Ok(arguments.get_object("reply"))
        })
    }
}

#[derive(Clone)]
struct Rig {
    place: Place,
    store: Store,
    guards: Guards,
    layers: Vec<Arc<dyn Layer>>,
    callee: Arc<Callee>,
}

impl Rig {
    async fn new(settings: Value) -> Self {
        Self::on(Place::sqlite(), settings).await
    }

    /// Another process on the same store.
    async fn another(&self, settings: Value) -> Self {
        Self::on(self.place.for_another_node(), settings).await
    }

    async fn on(place: Place, settings: Value) -> Self {
        let store = Store::open_with(place.folder(), place.location(), place.secret()).await.unwrap();
        let guards = Guards::open(store.clone()).await.unwrap();
        let config = Config { settings: serde_json::from_value(settings).unwrap(), ..Config::default() };
        Self { layers: guards.layers(&config, true).unwrap(), place, store, guards, callee: Arc::default() }
    }

    async fn send(&self, target: &Target, request: Request, cx: Context) -> Reply {
        Next::new(target, &self.layers, &*self.callee).call(request, cx).await
    }

    async fn call(&self, user: &str, name: &str, arguments: &str) -> Reply {
        self.send(&tool(name), request(name, arguments), caller(user)).await
    }

    fn spawn(
        &self,
        cx: Context,
        name: &'static str,
        arguments: &'static str,
    ) -> tokio::task::JoinHandle<Reply> {
        let rig = self.clone();
        tokio::spawn(async move { rig.send(&tool(name), request(name, arguments), cx).await })
    }

    fn reached(&self) -> usize {
        self.callee.0.lock().len()
    }

    async fn admin_as(&self, cx: Context, name: &str, params: Value) -> Reply {
        self.guards.admin().call(Request::new(name.into(), Object::of(&params)), cx).await
    }

    async fn admin<T: DeserializeOwned>(&self, name: &str, params: Value) -> T {
        self.admin_as(Context::default(), name, params).await.unwrap().decode().unwrap()
    }

    async fn log(&self, query: Value) -> Vec<AuditEntry> {
        self.admin::<AuditPage>(method::AUDIT, query).await.calls
    }

    /// Each call's outcome and rule.
    async fn summary(&self) -> Value {
        self.log(json!({})).await.iter().map(|call| json!([call.outcome, call.rule])).collect()
    }
}

/// A tool named `server__name`.
fn tool(name: &str) -> Target {
    Target { server: name.split("__").next().unwrap().into(), name: name.into(), ..Target::default() }
}

fn request(name: &str, arguments: &str) -> Request {
    Request::new(
        Method::CallTool,
        Object::new().with("name", name).with("arguments", Json::parse(arguments).unwrap()),
    )
}

fn caller(name: &str) -> Context {
    Context::new(Arc::new(User { groups: vec![format!("{name}-team")], ..User::named(name) }))
}

#[track_caller]
fn assert_refused(reply: Reply, why: &str) {
    assert!(reply.as_ref().is_err_and(|error| error.message.contains(why)), "wanted `{why}`: {reply:?}");
}

async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..3000 {
        if let Some(found) = probe().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}
