//! From a server's refusal to its provider, and what to ask that provider for.

use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use url::Url;

use super::OAuthClient;
use super::challenge::Challenge;
use super::grant::Grant;
use crate::provider::Provider;
use crate::web::{parse_url, shown, well_known, with_path};
use crate::{Result, failure, printable};

/// Whom to ask for a token, and for what.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub provider: Provider,
    pub resource: Option<String>,
    pub scopes: Vec<String>,
}

/// What we use of RFC 9728's metadata.
#[derive(Deserialize)]
struct ResourceMetadata {
    resource: Option<String>,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

impl OAuthClient {
    pub(super) async fn plan(&self, challenge: &Challenge, held: Option<&Grant>) -> Result<Plan> {
        let options = &self.shared.options;
        let metadata = match (&options.issuer, &options.resource, &options.scopes) {
            (None, ..) => self.resource_metadata(challenge).await?,
            (Some(_), Some(_), Some(_)) => None,
            // With a provider that the user named, we can do without the server's word.
            (Some(_), ..) => self.resource_metadata(challenge).await.unwrap_or_default(),
        };
        let provider = self.provider(metadata.as_ref(), held).await?;
        let (named, supported) = metadata.map_or((None, None), |it| (it.resource, it.scopes_supported));
        let resource = match (&options.resource, named) {
            (Some(given), _) => Some(given.clone()).filter(|given| !given.is_empty()),
            (None, Some(named)) if covers(&named, &self.shared.url) => Some(named),
            (None, Some(named)) => {
                let (server, named) = (shown(&self.shared.url), printable(&named));
                return Err(failure(format!("{server} asks for a token that is meant for {named}")));
            }
            (None, None) => Some(
                with_path(&self.shared.url, self.shared.url.path()).as_str().trim_end_matches('/').into(),
            ),
        };

        let mut scopes = match &options.scopes {
            Some(given) if challenge.wants_more_scope => [&given[..], &challenge.scopes].concat(),
            Some(given) => given.clone(),
            None if challenge.scopes.is_empty() => supported.unwrap_or_default(),
            None => challenge.scopes.clone(),
        };
        // Stepping up must not lose what other calls need.
        let earlier = held.filter(|held| held.plan.provider.issuer == provider.issuer);
        scopes.extend(earlier.iter().flat_map(|held| held.plan.scopes.clone()));
        scopes.sort();
        scopes.dedup();
        Ok(Plan { provider, resource, scopes })
    }

    /// The challenge that a request without a token gets. Discovery can go on without one.
    pub(super) async fn knock(&self) -> Challenge {
        let response = self.shared.server_web.send(Method::POST, &self.shared.url, |request| {
            let request =
                request.header(CONTENT_TYPE, "application/json").header(ACCEPT, "text/event-stream");
            request.body(r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#)
        });
        Challenge::parse(response.await.ok().and_then(|response| response.challenge).as_deref())
    }

    async fn resource_metadata(&self, challenge: &Challenge) -> Result<Option<ResourceMetadata>> {
        const NAME: &str = "oauth-protected-resource";
        let url = &self.shared.url;
        let named = challenge.resource_metadata.as_ref().map(|named| parse_url(named, "`resource_metadata`"));
        let mut places: Vec<_> = named.transpose()?.into_iter().collect();
        places.extend([well_known(url, NAME), well_known(&with_path(url, "/"), NAME)]);
        places.dedup();
        for place in places {
            let found = self.shared.server_web.document::<ResourceMetadata>(&place).await?;
            if let Some(found) = found.filter(|found| found.resource.is_some()) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    async fn provider(&self, metadata: Option<&ResourceMetadata>, held: Option<&Grant>) -> Result<Provider> {
        let (options, web) = (&self.shared.options, &self.shared.provider_web);
        if let Some(issuer) = &options.issuer {
            return Provider::require(web, issuer).await;
        }
        let offered = metadata.and_then(|it| it.authorization_servers.as_deref()).unwrap_or_default();
        let known = held.map(|held| &held.plan.provider.issuer);
        let provider = match known.filter(|known| offered.contains(known)).or(offered.first()) {
            Some(issuer) => Provider::require(web, issuer).await?,
            // In 2025-03-26 a server is its own provider, with fixed paths if it has no metadata.
            None => {
                let issuer = self.shared.url.origin().ascii_serialization();
                let at = |path| Some(with_path(&self.shared.url, path));
                Provider::discover(web, &issuer).await?.unwrap_or_else(|| Provider {
                    issuer,
                    authorization_endpoint: at("/authorize"),
                    token_endpoint: at("/token"),
                    registration_endpoint: at("/register"),
                    code_challenge_methods_supported: Some(vec!["S256".into()]),
                    ..Provider::default()
                })
            }
        };
        match known {
            Some(known) if options.client_id.is_some() && *known != provider.issuer => Err(failure(format!(
                "the client id belongs to {}, but the server now names {}. If the client has moved too, set `issuer`",
                printable(known),
                printable(&provider.issuer)
            ))),
            None if options.client_secret.is_some()
                && !self.confirm_issuer.as_ref().is_some_and(|confirm| confirm(&provider.issuer)) =>
            {
                Err(failure(format!(
                    "the client's secret was not sent, since only the server says that its provider is {0}. \
                 If you registered the client there, set `issuer` to {0}",
                    printable(&provider.issuer)
                )))
            }
            _ => Ok(provider),
        }
    }
}

/// Whether `resource` is the server's URL, or a parent of it.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

#[test]
fn a_resource_covers_itself_and_what_is_below_it() {
    let server = "https://a.example/team/mcp?x=1".parse().unwrap();
    for resource in ["https://a.example", "HTTPS://A.example/team/", "https://a.example/team/mcp/"] {
        assert!(covers(resource, &server), "{resource}");
    }
    for resource in ["https://b.example/team/mcp", "https://a.example/te", "https://a.example:1/", "team"] {
        assert!(!covers(resource, &server), "{resource}");
    }
}
