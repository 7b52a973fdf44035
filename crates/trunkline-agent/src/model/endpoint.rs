//! From a model's name to its API, address and key.

use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::resolver::{self, AuthData};
use genai::{ModelIden, ServiceTarget, webc};
use trunkline_config::Environment;
use trunkline_secrets::redact_url;
use url::{Host, Url};

use super::Wire;
use super::retry::Failure;
use crate::Error;

/// The key for a base URL. A provider's own key is never sent to an address that the user gave.
const OWN_KEY: &str = "TRUNKLINE_API_KEY";
/// The provider library always sends a key.
const NO_KEY: &str = "none";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_MODELS_NAMED: usize = 20;
const MAX_REASON_CHARS: usize = 600;
const HOW_TO_NAME: &str = "Give --model (or TRUNKLINE_MODEL) a name that starts with gpt, claude or gemini, or \
    with openai::, anthropic::, gemini:: or ollama::. For any other OpenAI-compatible server, give --base-url.";

/// Which model to use.
#[derive(Clone, Default)]
pub struct ModelOptions {
    /// Its name, perhaps after `openai::`, `responses::`, `anthropic::`, `gemini::` or `ollama::`. It may
    /// be left out if the server at `base_url` has only one.
    pub name: Option<String>,
    /// The API's address, in place of the provider's own.
    pub base_url: Option<String>,
    /// Send images to a local model or one at `base_url`. Those of the three providers always get them.
    pub images: bool,
}

struct Provider {
    prefix: &'static str,
    wire: Wire,
    url: &'static str,
    key_variable: Option<&'static str>,
}

const fn provider(
    prefix: &'static str,
    wire: Wire,
    url: &'static str,
    key: Option<&'static str>,
) -> Provider {
    Provider { prefix, wire, url, key_variable: key }
}

const OPENAI: Provider =
    provider("openai::", Wire::OpenAiChat, "https://api.openai.com", Some("OPENAI_API_KEY"));
const RESPONSES: Provider = Provider { prefix: "responses::", wire: Wire::OpenAiResponses, ..OPENAI };
const ANTHROPIC: Provider =
    provider("anthropic::", Wire::Anthropic, "https://api.anthropic.com", Some("ANTHROPIC_API_KEY"));
const GEMINI: Provider =
    provider("gemini::", Wire::Gemini, "https://generativelanguage.googleapis.com", Some("GEMINI_API_KEY"));
const OLLAMA: Provider = provider("ollama::", Wire::OpenAiChat, "http://localhost:11434", None);

pub(super) struct Endpoint {
    pub wire: Wire,
    pub model: String,
    pub takes_images: bool,
    url: Url,
    key: Option<String>,
    key_variable: &'static str,
}

impl Endpoint {
    pub async fn resolve(
        options: &ModelOptions,
        environment: &Environment,
    ) -> Result<(genai::Client, Self), Error> {
        let mut endpoint = Self::of(options, environment)?;
        let client = endpoint.client()?;
        if endpoint.model.is_empty() {
            endpoint.model = endpoint.only_model(&client).await?;
        }
        Ok((client, endpoint))
    }

