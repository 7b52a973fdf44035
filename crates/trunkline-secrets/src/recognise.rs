//! Telling credentials from other settings, by name and by shape.
//!
//! What is taken for a secret is masked in results, so a wrong guess garbles them: an id, a path or a region
//! must not pass for one.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use heck::ToSnakeCase;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::Secret;

/// A name that has one of these anywhere is a credential's.
const TELLING_PARTS: &str =
    "token secret passw passphrase credential authorization cookie apikey api_key access_key signature";
/// So is one that ends in one of these, but for a number.
const TELLING_ENDS: &str = "key keys pat pass pw pwd auth bearer jwt dsn sig";
/// These kinds of key open nothing.
const HARMLESS_KEYS: &str = "project issue space primary partition sort foreign object cache routing";
/// A name that ends in one of these is about a credential, or about something else altogether.
const HARMLESS_ENDS: &str = "file path dir folder url uri endpoint host server domain type mode method strategy \
    provider flow id ids name user username email region prefix header scope scopes audience issuer version model \
    tokens tokenizer ttl timeout expiry limit length sha commit ref rev digest hash tenant account subscription \
    org organization team workspace project space channel database db bucket vault";
/// How the keys of well-known services begin.
const KEY_STARTS: &str = "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- sk- sk_ rk_ xox ntn_ hf_ npm_ hvs. AIza eyJ";
const FILE_ENDINGS: &str = ".json .pem .key .p12 .txt .yaml .yml .toml";
/// A shorter value under a credential's name is a switch or a count.
const SHORTEST_NAMED: usize = 4;
const SHORTEST_TOKEN: usize = 20;

/// A URL without its credentials, query, fragment and token-like path segments, for showing.
pub fn redact_url(text: &str) -> String {
    let Ok(url) = Url::parse(text) else { return "***".into() };
    let path: Vec<_> = url.path().split('/').map(|part| if is_token(part) { "***" } else { part }).collect();
    let query = if url.query().is_some() { "?***" } else { "" };
    format!("{}{}{query}", url.origin().ascii_serialization(), path.join("/"))
}

/// The credentials in a variable, header or option, as its name and the value's shape tell.
pub fn secrets_in(name: &str, value: &str) -> Vec<Secret> {
    let words = name.to_snake_case();
    let is_listed = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let mut backwards = words.rsplit('_').filter(|word| word.parse::<u32>().is_err());
    let [last, before] = [(); 2].map(|()| backwards.next().unwrap_or_default());
    let has_telling_part = TELLING_PARTS.split_whitespace().any(|part| words.contains(part));
    let is_telling = has_telling_part || (is_listed(TELLING_ENDS, last) && !is_listed(HARMLESS_KEYS, before));
    let bare = without_scheme(value);
    let is_credential = match is_listed(HARMLESS_ENDS, last) {
        _ if bare.contains("PRIVATE KEY-----") => true,
        false => is_token(bare) || (is_telling && !is_setting(bare)),
        // An id has the shape of a key, so more is needed. A session's id is as good as a password.
        true => {
            let has_known_start = KEY_STARTS.split_whitespace().any(|start| bare.starts_with(start));
            let has_scheme = bare != value.trim();
            is_token(bare) && (has_telling_part || has_known_start || has_scheme || before == "session")
        }
    };
    let found = if is_credential { secrets_of_value(name, value) } else { parts(name, value) };
    found.into_iter().filter(|secret| !secret.value().contains("${")).collect()
}

/// A value that is kept as a secret, and each credential within it that may be quoted alone. A path is none.
pub fn secrets_of_value(name: &str, value: &str) -> Vec<Secret> {
    let bare = without_scheme(value);
    if bare.starts_with("~/") || (Path::new(bare).is_absolute() && Path::new(bare).exists()) {
        return Vec::new();
    }
    let mut found = vec![Secret::new(name, bare)];
    found.extend(parts(name, bare));
    if bare.contains('\n') {
        let is_random = |line: &&str| !line.contains(' ') && has_mixed_run(line);
        found.extend(bare.lines().map(str::trim).filter(is_random).map(|line| Secret::new(name, line)));
    }
    let login = BASE64_STANDARD.decode(bare).ok().filter(|_| bare != value.trim());
    if let Some(login) = login.and_then(|bytes| String::from_utf8(bytes).ok()) {
        found.extend(
            login
                .split_once(':')
                .map(|(user, password)| of_login(name, user, password))
                .into_iter()
                .flatten(),
        );
    }
    found
}

