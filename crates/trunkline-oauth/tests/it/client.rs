use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;
use trunkline_core::{BoxFuture, Credentials};
use trunkline_oauth::{ClientOptions, OAuthClient, TokenStore};
use trunkline_proto::RpcError;

use crate::provider::{Fields, Provider, fields};

/// Storage that several clients share, as processes share a database.
#[derive(Clone, Default)]
struct Shared(Arc<(Mutex<Option<String>>, tokio::sync::Mutex<()>)>);

impl TokenStore for Shared {
    fn load(&self) -> BoxFuture<'_, Result<Option<String>, RpcError>> {
        Box::pin(async { Ok(self.0.0.lock().clone()) })
    }

    fn save(&self, text: Option<String>) -> BoxFuture<'_, Result<(), RpcError>> {
        *self.0.0.lock() = text;
        Box::pin(async { Ok(()) })
    }

    fn exclusively<'a>(&'a self, work: BoxFuture<'a, ()>) -> BoxFuture<'a, Result<(), RpcError>> {
        Box::pin(async {
            let _turn = self.0.1.lock().await;
            work.await;
            Ok(())
        })
    }
}

struct Scene {
    provider: Provider,
    store: Shared,
    /// The query of each URL that the person was sent to.
    visits: Arc<Mutex<Vec<Fields>>>,
    options: ClientOptions,
}

impl Scene {
    async fn new() -> Self {
        let provider = Provider::start().await;
        Self { provider, store: Shared::default(), visits: Arc::default(), options: ClientOptions::default() }
    }

    /// Signed in, with `refresh-0` and an access token that has run out.
    async fn expired() -> Self {
        let scene = Self::new().await;
        let reply = json!({ "access_token": "old", "refresh_token": "refresh-0", "expires_in": 0.0001 });
        scene.provider.state().token_replies.push((200, reply));
        scene.attended().sign_in(None).await.unwrap();
        scene
    }

    fn client(&self) -> OAuthClient {
        OAuthClient::new(&self.provider.resource(), self.options.clone())
            .unwrap()
            .with_store(self.store.clone())
    }

    /// A client whose person agrees at once, and pastes the redirect.
    fn attended(&self) -> OAuthClient {
        let visits = self.visits.clone();
        self.client().with_browser(move |url| {
            let query = fields(url.split_once('?').unwrap().1);
            let pasted = format!("{}?code=c0de&state={}\n", query["redirect_uri"], query["state"]);
            visits.lock().push(query);
            async { Some(pasted) }
        })
    }

    fn refreshes(&self) -> Vec<String> {
        self.provider
            .requests("/token")
            .iter()
            .filter_map(|form| form.get("refresh_token").cloned())
            .collect()
    }
}