    fn of(options: &ModelOptions, environment: &Environment) -> Result<Self, Error> {
        let base_url = options.base_url.as_deref();
        let (provider, model) = provider_of(options.name.as_deref().unwrap_or_default(), base_url.is_some())?;
        let hosted_key = provider.key_variable.filter(|_| base_url.is_none());
        let key_variable = hosted_key.unwrap_or(OWN_KEY);
        let key =
            environment.vars.get(key_variable).map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        if hosted_key.is_some() && key.is_none() {
            return Err(Error::Usage(format!("the model `{model}` needs an API key: set {key_variable}")));
        }
        if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::Usage(format!(
                "{key_variable} has a character that no key has: set it again"
            )));
        }
        // OpenAI serves its newest models' tools on the Responses API only.
        let responses = matches!(AdapterKind::from_model(model), Ok(AdapterKind::OpenAIResp));
        let wire = match provider.wire {
            Wire::OpenAiChat if responses && hosted_key.is_some() => Wire::OpenAiResponses,
            wire => wire,
        };
        let url = api_root(base_url.unwrap_or(provider.url), wire)?;
        let takes_images = options.images || hosted_key.is_some();
        Ok(Self { wire, model: model.into(), takes_images, url, key, key_variable })
    }

    fn client(&self) -> Result<genai::Client, Error> {
        trunkline_tls::install_provider();
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("trunkline/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry the key's header to another host.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if self.is_local() {
            http = http.no_proxy();
            if self.url.scheme() == "http" {
                // So that a machine without certificates can use a local model.
                http = http.tls_certs_only([]);
            }
        }
        let failed = |error: &dyn std::fmt::Debug| Error::Model(format!("cannot set up HTTPS: {error:?}"));
        let http = http.build().map_err(|error| failed(&error))?;
        genai::Client::builder().with_reqwest(http).build().map_err(|error| failed(&error))
    }

    fn is_local(&self) -> bool {
        match self.url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }

    async fn only_model(&self, client: &genai::Client) -> Result<String, Error> {
        let ServiceTarget { endpoint, auth, model } = self.target();
        let listing = client.all_model_names(model.adapter_kind, (endpoint, auth));
        let failed = |failure| Err(Error::Model(self.explain(&failure)));
        let names = match tokio::time::timeout(2 * CONNECT_TIMEOUT, listing).await {
            Ok(Err(genai::Error::WebAdapterCall { webc_error, .. })) => match webc_error {
                webc::Error::Reqwest(error) => return failed(Failure::of_connection(&error)),
                webc::Error::ResponseFailedStatus { status, body, headers }
                    if matches!(status.as_u16(), 401 | 403 | 503) =>
                {
                    return failed(Failure::of_response(status.as_u16(), &headers, &body));
                }
                _ => Vec::new(),
            },
            listed => listed.ok().and_then(Result::ok).unwrap_or_default(),
        };
        let has = match names.as_slice() {
            [only] => return Ok(only.clone()),
            [] => "does not list its models".into(),
            several => format!("has {}", several[..several.len().min(MAX_MODELS_NAMED)].join(", ")),
        };
        Err(Error::Usage(format!("{} {has}: name one with --model", redact_url(self.url.as_str()))))
    }

    pub fn target(&self) -> ServiceTarget {
        let kind = match self.wire {
            Wire::OpenAiChat => AdapterKind::OpenAI,
            Wire::OpenAiResponses => AdapterKind::OpenAIResp,
            Wire::Anthropic => AdapterKind::Anthropic,
            Wire::Gemini => AdapterKind::Gemini,
        };
        ServiceTarget {
            endpoint: resolver::Endpoint::from_owned(self.url.as_str()),
            auth: AuthData::from_single(self.key.as_deref().unwrap_or(NO_KEY)),
            model: ModelIden::new(kind, self.model.clone()),
        }
    }

    /// The failure in words, without the key, which some servers repeat in their refusal.
    pub fn explain(&self, failure: &Failure) -> String {
        let reason = self.key.iter().fold(failure.reason.clone(), |reason, key| reason.replace(key, "<key>"));
        let reason: String = reason.chars().take(MAX_REASON_CHARS).collect();
        let advice = match failure.status {
            Some(401 | 403) => format!(". Set {} to a key that it accepts", self.key_variable),
            Some(301..=308 | 404) => ". Check --model and --base-url".into(),
            _ => String::new(),
        };
        format!("the model at {}: {reason}{advice}", redact_url(self.url.as_str()))
    }
}

