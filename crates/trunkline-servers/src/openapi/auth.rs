//! Credentials, from the environment.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use heck::ToShoutySnakeCase;
use serde_json::Value;

use super::document::Document;
use super::parameter::Location;
use super::{items, members, text};

const PREFIX: &str = "OPENAPI_";
const ANY_SCHEME: &str = "OPENAPI_TOKEN";
/// A shorter secret would be found by chance in answers that do not quote it.
const MIN_HIDDEN: usize = 8;

/// The variables that hold credentials.
pub struct Auth(HashMap<String, String>);

pub struct Credential {
    pub location: Location,
    pub name: String,
    pub value: String,
    /// The ways in which an answer might quote it.
    forms: Vec<String>,
}

/// How one operation signs its requests.
#[derive(Default)]
pub struct Access {
    pub credentials: Vec<Credential>,
    /// The variables to set, if credentials are wanted and there are none.
    pub missing: Vec<String>,
}

impl Auth {
    pub fn new(env: &HashMap<String, String>) -> Self {
        let ours = env.iter().filter(|(name, value)| name.starts_with(PREFIX) && !value.trim().is_empty());
        Self(ours.map(|(name, value)| (name.clone(), value.trim().into())).collect())
    }

    /// Meets one of the operation's security requirements, if it can.
    pub fn access(&self, document: &Document, operation: &Value) -> Access {
        let Some(requirements) = operation.get("security").or(document.root.get("security")) else {
            // Some descriptions say nothing of the token that their API takes.
            let credentials: Vec<_> = self.0.get(ANY_SCHEME).map(|token| bearer(token)).into_iter().collect();
            let missing = if credentials.is_empty() { vec![ANY_SCHEME.into()] } else { Vec::new() };
            return Access { credentials, missing };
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
            Some(credentials) => Access { credentials, missing: Vec::new() },
            None => {
                let wanted =
                    |one| members(one).map(|(name, _)| variable(name)).collect::<Vec<_>>().join(" and ");
                let missing = items(requirements).map(wanted).filter(|names| !names.is_empty()).collect();
                Access { credentials: Vec::new(), missing }
            }
        }
    }
}

impl Access {
    /// `text` without the credentials, which some APIs quote in their answers.
    pub fn hide(&self, text: String) -> String {
        let forms = self.credentials.iter().flat_map(|credential| &credential.forms);
        forms.filter(|form| form.len() >= MIN_HIDDEN).fold(text, |text, form| text.replace(form, "[secret]"))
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
            forms: vec![secret.into(), crate::percent_encoded(secret)],
        }),
        ("http", "basic") => {
            let encoded = BASE64_STANDARD.encode(secret);
            let password = secret.split_once(':').map_or(secret, |(_, password)| password).into();
            Some(Credential {
                value: format!("Basic {encoded}"),
                forms: vec![encoded, password],
                ..bearer("")
            })
        }
        ("http", "bearer") | ("oauth2" | "openIdConnect", _) => Some(bearer(secret)),
        _ => None,
    }
}

fn bearer(token: &str) -> Credential {
    let (name, value) = ("authorization".into(), format!("Bearer {token}"));
    Credential { location: Location::Header, name, value, forms: vec![token.into()] }
}