async fn token(client: &OAuthClient) -> String {
    client.bearer().await.unwrap().unwrap().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_callers_of_many_clients_refresh_once() {
    let scene = Scene::expired().await;
    let mut callers = JoinSet::new();
    for client in (0..5).flat_map(|_| vec![scene.client(); 5]) {
        callers.spawn(async move { token(&client).await });
    }
    assert_eq!(callers.join_all().await, ["access-1"; 25]);
    assert_eq!(scene.refreshes(), ["refresh-0"]);
}

#[tokio::test]
async fn discovery_goes_on_after_a_path_that_redirects_in_a_loop() {
    let (scene, looping) = (Scene::new().await, "/.well-known/oauth-authorization-server");
    scene.provider.state().looping = looping;
    scene.attended().sign_in(None).await.unwrap();
    assert_eq!(token(&scene.client()).await, "access-1");
    assert_eq!(scene.provider.requests(looping).len(), 4);
}

#[tokio::test]
async fn the_refresh_token_outlives_an_outage_and_a_reply_without_one() {
    let scene = Scene::expired().await;
    scene.provider.state().is_down = true;
    assert!(scene.client().bearer().await.unwrap_err().message.contains("503"));
    scene.provider.state().is_down = false;
    scene
        .provider
        .state()
        .token_replies
        .push((200, json!({ "access_token": "brief", "expires_in": 0.0001 })));
    assert_eq!(token(&scene.client()).await, "brief");
    assert_eq!(token(&scene.client()).await, "access-1");
    assert_eq!(scene.refreshes(), ["refresh-0"; 3]);
}

#[tokio::test]
async fn a_dead_refresh_token_is_tried_once_and_the_client_registers_again() {
    let scene = Scene::expired().await;
    scene.provider.state().token_replies.push((400, json!({ "error": "invalid_grant" })));
    assert_eq!(token(&scene.client()).await, "old");
    assert!(!scene.client().refused(Some("old"), 401, None).await.unwrap());
    assert!(scene.attended().refused(Some("old"), 401, None).await.unwrap());
    assert_eq!((scene.refreshes().len(), scene.provider.requests("/registration").len()), (1, 2));
}

#[tokio::test]
async fn constant_refusals_ask_the_person_once() {
    let scene = Scene::new().await;
    let client = scene.attended();
    let mut retries = Vec::new();
    for _ in 0..5 {
        let sent = client.bearer().await.unwrap();
        retries.push(client.refused(sent.as_deref(), 401, None).await.unwrap());
    }
    assert_eq!(retries, [true, true, false, false, false]);
    assert_eq!((scene.visits.lock().len(), scene.refreshes().len()), (1, 1));
}

#[tokio::test]
async fn stepping_up_keeps_scopes_and_a_taken_port_means_a_new_registration() {
    let scene = Scene::new().await;
    let client = scene.attended();
    client.sign_in(Some("Bearer scope=read")).await.unwrap();
    let first = scene.visits.lock()[0].clone();
    let address = first["redirect_uri"].split('/').nth(2).unwrap();
    let _squatter = loop {
        match tokio::net::TcpListener::bind(address).await {
            Ok(listener) => break listener,
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
        }
    };
    assert!(!client.refused(Some("access-1"), 403, Some("Bearer scope=write")).await.unwrap());
    assert!(
        client
            .refused(Some("access-1"), 403, Some("Bearer error=insufficient_scope, scope=write"))
            .await
            .unwrap()
    );
    let second = scene.visits.lock()[1].clone();
    assert_eq!(second["scope"], "read write");
    assert!(second["redirect_uri"] != first["redirect_uri"] && second["client_id"] != first["client_id"]);
}

#[tokio::test]
async fn settings_suit_a_provider_without_registration_resource_or_declared_pkce() {
    let mut scene = Scene::new().await;
    scene.provider.state().metadata =
        vec![("registration_endpoint", json!(null)), ("code_challenge_methods_supported", json!(null))];
    assert!(scene.attended().sign_in(None).await.unwrap_err().message.contains("`assumePkce`"));
    scene.options.assume_pkce = true;
    assert!(scene.attended().sign_in(None).await.unwrap_err().message.contains("`clientId`"));
    scene.options.client_id = Some("ours".into());
    scene.options.resource = Some(String::new());
    scene.options.parameters =
        vec![("access_type".into(), "offline".into()), ("state".into(), "weak".into())];
    scene.attended().sign_in(None).await.unwrap();
    let (visit, form) = (scene.visits.lock()[0].clone(), &scene.provider.requests("/token")[0]);
    assert_eq!([&visit["client_id"], &visit["access_type"], &form["client_id"]], ["ours", "offline", "ours"]);
    assert!(visit["state"] != "weak" && !visit.contains_key("resource") && !form.contains_key("resource"));
}

#[tokio::test]
async fn nobody_is_sent_to_a_url_that_is_not_https() {
    let scene = Scene::new().await;
    scene.provider.state().metadata = vec![("authorization_endpoint", json!("file:///etc/hosts"))];
    assert!(scene.attended().sign_in(None).await.unwrap_err().message.contains("needs https"));
    assert!(scene.visits.lock().is_empty());
}

#[tokio::test]
async fn a_redirect_for_another_sign_in_is_not_redeemed() {
    let scene = Scene::new().await;
    let client = scene.client();
    let pending = client.begin("https://app.example/back", None).await.unwrap();
    assert!(client.finish(pending, "code=c0de&state=other").await.unwrap_err().message.contains("`state`"));
    assert!(scene.provider.requests("/token").is_empty());
}

#[tokio::test]
async fn an_error_that_quotes_a_secret_is_masked() {
    let scene = Scene::expired().await;
    let reply = json!({ "error": "server_error", "error_description": "lost refresh-0\u{1b}[2J" });
    scene.provider.state().token_replies.push((500, reply));
    assert!(
        scene
            .client()
            .bearer()
            .await
            .unwrap_err()
            .message
            .ends_with("server_error lost [trunkline:masked:secret]?[2J")
    );
}

#[tokio::test]
async fn signing_out_revokes_and_forgets() {
    let scene = Scene::expired().await;
    assert!(scene.client().sign_out().await.unwrap());
    let revoked: Vec<_> =
        scene.provider.requests("/revocation").iter().map(|form| form["token"].clone()).collect();
    assert_eq!(revoked, ["refresh-0", "old"]);
    assert_eq!(scene.client().bearer().await.unwrap(), None);
    assert!(!scene.client().sign_out().await.unwrap());
}

#[tokio::test]
async fn tokens_of_the_first_stored_version_are_read_and_later_ones_refused() {
    let scene = Scene::new().await;
    let first = r#"{"1":{"plan":{"provider":{"issuer":"https://id.example"},"resource":null,"scopes":[]},
        "client":{"client_id":"c"},"access":"kept","refresh":null,"obtained_ms":1,"expires_ms":null,"renewed":false}}"#;
    scene.store.save(Some(first.into())).await.unwrap();
    assert_eq!(token(&scene.client()).await, "kept");
    scene.store.save(Some(first.replace("\"1\"", "\"2\""))).await.unwrap();
    assert!(scene.client().bearer().await.unwrap_err().message.contains("later version"));
}

#[tokio::test]
async fn a_sign_in_outlives_the_request_that_began_it() {
    let scene = Scene::new().await;
    let (sender, mut shown) = tokio::sync::mpsc::unbounded_channel();
    let client = scene.client().with_browser(move |url| {
        let (done, pasted) = tokio::sync::oneshot::channel();
        sender.send((url, done)).unwrap();
        async { pasted.await.ok() }
    });
    let (url, done) = tokio::select! {
        _ = client.refused(None, 401, None) => panic!("it did not wait for the person"),
        shown = shown.recv() => shown.unwrap(),
    };
    done.send(format!("code=c0de&state={}", fields(&url)["state"])).unwrap();
    assert!(client.refused(None, 401, None).await.unwrap());
    assert_eq!(token(&client).await, "access-1");
}

#[tokio::test]
async fn a_clients_secret_goes_only_to_a_provider_that_its_owner_names() {
    let mut scene = Scene::new().await;
    (scene.options.client_id, scene.options.client_secret) = (Some("ours".into()), Some("hush".into()));
    for is_machine in [true, false] {
        scene.options.machine = is_machine;
        let refusal = scene.attended().sign_in(None).await.unwrap_err();
        assert!(
            refusal.message.contains(&format!("set `issuer` to {}", scene.provider.issuer())),
            "{refusal}"
        );
    }
    assert!(scene.provider.requests("/token").is_empty());
    scene.options.issuer = Some(scene.provider.issuer());
    scene.attended().sign_in(None).await.unwrap();
}
