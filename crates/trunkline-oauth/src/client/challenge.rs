//! `WWW-Authenticate`, as a client reads it.

use http_auth::ChallengeParser;
use trunkline_proto::{Fault, RpcError};

/// What a server's `Bearer` challenge says.
#[derive(Debug, Default, PartialEq)]
pub struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: Vec<String>,
    pub wants_more_scope: bool,
}

impl Challenge {
    pub fn parse(header: Option<&str>) -> Self {
        let mut challenges = ChallengeParser::new(header.unwrap_or_default()).map_while(Result::ok);
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        let get = |name: &str| {
            let found = bearer.as_ref()?.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        Self {
            resource_metadata: get("resource_metadata"),
            scopes: get("scope").unwrap_or_default().split_whitespace().map(Into::into).collect(),
            wants_more_scope: get("error").is_some_and(|error| error == "insufficient_scope"),
        }
    }
}

/// Whether a server refused a request in a way that signing in could mend: a 401, or a 403 for want of scope.
pub fn asks_for_sign_in(error: &RpcError) -> bool {
    match error.fault {
        Some(Fault::Http(401)) => true,
        Some(Fault::Http(403)) => Challenge::parse(error.challenge.as_deref()).wants_more_scope,
        _ => false,
    }
}

#[test]
fn only_the_bearer_challenge_counts() {
    let header =
        r#"Basic realm="scope=\"x\", y", bearer Scope="a b",error=insufficient_scope, DPoP scope="c""#;
    let scopes = vec!["a".into(), "b".into()];
    assert_eq!(
        Challenge::parse(Some(header)),
        Challenge { scopes, wants_more_scope: true, ..Default::default() }
    );
    assert_eq!(Challenge::parse(Some("Bearer scope=\"open")), Challenge::default());
}