fn provider_of(name: &str, has_base_url: bool) -> Result<(Provider, &str), Error> {
    let prefixed = [OPENAI, RESPONSES, ANTHROPIC, GEMINI, OLLAMA]
        .into_iter()
        .find_map(|provider| name.strip_prefix(provider.prefix).map(|name| (provider, name)));
    if let Some(found) = prefixed {
        return Ok(found);
    }
    let unknown = || Error::Usage(format!("no provider is known for the model `{name}`. {HOW_TO_NAME}"));
    match AdapterKind::from_model(name) {
        _ if name.contains("::") => Err(unknown()),
        Ok(AdapterKind::Anthropic) => Ok((ANTHROPIC, name)),
        Ok(AdapterKind::Gemini | AdapterKind::GeminiIx) => Ok((GEMINI, name)),
        Ok(AdapterKind::OpenAI | AdapterKind::OpenAIResp) => Ok((OPENAI, name)),
        _ if has_base_url => Ok((OPENAI, name)),
        _ if name.is_empty() => Err(Error::Usage(format!("no model is chosen. {HOW_TO_NAME}"))),
        _ => Err(unknown()),
    }
}

/// The address that an API's paths are joined to. A bare origin gets the API's usual version.
fn api_root(address: &str, wire: Wire) -> Result<Url, Error> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| {
        Error::Usage("--base-url must be an http or https URL, such as http://localhost:8080/v1".into())
    })?;
    let path = match url.path().trim_end_matches('/') {
        "" if wire == Wire::Gemini => "/v1beta/".into(),
        "" => "/v1/".into(),
        path => format!("{path}/"),
    };
    url.set_path(&path);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(name: &str, base_url: Option<&str>) -> Result<Endpoint, Error> {
        let keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"].map(|name| (name.into(), format!("{name}-value")));
        let environment = Environment { vars: keys.into_iter().collect(), cwd: ".".into() };
        let options =
            ModelOptions { name: Some(name.into()), base_url: base_url.map(Into::into), images: false };
        Endpoint::of(&options, &environment)
    }

    #[test]
    fn a_name_chooses_the_wire_and_the_address() {
        for (name, base_url, wire, url) in [
            ("gpt-4o", None, Wire::OpenAiChat, "https://api.openai.com/v1/"),
            ("gpt-5", None, Wire::OpenAiResponses, "https://api.openai.com/v1/"),
            ("claude-sonnet-4-5", None, Wire::Anthropic, "https://api.anthropic.com/v1/"),
            ("ollama::qwen3:8b", None, Wire::OpenAiChat, "http://localhost:11434/v1/"),
            ("gpt-5", Some("http://a.test"), Wire::OpenAiChat, "http://a.test/v1/"),
            ("deepseek-r1", Some("http://a.test/api/v2"), Wire::OpenAiChat, "http://a.test/api/v2/"),
            ("claude-x", Some("http://a.test/v1/"), Wire::Anthropic, "http://a.test/v1/"),
            ("openai::claude-x", Some("http://a.test"), Wire::OpenAiChat, "http://a.test/v1/"),
            ("gemini-3-pro", Some("http://a.test"), Wire::Gemini, "http://a.test/v1beta/"),
        ] {
            let endpoint = resolved(name, base_url).unwrap();
            assert_eq!((endpoint.wire, endpoint.url.as_str()), (wire, url), "{name}");
        }
    }

    #[test]
    fn a_providers_key_goes_to_that_provider_only() {
        assert_eq!(resolved("gpt-4o", None).unwrap().key.as_deref(), Some("OPENAI_API_KEY-value"));
        assert_eq!(resolved("gpt-4o", Some("http://a.test")).unwrap().key, None);
        assert_eq!(resolved("ollama::x", None).unwrap().key, None);
    }

    #[test]
    fn what_is_missing_is_named() {
        for (name, base_url, advice) in [
            ("gemini-3-pro", None, "set GEMINI_API_KEY"),
            ("", None, "Give --model"),
            ("mystery", None, "give --base-url"),
            ("groq::x", Some("http://a.test"), "no provider is known"),
            ("x", Some("localhost:8080"), "http or https URL"),
        ] {
            let error = resolved(name, base_url).err().unwrap().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }
}
