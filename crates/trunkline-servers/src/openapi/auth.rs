//! Credentials, from the environment.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use heck::ToShoutySnakeCase;
use serde_json::Value;
use trunkline_secrets::{Masker, Secret};

use super::document::Document;
use super::parameter::Location;
use super::{items, members, text};

const PREFIX: &str = "OPENAPI_";
const ANY_SCHEME: &str = "OPENAPI_TOKEN";
/// The variables that hold credentials.
pub struct Auth(HashMap<String, String>, Arc<Masker>);

pub struct Credential {
    pub location: Location,
    pub name: String,
    pub value: String,
}

/// How one operation signs its requests.
#[derive(Default)]
pub struct Access {
    pub credentials: Vec<Credential>,
    /// The variables to set, if credentials are wanted and there are none.
    pub missing: Vec<String>,
    masker: Arc<Masker>,
}

impl Auth {
    pub fn new(env: &HashMap<String, String>) -> Self {
        let ours = env.iter().filter(|(name, value)| name.starts_with(PREFIX) && !value.trim().is_empty());
        let values: HashMap<_, String> =
            ours.map(|(name, value)| (name.clone(), value.trim().into())).collect();
        // Of `user:password`, the password may be quoted alone.
        let parts = values.iter().flat_map(|(name, value)| {
            let password = value.split_once(':').map(|(_, password)| password);
            [&**value].into_iter().chain(password).map(move |part| Secret::new(name, part))
        });
        let masker = Masker::new(parts).into();
        Self(values, masker)
    }

    /// Meets one of the operation's security requirements, if it can.
    pub fn access(&self, document: &Document, operation: &Value) -> Access {
        let Some(requirements) = operation.get("security").or(document.root.get("security")) else {
            // Some descriptions say nothing of the token that their API takes.
            let credentials: Vec<_> = self.0.get(ANY_SCHEME).map(|token| bearer(token)).into_iter().collect();
            let missing = if credentials.is_empty() { vec![ANY_SCHEME.into()] } else { Vec::new() };
            return Access { credentials, missing, masker: self.1.clone() };
        };
        let meet = |requirement: &Value, fallback: Option<&String>| -> Option<Vec<_>> {
            let each = members(requirement).map(|(name, _)| {
                let scheme = document.resolve(&document.root["components"]["securitySchemes"][name]).ok()?;
                let is_basic = text(&scheme["scheme"]).eq_ignore_ascii_case("basic");
                let fallback = fallback.filter(|secret| !is_basic || secret.contains(':'));
                credential(scheme, self.0.get(&variable(name)).or(fallback)?)
            });
            each.collect::<Option<Vec<_>>>().filter(|credentials| !credentials.is_empty())
        };
        let first_met = |fallback| items(requirements).find_map(|requirement| meet(requirement, fallback));
        match first_met(None).or_else(|| first_met(self.0.get(ANY_SCHEME))) {
            Some(credentials) => Access { credentials, missing: Vec::new(), masker: self.1.clone() },
            None => {
                let wanted =
                    |one| members(one).map(|(name, _)| variable(name)).collect::<Vec<_>>().join(" and ");
                let missing = items(requirements).map(wanted).filter(|names| !names.is_empty()).collect();
                Access { credentials: Vec::new(), missing, masker: self.1.clone() }
            }
        }
    }
}

impl Access {
    /// `text` without the credentials, which some APIs quote in their answers.
    pub fn hide(&self, text: String) -> String {
        self.masker.text(&text).into()
    }
}

fn variable(scheme: &str) -> String {
    format!("{PREFIX}{}", scheme.to_shouty_snake_case())
}

fn credential(scheme: &Value, secret: &str) -> Option<Credential> {
    match (text(&scheme["type"]), &*text(&scheme["scheme"]).to_ascii_lowercase()) {
        ("apiKey", _) => Some(Credential {
            location: Location::of(scheme).ok()?,
            name: text(&scheme["name"]).into(),
            value: secret.into(),
        }),
        ("http", "basic") => {
            Some(Credential { value: format!("Basic {}", BASE64_STANDARD.encode(secret)), ..bearer("") })
        }
        ("http", "bearer") | ("oauth2" | "openIdConnect", _) => Some(bearer(secret)),
        _ => None,
    }
}

fn bearer(token: &str) -> Credential {
    let (name, value) = ("authorization".into(), format!("Bearer {token}"));
    Credential { location: Location::Header, name, value }
}
