//! A provider, and the metadata of a server that trusts it, on one loopback port.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, Uri};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use parking_lot::{Mutex, MutexGuard};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

pub type Fields = HashMap<String, String>;

#[derive(Clone)]
pub struct Provider {
    pub origin: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Replaces members of the provider's metadata.
    pub metadata: Vec<(&'static str, Value)>,
    /// The next replies of the token endpoint, last first, instead of good ones.
    pub token_replies: Vec<(u16, Value)>,
    pub introspection: Value,
    pub is_down: bool,
    /// A path that redirects to itself.
    pub looping: &'static str,
    /// The seed of the published key.
    pub key: u8,
    /// How many tokens were issued. Only the latest refresh token works.
    pub issued: usize,
    requests: Vec<(String, Fields)>,
}

impl Provider {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider =
            Self { origin: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let this = provider.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
            let (status, reply) = if headers.contains_key("user-agent") {
                this.answer(uri.path(), fields(&body))
            } else {
                (403, json!({}))
            };
            (StatusCode::from_u16(status).unwrap(), [("location", uri.to_string())], reply.to_string())
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        provider
    }

    /// It ends in a slash, which must survive.
    pub fn issuer(&self) -> String {
        format!("{}/", self.origin)
    }

    pub fn resource(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn requests(&self, path: &str) -> Vec<Fields> {
        self.state()
            .requests
            .iter()
            .filter(|(seen, _)| seen == path)
            .map(|(_, fields)| fields.clone())
            .collect()
    }

    fn answer(&self, path: &str, form: Fields) -> (u16, Value) {
        let mut state = self.state();
        state.requests.push((path.into(), form.clone()));
        let reply = match path {
            _ if state.is_down => return (503, json!({ "error": "invalid_grant" })),
            _ if path == state.looping => return (302, json!({})),
            "/.well-known/oauth-protected-resource/mcp" => {
                json!({ "resource": self.resource(), "authorization_servers": [self.issuer()] })
            }
            "/.well-known/oauth-authorization-server" | "/.well-known/openid-configuration" => {
                let mut metadata =
                    json!({ "issuer": self.issuer(), "code_challenge_methods_supported": ["S256"] });
                for name in ["authorization", "token", "registration", "revocation", "introspection"] {
                    metadata[format!("{name}_endpoint")] = format!("{}/{name}", self.origin).into();
                }
                metadata["jwks_uri"] = format!("{}/keys", self.origin).into();
                state.metadata.iter().for_each(|(name, value)| metadata[name] = value.clone());
                metadata
            }
            "/registration" => json!({ "client_id": format!("client-{}", state.requests.len()) }),
            "/token" => return state.token(&form),
            "/revocation" => json!({}),
            "/introspection" => state.introspection.clone(),
            "/keys" => {
                let x = BASE64.encode(key(state.key).public_key());
                json!({ "keys": [7, { "kty": "OKP", "crv": "Ed25519", "x": x }] })
            }
            _ => return (404, json!({})),
        };
        (200, reply)
    }
}

impl State {
    fn token(&mut self, form: &Fields) -> (u16, Value) {
        if let Some(reply) = self.token_replies.pop() {
            return reply;
        }
        if form.get("refresh_token").is_some_and(|token| *token != format!("refresh-{}", self.issued)) {
            return (400, json!({ "error": "invalid_grant" }));
        }
        self.issued += 1;
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}", self.issued));
        (200, json!({ "access_token": access, "refresh_token": refresh, "expires_in": "3600" }))
    }
}

pub fn fields(form: &str) -> Fields {
    url::form_urlencoded::parse(form.as_bytes()).into_owned().collect()
}

fn key(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

pub fn jwt(seed: u8, header: Value, claims: &Value) -> String {
    let message = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{message}.{}", BASE64.encode(key(seed).sign(message.as_bytes())))
}
