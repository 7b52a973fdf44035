//! Reading a description, and following its references.

use std::io::Read;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use trunkline::{Error, Result};
use url::Url;

use super::response::read_up_to;
use super::{members, text};

const MAX_BYTES: usize = 128 << 20;
const MAX_YAML_NODES: usize = 20_000_000;
/// As in JSON.
const MAX_YAML_DEPTH: usize = 128;
const MAX_REFERENCE_CHAIN: usize = 32;

pub struct Document {
    pub root: Value,
    /// Where it came from, if not from a file.
    url: Option<Url>,
}

impl Document {
    pub async fn read(location: &str, http: &reqwest::Client) -> Result<Self> {
        let url = Url::parse(location).ok().filter(is_http);
        // A URL's query or user may be a secret.
        let name =
            url.as_ref().map_or(location.into(), |url| url.origin().ascii_serialization() + url.path());
        let read = async {
            let bytes = match &url {
                Some(url) => download(url, http).await?,
                None => {
                    let mut bytes = Vec::new();
                    std::fs::File::open(location)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
                    bytes
                }
            };
            parse(&bytes)
        };
        let root = read.await.map_err(|error| -> Error {
            let message = format!("cannot read the description {name}: {error}");
            match error.downcast_ref::<reqwest::Error>() {
                Some(_) => crate::Unreachable(message).into(),
                None => message.into(),
            }
        })?;
        Ok(Self { root, url })
    }

    /// What `reference` points to.
    pub fn target(&self, reference: &str) -> Result<&Value, String> {
        let pointer = reference.strip_prefix('#').ok_or(format!("`{reference}` is in another file"))?;
        let found = self.root.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        found.ok_or(format!("`{reference}` points to nothing"))
    }

    /// `value`, or what it refers to.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..=MAX_REFERENCE_CHAIN {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.target(reference)?;
        }
        Err(format!("its references go round in a circle, or through more than {MAX_REFERENCE_CHAIN} others"))
    }

    /// The URL that paths are added to: the one that was `given`, or else that of `server`.
    pub fn base_url(&self, given: Option<&str>, server: &Value) -> Result<Url, String> {
        let fill = |url: String, (name, variable): (&String, &Value)| {
            url.replace(&format!("{{{name}}}"), &super::style::plain(&variable["default"]))
        };
        let described =
            members(&server["variables"]).fold(server["url"].as_str().unwrap_or("/").into(), fill);
        let url = match given {
            Some(given) => Url::parse(given),
            None => Url::options().base_url(self.url.as_ref()).parse(&described),
        };
        url.ok().filter(is_http).ok_or_else(|| "it has no full http(s) URL. Give one with --base-url".into())
    }
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

async fn download(url: &Url, http: &reqwest::Client) -> Result<Vec<u8>> {
    let response = http.get(url.clone()).send().await.map_err(reqwest::Error::without_url)?;
    if !response.status().is_success() {
        return Err(format!("the answer was {}. Download it, and give the file", response.status()).into());
    }
    read_up_to(response, MAX_BYTES + 1).await
}

fn parse(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than the limit of {MAX_BYTES} bytes").into());
    }
    let source = str::from_utf8(bytes)?.trim_start_matches('\u{feff}');
    let root: Value = if source.trim_start().starts_with('{') {
        serde_json::from_str(source)?
    } else {
        let budget = serde_saphyr::budget! {
            max_nodes: MAX_YAML_NODES,
            max_depth: MAX_YAML_DEPTH,
            max_events: 2 * MAX_YAML_NODES,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        };
        // Under the older rules of YAML, the country code NO would be `false`.
        let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
        serde_saphyr::from_str_with_options(source, options)
            .map_err(|error| Error::from(error.to_string()))?
    };
    let version = root["openapi"].as_number().map_or(text(&root["openapi"]).into(), ToString::to_string);
    match version.split('.').take(2).collect::<Vec<_>>()[..] {
        ["3", "0" | "1"] => Ok(root),
        _ if root.get("swagger").is_some() => {
            Err("it is Swagger 2.0. Convert it to OpenAPI 3.0 or 3.1".into())
        }
        _ => Err(format!("its `openapi` field is `{version}`, and must be 3.0 or 3.1").into()),
    }
}
