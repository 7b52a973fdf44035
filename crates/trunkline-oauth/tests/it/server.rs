use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use trunkline_core::{Authenticator, BoxFuture, Context, Layer, Next, Service, Target, User};
use trunkline_oauth::{ResourceOptions, ResourceServer};
use trunkline_proto::{Method, Object, Reply, Request};

use crate::provider::{Provider, jwt};

async fn start(change: impl FnOnce(&mut ResourceOptions)) -> (Provider, ResourceServer) {
    let provider = Provider::start().await;
    let mut options = ResourceOptions::new(provider.issuer(), provider.resource());
    change(&mut options);
    (provider, ResourceServer::new(options).unwrap())
}

fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// Good claims, but for `changes`.
fn claims(provider: &Provider, changes: Value) -> Value {
    let mut claims = json!({ "iss": provider.issuer(), "aud": ["x", provider.resource()], "sub": "ada", "exp": now() + 3600.0 });
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims
}

fn token(provider: &Provider, changes: Value) -> String {
    jwt(provider.state().key, json!({ "alg": "EdDSA" }), &claims(provider, changes))
}

async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn bad_tokens_get_a_401_that_says_why() {
    let (provider, server) = start(|_| {}).await;
    let good = claims(&provider, json!({}));
    let unsigned = jwt(0, json!({ "alg": "none" }), &good);
    let cases = [
        (token(&provider, json!({ "exp": now() - 1.0 })), "expired"),
        (token(&provider, json!({ "exp": null })), "no expiry"),
        (token(&provider, json!({ "nbf": now() + 600.0 })), "not valid yet"),
        (token(&provider, json!({ "aud": provider.origin })), "audience"),
        (token(&provider, json!({ "aud": null })), "audience"),
        (token(&provider, json!({ "iss": provider.origin })), "issuer"),
        (token(&provider, json!({ "iss": null })), "issuer"),
        (token(&provider, json!({ "sub": null })), "names the user"),
        (token(&provider, json!({ "sub": "a\nb" })), "unprintable"),
        (token(&provider, json!({ "cnf": { "jkt": "x" } })), "not a bearer"),
        (unsigned[..=unsigned.rfind('.').unwrap()].into(), "not signed"),
        (jwt(0, json!({ "alg": "HS256" }), &good), "not signed"),
        (jwt(0, json!({ "alg": "EdDSA", "crit": ["x"] }), &good), "not signed"),
        (jwt(9, json!({ "alg": "EdDSA" }), &good), "not signed"),
        ("opaque".into(), "not known"),
        ("x".repeat(20_000), "16 KiB"),
    ];
    let metadata =
        format!("resource_metadata=\"{}/.well-known/oauth-protected-resource/mcp\"", provider.origin);
    for (token, reason) in cases {
        let error = server.authenticate(Some(&token)).await.unwrap_err();
        assert!(error.status == Some(401) && error.message.contains(reason), "{reason}: {error}");
        assert_eq!(*error.challenge.unwrap(), format!("Bearer error=\"invalid_token\", {metadata}"));
    }
    assert_eq!(
        *server.authenticate(None).await.unwrap_err().challenge.unwrap(),
        format!("Bearer {metadata}")
    );
}

#[tokio::test]
async fn claims_name_the_user_and_never_the_local_one() {
    let (provider, server) = start(|options| {
        options.groups_claim = "realm.roles".into();
        options.admin_groups = vec!["ops".into()];
    })
    .await;
    let user = async |changes| server.authenticate(Some(&token(&provider, changes))).await.unwrap();
    let local = user(json!({ "sub": "local", "azp": "editor" })).await;
    assert_eq!(
        (&*local.name, local.is_admin, local.credential.as_deref()),
        ("oauth:local", false, Some("editor"))
    );
    let operator = user(json!({ "realm": { "roles": ["dev", "ops"] } })).await;
    assert!(operator.is_admin && operator.groups == ["dev", "ops"]);
    assert_eq!(user(json!({ "client_id": "ada" })).await.name, "oauth-client:ada");
}

#[tokio::test]
async fn keys_rotate_and_an_absent_provider_lets_nobody_in() {
    let (provider, server) = start(|_| {}).await;
    let status =
        async |token: String| server.authenticate(Some(&token)).await.err().and_then(|error| error.status);
    assert_eq!(status(token(&provider, json!({ "jti": 1 }))).await, None);
    let withdrawn = token(&provider, json!({ "jti": 2 }));
    provider.state().key = 1;
    skip(3).await;
    assert_eq!(status(token(&provider, json!({ "jti": 3 }))).await, None);
    assert_eq!(status(withdrawn).await, Some(401));
    provider.state().is_down = true;
    skip(301).await;
    assert_eq!(status(token(&provider, json!({ "jti": 4 }))).await, Some(503));
    provider.state().is_down = false;
    skip(3).await;
    assert_eq!(status(token(&provider, json!({ "jti": 4 }))).await, None);
}