/// The credentials in a command line: `--token X`, `--token=X`, `Authorization: X` and URLs with passwords.
pub fn secrets_in_args(args: &[String]) -> Vec<Secret> {
    let mut found = Vec::new();
    let mut option = "";
    for arg in args {
        match arg.split_once(['=', ':']).filter(|(name, value)| is_name(name) && !value.starts_with("//")) {
            Some((name, value)) if !value.trim_matches('=').is_empty() => {
                found.extend(secrets_in(name, value));
                found.extend(secrets_in(option, arg).into_iter().filter(|_| !is_token(arg)));
            }
            _ if !arg.starts_with('-') => found.extend(secrets_in(option, arg)),
            _ => {}
        }
        option = if arg.starts_with('-') && !arg.contains('=') { arg } else { "" };
    }
    found.dedup();
    found
}

/// The credentials within a URL, a JSON object, a list of headers, or pairs such as `Server=db;Password=x`.
fn parts(name: &str, value: &str) -> Vec<Secret> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    if let Some(url) = Url::parse(value.trim_start_matches("jdbc:")).ok().filter(Url::has_host) {
        let mut found =
            of_login(name, &decoded(url.username()), &decoded(url.password().unwrap_or_default()));
        found.extend(url.path().split('/').filter(|part| is_token(part)).map(|part| Secret::new(name, part)));
        found.extend(url.query_pairs().flat_map(|(name, value)| secrets_in(&name, &value)));
        return found;
    }
    if let Ok(Value::Object(members)) = serde_json::from_str(value) {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        return members.iter().flat_map(|(name, value)| secrets_in(name, &text(value))).collect();
    }
    if let Some((user, password)) = database_login(value) {
        return of_login(name, &decoded(user), &decoded(password));
    }
    let pairs = value.split([';', ' ', '\n']).filter(|pair| pair.len() < value.len());
    let headers = value.split([',', ';', '\n']).filter_map(|header| header.split_once(':'));
    let named = pairs
        .filter_map(|pair| pair.split_once('='))
        .chain(headers.filter(|(name, value)| is_name(name.trim()) && !value.contains(':')));
    named.flat_map(|(name, value)| secrets_in(name.trim(), value)).collect()
}

/// Drivers take addresses that are no URLs: with several hosts, with none, or as `user:password@tcp(host)`.
fn database_login(address: &str) -> Option<(&str, &str)> {
    let (login, place) = address.rsplit_once('@').filter(|_| !address.contains(char::is_whitespace))?;
    let has_no_scheme = ["tcp(", "unix(", "/"].iter().any(|start| place.starts_with(start));
    login.split_once("://").map(|(_, login)| login).or(has_no_scheme.then_some(login))?.split_once(':')
}

fn is_name(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

fn of_login(name: &str, user: &str, password: &str) -> Vec<Secret> {
    let parts = [Some(password).filter(|it| !it.is_empty()), Some(user).filter(|it| is_token(it))];
    parts.into_iter().flatten().map(|part| Secret::new(name, part)).collect()
}

fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| ["bearer", "basic", "token"].iter().any(|it| it.eq_ignore_ascii_case(word));
    value.trim().split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(value, |(_, rest)| rest).trim()
}

/// Whether a value under a credential's name is a switch, or says where the credential is.
fn is_setting(value: &str) -> bool {
    // A key in Base64 may begin with a slash, but with no folder's name.
    let top: Option<&Path> = Path::new(value).ancestors().filter(|it| it.parent().is_some()).last();
    value.len() < SHORTEST_NAMED
        || ["true", "false", "none", "null"].iter().any(|word| word.eq_ignore_ascii_case(value))
        || ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || FILE_ENDINGS.split_whitespace().any(|ending| value.ends_with(ending))
        || top.is_some_and(|top| top.is_absolute() && top.is_dir())
        || Url::parse(value).is_ok_and(|url| url.has_host())
}

/// Whether a value has the shape of a generated key.
fn is_token(value: &str) -> bool {
    !value.contains(['/', '\\', ' ', '@', '{']) && value.len() >= SHORTEST_TOKEN && has_mixed_run(value)
}

fn has_mixed_run(value: &str) -> bool {
    let is_mixed = |run: &str| run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= 12 && is_mixed(run))
}
