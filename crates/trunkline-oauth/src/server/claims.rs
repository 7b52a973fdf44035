//! From a token's claims to its user.

use serde_json::Value;
use trunkline_core::User;

use super::ResourceOptions;

/// How far the provider's clock may be ahead of ours.
const SKEW_MS: u64 = 60_000;
const MAX_NAME_BYTES: usize = 256;

/// Where claims come from. RFC 7662 lets a provider leave out `iss` and `exp`, as it answers for itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Jwt,
    /// A JWT whose header says that it is an access token, as in RFC 9068.
    AccessJwt,
    Introspection,
}

/// The user and the token's end, or why the token is no good.
pub fn read(
    claims: &Value,
    source: Source,
    options: &ResourceOptions,
    now_ms: u64,
) -> Result<(User, u64), &'static str> {
    let introspected = source == Source::Introspection;
    let time = |name: &str| claims[name].as_f64().map(|seconds| (seconds * 1e3) as u64);
    if introspected && claims["active"] != true {
        return Err("the token is not active");
    }
    if claims["iss"] != *options.issuer && !(introspected && claims["iss"].is_null()) {
        return Err("the token is from another issuer");
    }
    if !strings(&claims["aud"]).any(|audience| options.accepts_audience(audience)) {
        return Err("the token is for another audience");
    }
    let expires_ms = time("exp").or(introspected.then_some(u64::MAX)).ok_or("the token has no expiry")?;
    if expires_ms <= now_ms {
        return Err("the token has expired");
    }
    if time("nbf").is_some_and(|start| start > now_ms + SKEW_MS) {
        return Err("the token is not valid yet");
    }
    // A token bound to a key (`cnf`) is worthless without a proof, which we do not check.
    let kinds = ["token_type", "token_use", "typ"]
        .map(|name| claims[name].as_str().unwrap_or_default().to_lowercase());
    if !claims["cnf"].is_null()
        || kinds.iter().any(|kind| kind.starts_with("refresh") || kind.starts_with("id"))
    {
        return Err("the token is not a bearer access token");
    }

    if source == Source::Jwt && may_be_id_token(claims, &kinds, options) {
        return Err("the token may be an ID token: send an access token, with a scope");
    }

    let client = ["client_id", "azp", "appid", "cid"].iter().find_map(|name| claims[name].as_str());
    let groups: Vec<String> = strings(at(claims, &options.groups_claim)).map(Into::into).collect();
    let user = User {
        name: name(claims, client, &options.user_claim)?,
        is_admin: groups.iter().any(|group| options.admin_groups.contains(group)),
        groups,
        has_unknown_groups: lacks_groups(claims, &options.groups_claim),
        scopes: Some(scopes(claims, options)),
        credential: client.map(crate::printable),
        revoked: None,
        lapses: true,
        doubted: None,
    };
    Ok((user, expires_ms))
}

/// An ID token is for a client, and shows only that somebody has signed in to it. It need have no mark of its own,
/// so where our audience could be a client's id, a token must have a claim that ID tokens lack.
fn may_be_id_token(claims: &Value, kinds: &[String], options: &ResourceOptions) -> bool {
    let has_any = |names: &[&str]| names.iter().any(|name| !claims[name].is_null());
    let is_for_access = has_any(&["scope", "scp", "client_id", "cid", "appid", "azpacr", "gty"])
        || kinds.iter().any(|kind| matches!(&**kind, "access" | "bearer"));
    let is_for_a_uri = strings(&claims["aud"]).any(|it| it.contains(':') && options.accepts_audience(it));
    has_any(&["at_hash", "c_hash", "s_hash"]) || (!is_for_access && (has_any(&["nonce"]) || !is_for_a_uri))
}

/// Entra leaves the groups out when there are many, and says so in one of two ways.
fn lacks_groups(claims: &Value, claim: &str) -> bool {
    let top = claim.split('.').next().unwrap_or_default();
    [claim, top].iter().any(|name| !claims["_claim_names"][name].is_null())
        || (at(claims, claim).is_null() && (claims["hasgroups"] == true || claims["hasgroups"] == "true"))
}

/// The prefixes keep claims apart from `local`, from keys, and people apart from machines.
fn name(claims: &Value, client: Option<&str>, claim: &str) -> Result<String, &'static str> {
    let subject = claims["sub"].as_str();
    let unverified =
        claim == "email" && (claims["email_verified"] == false || claims["email_verified"] == "false");
    let (prefix, name) = match (client, at(claims, claim).as_str()) {
        // RFC 9068, section 2.2: with no person involved, the subject is the client.
        (Some(client), _)
            if subject.is_none_or(|subject| subject == client)
                && at(claims, claim).as_str().is_none_or(|name| name == client) =>
        {
            ("oauth-client:", client)
        }
        _ if unverified => return Err("the token's email address is not verified"),
        (_, Some(name)) => ("oauth:", name),
        (_, None) => return Err("the token lacks the claim that names the user"),
    };
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err("the token's user name is empty, too long or unprintable");
    }
    Ok([prefix, name].concat())
}

fn scopes(claims: &Value, options: &ResourceOptions) -> Vec<String> {
    let granted = strings(&claims["scope"]).chain(strings(&claims["scp"])).flat_map(str::split_whitespace);
    let mut scopes: Vec<String> = granted.map(Into::into).collect();
    let implied = |scopes: &[String]| {
        let held = options.implied_scopes.iter().filter(|(broad, _)| scopes.contains(broad));
        held.flat_map(|(_, narrow)| narrow).find(|narrow| !scopes.contains(narrow)).cloned()
    };
    while let Some(scope) = implied(&scopes) {
        scopes.push(scope);
    }
    scopes
}

/// The claim of that very name, which may be a URL; else the one that its dots lead to.
fn at<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, key| &value[key]))
}

/// A claim that is a string, or a list of them.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Value::as_str)
}
