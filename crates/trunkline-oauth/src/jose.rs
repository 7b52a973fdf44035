//! Signed JWTs (RFC 7515 and RFC 7518), with ring's public-key algorithms only.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::rand::SystemRandom;
use ring::signature::{self as sig, EcdsaKeyPair, RsaKeyPair, RsaPublicKeyComponents, UnparsedPublicKey};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Result, failure};

/// A token that has the form of a JWT. Nothing in it is believed yet.
pub struct Jwt<'a> {
    pub header: Header,
    signed: &'a str,
    payload: &'a str,
    signature: Vec<u8>,
}

#[derive(Deserialize)]
pub struct Header {
    pub alg: String,
    pub kid: Option<String>,
    typ: Option<String>,
    crit: Option<Value>,
}

impl Header {
    pub fn is_of_access_token(&self) -> bool {
        self.typ.as_ref().is_some_and(|typ| typ.to_lowercase().trim_start_matches("application/") == "at+jwt")
    }
}

/// A public key of a JWK set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, payload) = signed.split_once('.').filter(|(_, payload)| !payload.contains('.'))?;
        let header = serde_json::from_slice(&BASE64.decode(header).ok()?).ok()?;
        Some(Self { header, signed, payload, signature: BASE64.decode(signature).ok()? })
    }

    /// The claims, if one of `keys` signed them.
    pub fn verify(&self, keys: &[Jwk]) -> Option<Value> {
        // We know no extension, so none may be critical.
        if self.header.crit.is_some() {
            return None;
        }
        keys.iter().find_map(|key| self.check(key))?;
        serde_json::from_slice(&BASE64.decode(self.payload).ok()?).ok()
    }

    /// The algorithm must suit the key's type, so `none` and the HMACs match nothing.
    fn check(&self, key: &Jwk) -> Option<()> {
        let Header { alg, kid, .. } = &self.header;
        if (kid.is_some() && *kid != key.kid)
            || key.alg.as_ref().is_some_and(|only| only != alg)
            || key.r#use.as_ref().is_some_and(|only| only != "sig")
        {
            return None;
        }
        let (message, signature) = (self.signed.as_bytes(), &self.signature[..]);
        let bytes = |text: &str| BASE64.decode(text.trim_end_matches('=')).ok();
        // Some providers put a zero byte in front, which ring refuses.
        let number =
            |text: &str| Some(bytes(text)?.into_iter().skip_while(|byte| *byte == 0).collect::<Vec<_>>());
        let rsa = |scheme| {
            RsaPublicKeyComponents { n: number(&key.n)?, e: number(&key.e)? }
                .verify(scheme, message, signature)
                .ok()
        };
        let curve =
            |scheme, point: Vec<u8>| UnparsedPublicKey::new(scheme, point).verify(message, signature).ok();
        let point = || Some([vec![4], bytes(&key.x)?, bytes(&key.y)?].concat());
        match (&*key.kty, &*key.crv, &**alg) {
            ("RSA", _, "RS256") => rsa(&sig::RSA_PKCS1_2048_8192_SHA256),
            ("RSA", _, "RS384") => rsa(&sig::RSA_PKCS1_2048_8192_SHA384),
            ("RSA", _, "RS512") => rsa(&sig::RSA_PKCS1_2048_8192_SHA512),
            ("RSA", _, "PS256") => rsa(&sig::RSA_PSS_2048_8192_SHA256),
            ("RSA", _, "PS384") => rsa(&sig::RSA_PSS_2048_8192_SHA384),
            ("RSA", _, "PS512") => rsa(&sig::RSA_PSS_2048_8192_SHA512),
            ("OKP", "Ed25519", "EdDSA" | "Ed25519") => {
                curve(&sig::ED25519 as &dyn sig::VerificationAlgorithm, bytes(&key.x)?)
            }
            ("EC", "P-256", "ES256") => curve(&sig::ECDSA_P256_SHA256_FIXED, point()?),
            ("EC", "P-384", "ES384") => curve(&sig::ECDSA_P384_SHA384_FIXED, point()?),
            _ => None,
        }
    }
}

/// Signs `claims` with a PEM private key. The key's type decides the algorithm.
pub fn sign(pem: &str, claims: &Value) -> Result<String> {
    let unusable = || failure("the private key must be in PEM: RSA, or P-256 or P-384 as PKCS #8");
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| unusable())?;
    let (der, random) = (key.secret_der(), SystemRandom::new());
    let message = |alg: &str| {
        [&json!({ "alg": alg, "typ": "JWT" }), claims].map(|part| BASE64.encode(part.to_string())).join(".")
    };
    for (alg, scheme) in
        [("ES256", &sig::ECDSA_P256_SHA256_FIXED_SIGNING), ("ES384", &sig::ECDSA_P384_SHA384_FIXED_SIGNING)]
    {
        if let Ok(key) = EcdsaKeyPair::from_pkcs8(scheme, der, &random) {
            let message = message(alg);
            let signature = key.sign(&random, message.as_bytes()).map_err(|_| unusable())?;
            return Ok(message + "." + &BASE64.encode(signature));
        }
    }
    let key = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).map_err(|_| unusable())?;
    let (message, mut signature) = (message("RS256"), vec![0; key.public().modulus_len()]);
    key.sign(&sig::RSA_PKCS1_SHA256, &random, message.as_bytes(), &mut signature).map_err(|_| unusable())?;
    Ok(message + "." + &BASE64.encode(signature))
}