#[tokio::test]
async fn a_token_is_checked_once_and_its_end_is_signalled() {
    let (provider, server) = start(|_| {}).await;
    let token = token(&provider, json!({}));
    let user = server.authenticate(Some(&token)).await.unwrap();
    assert!(Arc::ptr_eq(&user, &server.authenticate(Some(&token)).await.unwrap()));
    let revoked = user.revoked.clone().unwrap();
    tokio::task::yield_now().await;
    skip(3000).await;
    assert!(!revoked.is_cancelled());
    skip(601).await;
    revoked.cancelled().await;
}

#[tokio::test]
async fn opaque_tokens_are_introspected() {
    let (provider, server) =
        start(|options| options.introspection = Some(("id".into(), "secret".into()))).await;
    let refusals = [
        json!({ "active": false }),
        json!({ "active": true, "aud": null }),
        json!({ "active": true, "token_type": "refresh_token" }),
    ];
    for changes in refusals {
        provider.state().introspection = claims(&provider, changes);
        assert_eq!(server.authenticate(Some("opaque")).await.unwrap_err().status, Some(401));
    }
    provider.state().introspection = claims(&provider, json!({ "active": true, "iss": null, "exp": null }));
    for _ in 0..2 {
        assert_eq!(server.authenticate(Some("opaque")).await.unwrap().name, "oauth:ada");
    }
    assert_eq!(provider.requests("/introspection").len(), 4);
    provider.state().is_down = true;
    assert_eq!(server.authenticate(Some("another")).await.unwrap_err().status, Some(503));
}

struct Done;

impl Service for Done {
    fn call(&self, _: Request, _: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async { Ok(Object::complete()) })
    }
}

#[tokio::test]
async fn a_tool_needs_its_scopes_under_any_of_its_names() {
    let (provider, server) = start(|options| {
        options.scopes = vec!["mcp".into()];
        options.implied_scopes = vec![("all".into(), vec!["mcp".into(), "write".into()])];
    })
    .await;
    let user = async |scope| server.authenticate(Some(&token(&provider, json!({ "scope": scope })))).await;
    assert_eq!(user("write").await.unwrap_err().status, Some(403));

    let layers: [Arc<dyn Layer>; 1] =
        [Arc::new(server.tool_scopes([("files__w*".into(), vec!["write".into()])]))];
    let target = Target { name: "save".into(), aliases: vec!["files__write".into()], ..Target::default() };
    let call =
        |user| Next::new(&target, &layers, &Done).call(Request::bare(Method::CallTool), Context::new(user));
    let error = call(user("mcp").await.unwrap()).await.unwrap_err();
    assert_eq!(error.status, Some(403));
    assert!(
        error.challenge.unwrap().starts_with(r#"Bearer error="insufficient_scope", scope="mcp write", "#)
    );
    call(user("all").await.unwrap()).await.unwrap();
    call(User::local()).await.unwrap();
}

#[tokio::test]
async fn an_id_token_is_refused_where_the_audience_is_a_client_id() {
    let (provider, server) = start(|options| options.audiences.push("my-client".into())).await;
    let outcome = async |header: Value, mut changes: Value| {
        changes["aud"] = changes.get("aud").cloned().unwrap_or("my-client".into());
        let token = jwt(provider.state().key, header, &claims(&provider, changes));
        server.authenticate(Some(&token)).await.map(drop).map_err(|error| error.status)
    };
    let plain = json!({ "alg": "EdDSA" });
    for id_token in [
        json!({}),
        json!({ "nonce": "n", "azp": "my-client", "roles": ["r"] }),
        json!({ "at_hash": "h", "scope": "openid" }),
        json!({ "typ": "ID", "scope": "openid" }),
        json!({ "aud": provider.resource(), "nonce": "n" }),
    ] {
        assert_eq!(outcome(plain.clone(), id_token.clone()).await, Err(Some(401)), "{id_token}");
    }
    for access_token in
        [json!({ "scp": "access" }), json!({ "azpacr": "1" }), json!({ "typ": "Bearer", "nonce": "n" })]
    {
        assert_eq!(outcome(plain.clone(), access_token.clone()).await, Ok(()), "{access_token}");
    }
    assert_eq!(outcome(json!({ "alg": "EdDSA", "typ": "at+jwt" }), json!({})).await, Ok(()));
}

#[tokio::test]
async fn a_token_that_leaves_its_groups_out_says_so() {
    let (provider, server) = start(|_| {}).await;
    for (changes, are_unknown) in [
        (json!({ "_claim_names": { "groups": "src1" } }), true),
        (json!({ "hasgroups": true }), true),
        (json!({ "_claim_names": { "address": "src1" } }), false),
        (json!({ "groups": ["dev"] }), false),
    ] {
        let user = server.authenticate(Some(&token(&provider, changes))).await.unwrap();
        assert_eq!(user.has_unknown_groups, are_unknown);
    }
}
