use std::sync::Arc;

use axum::body::{Body, to_bytes};
use serde_json::json;
use tower::ServiceExt;
use trunkline_config::{Launch, ServerEntry};
use trunkline_core::{BoxFuture, Context, Layer, Next, Service, Target, User};
use trunkline_identity::{Accounts, needs_sign_in};
use trunkline_proto::{Capabilities, Json, Method, Object, Reply, Request};
use trunkline_store::params;
use trunkline_testkit::{Place, on_both_stores};

use crate::{Node, ORIGIN};

on_both_stores!(
    only_the_links_own_user_can_enter_values_and_only_they_get_them,
    a_client_that_opens_urls_is_asked_and_its_call_goes_on_as_it_was,
    secrets_follow_neither_a_changed_url_nor_a_reused_name_nor_a_copied_row,
    signing_out_is_seen_by_a_watcher,
    a_form_saves_nothing_once_its_key_is_revoked,
);

/// Stands where the gateway does: answers with the header that it would send, and the state that it got.
struct Callee {
    node: Node,
    accounts: Arc<Accounts>,
    entry: ServerEntry,
}

impl Service for Callee {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let Launch::Url { headers, .. } = self.accounts.prepare(&cx.user, &self.entry).await?.launch
            else {
                unreachable!("the entry is a URL")
            };
            Ok(request.params.with("sent", headers[0].1.as_str()))
        })
    }
}

pub fn entry(url: &str) -> ServerEntry {
    let mut entry = trunkline_config::load(url).unwrap().servers.remove(0);
    let headers = vec![("Authorization".into(), "Bearer ${user:TOKEN}".into())];
    entry.name = "<docs>".into();
    entry.launch = Ok(Launch::Url { url: url.into(), headers, sse: false });
    entry
}

impl Callee {
    async fn start(place: &Place) -> Self {
        let (node, entry) = (Node::start(place).await, entry("https://docs.example/mcp"));
        let accounts = Accounts::open(&node.store, Some(node.gate.clone())).await.unwrap();
        accounts.configure(std::slice::from_ref(&entry));
        Self { node, accounts, entry }
    }

    async fn call_as(&self, user: &str, capabilities: &str, params: serde_json::Value) -> Reply {
        let mut cx = Context::new(Arc::new(User::named(user)));
        cx.capabilities = Capabilities::new(Json::parse(capabilities).unwrap()).unwrap();
        let target = Target { server: self.entry.name.clone(), ..Target::default() };
        let layers = [self.accounts.clone() as Arc<dyn Layer>];
        Next::new(&target, &layers, self).call(Request::new(Method::CallTool, Object::of(&params)), cx).await
    }

    async fn call(&self, user: &str) -> String {
        self.call_as(user, "{}", json!({})).await.unwrap().to_json().to_string()
    }

    async fn fetch(&self, path: &str, origin: &str, form: Option<String>) -> (u16, String) {
        let request = axum::http::Request::builder().method(if form.is_some() { "POST" } else { "GET" });
        let request = request.uri(path).header("origin", origin).body(Body::from(form.unwrap_or_default()));
        let response = self.accounts.router().oneshot(request.unwrap()).await.unwrap();
        let status = response.status().as_u16();
        (status, String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap())
    }

    /// Follows the link in `reply` to its end, and gives the last status.
    async fn enter(&self, reply: &str, key: &str, value: &str) -> u16 {
        let (status, page) =
            self.fetch("/connect", ORIGIN, Some(format!("link={}&key={key}", after(reply, "link=")))).await;
        if status != 200 {
            return status;
        }
        let form = format!("proof={}&value.TOKEN={value}", after(&page, "name=\"proof\" value=\""));
        self.fetch("/connect/values", ORIGIN, Some(form)).await.0
    }

    async fn login(&self, user: &str, value: &str) {
        self.accounts.login(user, &self.entry, |_| Some(value.into()), async |_| None).await.unwrap();
    }
}

fn after<'a>(text: &'a str, mark: &str) -> &'a str {
    text.split_once(mark).unwrap().1.split('"').next().unwrap()
}

