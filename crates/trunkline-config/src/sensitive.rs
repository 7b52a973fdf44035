//! Recognising the values that must stay out of logs and messages.

use percent_encoding::percent_decode_str;

use crate::model::Launch;

/// Masking a shorter value would garble ordinary text.
pub(crate) const MIN_SECRET_LENGTH: usize = 4;

/// A URL without its credentials, query, fragment and token-like path segments, for showing.
pub fn redact_url(text: &str) -> String {
    let Ok(url) = url::Url::parse(text) else { return "***".into() };
    let path: Vec<_> = url.path().split('/').map(|part| if is_token(part) { "***" } else { part }).collect();
    let query = if url.query().is_some() { "?***" } else { "" };
    format!("{}{}{query}", url.origin().ascii_serialization(), path.join("/"))
}

/// Whether the name of a variable, header or option says that its value is a credential.
pub(crate) fn names_a_secret(name: &str) -> bool {
    const PARTS: [&str; 8] =
        ["token", "secret", "passw", "credential", "authorization", "cookie", "apikey", "signature"];
    const WORDS: [&str; 7] = ["key", "pat", "pass", "pwd", "auth", "dsn", "sig"];
    const HARMLESS_ENDS: [&str; 9] =
        ["file", "path", "dir", "url", "uri", "type", "mode", "method", "tokens"];
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let telling =
        PARTS.iter().any(|part| name.contains(part)) || words.iter().any(|word| WORDS.contains(word));
    telling && !words.last().is_some_and(|word| HARMLESS_ENDS.contains(word))
}

/// Whether a value has a long run of letters and digits mixed, as generated keys do.
fn is_token(value: &str) -> bool {
    let mixed = |run: &str| run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    !value.contains(['/', '\\', ' ', '@'])
        && value.len() >= 20
        && value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= 12 && mixed(run))
}

/// The parts of a named value that look like credentials.
pub(crate) fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let mut found = Vec::new();
    if let Some(url) = url::Url::parse(value).ok().filter(url::Url::has_host) {
        let password = url.password().unwrap_or_default();
        found.extend([password.into(), percent_decode_str(password).decode_utf8_lossy().into_owned()]);
        found.extend(url.path().split('/').chain([url.username()]).filter(|p| is_token(p)).map(String::from));
        found.extend(url.query_pairs().flat_map(|(name, value)| secrets_in(&name, &value)));
    } else if names_a_secret(name) || is_token(value) {
        let scheme = |word: &str| ["bearer", "basic", "token"].contains(&word.to_lowercase().as_str());
        found.push(
            value.split_once(' ').filter(|(word, _)| scheme(word)).map_or(value, |(_, rest)| rest).into(),
        );
    }
    found.retain(|secret| {
        secret.len() >= MIN_SECRET_LENGTH && !secret.contains("${") && secret.parse::<bool>().is_err()
    });
    found
}

/// The credentials in a command line: `--token X`, `--token=X`, `Authorization: X` and URLs with passwords.
pub(crate) fn secrets_in_args(args: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    let mut option = "";
    for arg in args {
        if !arg.starts_with('-') {
            found.extend(secrets_in(option, arg));
        }
        if let Some((name, value)) = arg.split_once(['=', ':']).filter(|(name, _)| !name.contains([' ', '/']))
        {
            found.extend(secrets_in(name, value.trim()));
        }
        option = if arg.starts_with('-') && !arg.contains('=') { arg } else { "" };
    }
    found
}

/// Every credential in a server's entry.
pub(crate) fn secrets_of(launch: &Launch) -> Vec<String> {
    let (mut found, pairs) = match launch {
        Launch::Command { args, env, .. } => (secrets_in_args(args), env),
        Launch::Url { url, headers, .. } => (secrets_in("", url), headers),
    };
    found.extend(pairs.iter().flat_map(|(name, value)| secrets_in(name, value)));
    found
}

/// A message with stars for each of the secrets, which it may quote as they are or with escapes.
pub(crate) fn mask(message: &str, secrets: &[String]) -> String {
    let spell = |secret: &String| {
        let quoted = format!("{secret:?}");
        [secret.clone(), quoted[1..quoted.len() - 1].into()]
    };
    let mut spellings: Vec<_> = secrets.iter().flat_map(spell).collect();
    spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    spellings.iter().fold(message.into(), |text: String, spelling| text.replace(spelling, "***"))
}
