//! Settings that add to a gateway's work on each call: many rules, secrets, or tokens from an identity provider.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::digest::{SHA512, digest};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

/// A hundred rules as a company might have them. Only the last, whose condition reads an argument, matches.
pub fn rules() -> Value {
    let other = |n: usize| match n % 3 {
        0 => json!({ "tools": format!("server{n}__*"), "readOnly": false, "action": "ask" }),
        1 => json!({ "tools": "*", "who": format!("group:team{n}"), "action": "deny" }),
        _ => json!({ "tools": format!("floor__tool{n}"), "when": "args.size > 10", "action": "deny" }),
    };
    let last =
        json!({ "tools": "floor__echo", "when": "!args.message.startsWith('/etc')", "action": "allow" });
    json!({ "rules": (1..100).map(other).chain([last]).collect::<Vec<_>>() })
}

/// Ten made-up credentials, in the shapes that real ones have.
pub fn secrets() -> Value {
    let random = |seed: u8, length: usize| BASE64.encode(digest(&SHA512, &[seed]))[..length].to_owned();
    let starts = ["ghp_", "sk-proj-", "xoxb-", "AKIA", "glpat-", "ntn_", "", ""];
    let keys = (0..).zip(starts).map(|(n, start)| (format!("KEY_{n}"), start.to_owned() + &random(n, 32)));
    let others = [
        ("DATABASE_URL".into(), format!("postgres://app:{}@db/app", random(8, 12))),
        ("PGPASSWORD".into(), "postgres".into()),
    ];
    keys.chain(others).collect()
}

/// The settings for a provider that runs on a thread of ours, and a JWT that it has signed.
pub static PROVIDER: LazyLock<(Value, String)> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
    let issuer = format!("http://{}", listener.local_addr().expect("it is bound"));
    let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).expect("any 32 bytes are a seed");
    let public = json!({ "kty": "OKP", "crv": "Ed25519", "kid": "1", "x": BASE64.encode(key.public_key()) });
    // One document serves as the provider's metadata and as its set of keys.
    let document = json!({ "issuer": issuer, "jwks_uri": format!("{issuer}/keys"), "keys": [public],
        "authorization_endpoint": format!("{issuer}/authorize"), "token_endpoint": format!("{issuer}/token") });
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{document}");
        }
    });
    let claims = json!({ "iss": issuer, "aud": "bench", "sub": "ada", "groups": ["staff"], "exp": u32::MAX });
    let signed =
        [json!({ "alg": "EdDSA", "kid": "1" }), claims].map(|part| BASE64.encode(part.to_string())).join(".");
    let token = format!("{signed}.{}", BASE64.encode(key.sign(signed.as_bytes())));
    (json!({ "auth": { "issuer": issuer, "audiences": ["bench"] } }), token)
});