async fn only_the_links_own_user_can_enter_values_and_only_they_get_them(place: Place) {
    let callee = Callee::start(&place).await;
    let (ada, bob) = (callee.node.key("ada").await, callee.node.key("bob").await);
    let reply = callee.call("ada").await;
    let id = after(&reply, &format!("{ORIGIN}/connect?link="));
    let (status, page) = callee.fetch(&format!("/connect?link={id}"), ORIGIN, None).await;
    assert!(status == 200 && page.contains("&lt;docs&gt;") && !page.contains("<docs>"));
    assert_eq!(callee.fetch("/connect?link=0", ORIGIN, None).await.0, 404);

    assert_eq!(callee.enter(&reply, &bob, "bobs").await, 403);
    assert_eq!(callee.enter(&reply, "", "nobodys").await, 401);
    assert_eq!(
        callee.fetch("/connect", "https://other.example", Some(format!("link={id}&key={ada}"))).await.0,
        403
    );
    assert_eq!(
        callee.fetch("/connect/values", ORIGIN, Some(format!("proof={id}&value.TOKEN=x"))).await.0,
        404
    );
    assert_eq!(callee.enter(&reply, &ada, "a%0D%0AX-Admin:+1").await, 400);
    assert_eq!(callee.enter(&reply, &ada, "adas-secret-${user:TOKEN}").await, 200);

    assert!(callee.call("ada").await.contains("\"Bearer adas-secret-${user:TOKEN}\""));
    assert!(callee.call("bob").await.contains("connect?link="));
    assert!(!callee.node.has_stored("adas-secret").await);
}

async fn a_client_that_opens_urls_is_asked_and_its_call_goes_on_as_it_was(place: Place) {
    const URLS: &str = r#"{"elicitation":{"url":{}}}"#;
    let callee = Callee::start(&place).await;
    let key = callee.node.key("ada").await;
    let first = json!({ "name": "search", "requestState": "the callee's", "inputResponses": { "q": 1 } });
    let asked = callee.call_as("ada", URLS, first.clone()).await.unwrap();
    let retry = |action: &str| {
        let answers = json!({ "trunkline-sign-in": { "action": action } });
        json!({ "name": "search", "requestState": asked.get_str("requestState"), "inputResponses": answers })
    };
    assert!(callee.call_as("bob", URLS, retry("accept")).await.unwrap_err().message.contains("foreign"));
    assert!(callee.call_as("ada", URLS, retry("decline")).await.unwrap().is_true("isError"));

    let question = asked.to_json().to_string();
    let elsewhere = Callee::start(&place.for_another_node()).await;
    let (reply, _) =
        tokio::join!(callee.call_as("ada", URLS, retry("accept")), elsewhere.enter(&question, &key, "hers"));
    assert_eq!(reply.unwrap().to_json(), Object::of(&first).with("sent", "Bearer hers").to_json());
}

async fn secrets_follow_neither_a_changed_url_nor_a_reused_name_nor_a_copied_row(place: Place) {
    let callee = Callee::start(&place).await;
    let lacks = async |user, entry| callee.accounts.prepare(&User::named(user), entry).await.err();
    callee.node.key("ada").await;
    callee.login("ada", "hers").await;
    assert!(lacks("ada", &callee.entry).await.is_none());
    let moved = entry("https://other.example/mcp");
    assert!(needs_sign_in(&lacks("ada", &moved).await.unwrap()));

    let copy = "INSERT INTO accounts SELECT 'bob', place, server, tokens, entered, changed FROM accounts";
    callee.node.store.execute(copy, params![]).await.unwrap();
    assert!(lacks("bob", &callee.entry).await.is_some());

    callee.node.keys.revoke("ada").await.unwrap();
    assert!(needs_sign_in(&lacks("ada", &callee.entry).await.unwrap()));
}

async fn signing_out_is_seen_by_a_watcher(place: Place) {
    let callee = Callee::start(&place).await;
    let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
    let accounts = Callee::start(&place.for_another_node()).await.accounts;
    tokio::spawn(async move {
        accounts.watch(|user, server| _ = sender.send(format!("{user} {}", server.unwrap_or("*")))).await
    });
    tokio::task::yield_now().await;
    callee.login("ada", "hers").await;
    assert!(callee.accounts.logout("ada", &callee.entry).await.unwrap());
    assert!(!callee.accounts.logout("ada", &callee.entry).await.unwrap());
    assert_eq!(changes.recv().await.unwrap(), "ada <docs>");
}

async fn a_form_saves_nothing_once_its_key_is_revoked(place: Place) {
    let callee = Callee::start(&place).await;
    let (key, reply) = (callee.node.key("ada").await, callee.call("ada").await);
    let (_, page) =
        callee.fetch("/connect", ORIGIN, Some(format!("link={}&key={key}", after(&reply, "link=")))).await;
    trunkline_identity::Keys::open(&callee.node.store).await.unwrap().revoke("ada").await.unwrap();
    callee.node.key("ada").await;
    let form = format!("proof={}&value.TOKEN=the-old-holders", after(&page, "name=\"proof\" value=\""));
    assert_eq!(callee.fetch("/connect/values", ORIGIN, Some(form)).await.0, 403);
    assert!(callee.call("ada").await.contains("connect?link="));
}
