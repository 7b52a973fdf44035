//! State that travels through the client, encrypted and tied to one call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hkdf};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trunkline_proto::{Json, Request, RpcError};

use crate::User;

const SALT_BYTES: usize = 16;

/// Seals values so that only holders of the same secret can read or forge them.
#[derive(Clone)]
pub struct Sealer {
    /// One seals. All open, so that a fleet can change its secret while running.
    ring: Arc<[hkdf::Prk]>,
    sealing: Arc<AtomicUsize>,
}

crate::opaque_debug!(Sealer);

/// What a sealed value is good for. It opens only under an equal binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding([u8; 32]);

/// Why a sealed value was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SealError {
    /// It was changed, or made with another secret.
    Forged,
    /// It was made for another user, server or call.
    Foreign,
    /// Its time is up.
    Expired,
}

impl From<SealError> for RpcError {
    fn from(error: SealError) -> Self {
        Self::invalid_params(match error {
            SealError::Forged => {
                "requestState is forged, or from before a restart: make the call again without it"
            }
            SealError::Foreign => {
                "requestState is foreign: it belongs to another user, call or set of arguments"
            }
            SealError::Expired => "requestState has expired: make the call again without it",
        })
    }
}

impl Binding {
    /// A binding to these parts, in this order.
    pub fn new(parts: &[&str]) -> Self {
        let mut hash = digest::Context::new(&digest::SHA256);
        for part in parts {
            hash.update(&(part.len() as u64).to_le_bytes());
            hash.update(part.as_bytes());
        }
        Self(hash.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes"))
    }

    /// A binding to one user's call with these arguments. `scope` names who seals.
    pub fn call(scope: &str, user: &User, request: &Request) -> Self {
        let arguments = request.params.get("arguments").filter(|arguments| !arguments.is_null());
        let arguments = canonical(arguments.unwrap_or(&Json::EMPTY_OBJECT));
        let subject = request.subject().unwrap_or_default();
        Self::new(&[scope, &user.name, request.method.as_str(), &subject, arguments.text()])
    }

    /// The binding as a short text.
    pub fn to_text(&self) -> String {
        BASE64.encode(self.0)
    }
}

/// A retry may order its keys and escape its strings differently. Numbers stay as written.
fn canonical(json: &Json) -> Json {
    if let Some(object) = json.to_object() {
        let mut members: Vec<_> = object.into_iter().map(|(key, value)| (key, canonical(&value))).collect();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        return members.into_iter().collect::<trunkline_proto::Object>().to_json();
    }
    match json.as_str() {
        Some(text) => Json::of(&Value::from(text)),
        None if json.is_array() => Json::array(json.items().map(|item| canonical(&item))),
        None => json.clone(),
    }
}

impl Sealer {
    /// A sealer that seals with `secret` and also opens what `earlier` secrets sealed.
    pub fn new(secret: &[u8; 32], earlier: &[[u8; 32]]) -> Self {
        let salt = hkdf::Salt::new(hkdf::HKDF_SHA256, b"trunkline sealed state");
        let ring = [secret].into_iter().chain(earlier).map(|secret| salt.extract(secret)).collect();
        Self { ring, sealing: Arc::default() }
    }

    /// Has this sealer and its clones seal with another secret: 0 is `secret`, 1 the first of `earlier`.
    pub fn seal_with(&self, place: usize) {
        self.sealing.store(place.min(self.ring.len() - 1), Relaxed);
    }

    /// A key for another `purpose` from each secret, the sealing one first.
    pub fn derive(&self, purpose: &str) -> Vec<[u8; 32]> {
        let derive = |secret: &hkdf::Prk| {
            let (mut key, info) = ([0; 32], [b"a key of its own for ", purpose.as_bytes()]);
            let filled = secret.expand(&info, hkdf::HKDF_SHA256).and_then(|made| made.fill(&mut key));
            filled.expect("the key length is valid");
            key
        };
        let mut keys: Vec<_> = self.ring.iter().map(derive).collect();
        keys.swap(0, self.sealing.load(Relaxed));
        keys
    }

    /// Seals `value` for `lifetime`.
    pub fn seal<T: Serialize>(&self, binding: &Binding, lifetime: Duration, value: &T) -> String {
        let salt = random::<SALT_BYTES>();
        let expiry = now().saturating_add(lifetime).as_millis().try_into().unwrap_or(u64::MAX);
        let mut body = [&u64::to_le_bytes(expiry)[..], &binding.0, Json::of(value).as_bytes()].concat();
        let sealed = key(&self.ring[self.sealing.load(Relaxed)], &salt).seal_in_place_append_tag(
            nonce(),
            Aad::empty(),
            &mut body,
        );
        sealed.expect("the value is within the cipher's limit");
        BASE64.encode([&salt[..], &body].concat())
    }

    /// Opens what [`Sealer::seal`] made.
    pub fn open<T: DeserializeOwned>(&self, binding: &Binding, sealed: &str) -> Result<T, SealError> {
        let bytes = BASE64.decode(sealed).map_err(|_| SealError::Forged)?;
        let (salt, body) = bytes.split_at_checked(SALT_BYTES).ok_or(SealError::Forged)?;
        let opened = self.ring.iter().find_map(|secret| {
            key(secret, salt)
                .open_in_place(nonce(), Aad::empty(), &mut body.to_vec())
                .ok()
                .map(|plain| plain.to_vec())
        });
        let plain = opened.ok_or(SealError::Forged)?;
        let (expiry, rest) = plain.split_first_chunk::<8>().ok_or(SealError::Forged)?;
        let value = rest.strip_prefix(&binding.0).ok_or(SealError::Foreign)?;
        if Duration::from_millis(u64::from_le_bytes(*expiry)) <= now() {
            return Err(SealError::Expired);
        }
        Json::parse(&String::from_utf8_lossy(value))
            .and_then(|json| json.decode())
            .map_err(|_| SealError::Foreign)
    }
}

/// A sealer with this process's own random secret.
impl Default for Sealer {
    fn default() -> Self {
        static OWN: LazyLock<Sealer> = LazyLock::new(|| Sealer::new(&random(), &[]));
        OWN.clone()
    }
}

/// Each value has a key of its own, so the nonce can be fixed and no count of values wears the secret out.
fn key(secret: &hkdf::Prk, salt: &[u8]) -> LessSafeKey {
    LessSafeKey::new(secret.expand(&[salt], &CHACHA20_POLY1305).expect("the key length is valid").into())
}

fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// 128 random bits in hexadecimal, for ids that must not be guessed.
pub fn random_id() -> String {
    format!("{:032x}", u128::from_le_bytes(random()))
}
