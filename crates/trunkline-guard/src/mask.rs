//! Masks secrets in text and in JSON, without building a tree.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};
use trunkline_proto::Json;

const STARS: &str = "***";
/// An argument is secret if its name ends in one of these, whatever its case and separators.
const SECRET_KEYS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
    "authorization",
    "cookie",
    "credential",
    "credentials",
];

/// What to do with the value of a member, by its key.
#[derive(Clone, Copy, PartialEq)]
pub enum Treatment {
    /// Mask the secrets in it.
    Search,
    /// Mask all of it.
    Hide,
    /// Leave it, if it is a string.
    Keep,
}

pub struct Masker {
    /// Each as it is, and as JSON escapes it.
    secrets: Vec<String>,
    finder: Option<AhoCorasick>,
    keys: Vec<String>,
}

impl Masker {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a String>, more_keys: &[String]) -> Self {
        let escaped = |secret: &str| {
            let quoted = Json::string(secret);
            quoted.text()[1..quoted.text().len() - 1].to_owned()
        };
        let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
        let secrets: Vec<_> = secrets.flat_map(|secret| [secret.clone(), escaped(secret)]).collect();
        let finder = (!secrets.is_empty()).then(|| {
            let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets);
            built.expect("a config's secrets are far below the automaton's limit")
        });
        let plain =
            |key: &String| key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        let keys = SECRET_KEYS.map(String::from).into_iter().chain(more_keys.iter().map(plain));
        Self { secrets, finder, keys: keys.filter(|key| !key.is_empty()).collect() }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(finder) = self.finder.as_ref().filter(|finder| finder.is_match(text)) else {
            return text.into();
        };
        let mut masked = String::new();
        finder.replace_all_with(text, &mut masked, |_, _, out| {
            out.push_str(STARS);
            true
        });
        masked.into()
    }

    /// Hides the values of arguments whose names say that they are secret.
    pub fn by_name(&self, key: &str) -> Treatment {
        let backwards = || key.chars().rev().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
        let last = backwards().next();
        let mut possible = self.keys.iter().filter(|end| end.chars().next_back() == last);
        let is_secret = possible.any(|end| {
            let mut key = backwards();
            end.chars().rev().all(|c| key.next() == Some(c))
        });
        if is_secret { Treatment::Hide } else { Treatment::Search }
    }

    /// Masks JSON text, which may be cut off anywhere. Whole JSON stays valid.
    pub fn json<'a>(&self, text: &'a str, treat: impl Fn(&str) -> Treatment) -> Cow<'a, str> {
        let (bytes, mut out) = (text.as_bytes(), String::new());
        let (mut at, mut copied, mut treatment) = (0, 0, Treatment::Search);
        while let Some(&byte) = bytes.get(at) {
            let is_opening = matches!(byte, b'{' | b'[');
            if matches!(byte, b' ' | b'\t' | b':' | b',' | b'}' | b']')
                || (is_opening && treatment != Treatment::Hide)
            {
                treatment = if is_opening { Treatment::Search } else { treatment };
                at += 1;
                continue;
            }
            let end = value_end(bytes, at);
            let token = &text[at..end];
            let is_key = text[end..].trim_ascii_start().starts_with(':');
            let masked = match std::mem::replace(&mut treatment, Treatment::Search) {
                Treatment::Hide => Some(format!("\"{STARS}\"")),
                Treatment::Keep => None,
                Treatment::Search if is_key => {
                    treatment = treat(&unquote(token).unwrap_or_default());
                    self.token(token).filter(|_| treatment != Treatment::Keep)
                }
                Treatment::Search => self.token(token),
            };
            if let Some(masked) = masked {
                out.extend([&text[copied..at], &masked]);
                copied = end;
            }
            at = end;
        }
        if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
    }

    /// A string or number with its secrets masked, if it holds any.
    fn token(&self, token: &str) -> Option<String> {
        self.finder.as_ref()?;
        let changed = |text: &str| if let Cow::Owned(masked) = self.text(text) { Some(masked) } else { None };
        if !token.starts_with('"') {
            return changed(token).map(|masked| Json::string(&masked).to_string());
        }
        if let Some(text) = unquote(token) {
            return changed(&text).map(|masked| Json::string(&masked).to_string());
        }
        // The string is cut off, perhaps within a secret.
        let masked = self.text(token);
        let beginnings =
            self.secrets.iter().flat_map(|secret| secret.char_indices().map(|(end, _)| &secret[..end]));
        let partial = beginnings.filter(|beginning| masked.ends_with(beginning)).map(str::len).max();
        Some(masked[..masked.len() - partial.unwrap_or(0)].into())
    }
}

fn unquote(token: &str) -> Option<Cow<'_, str>> {
    let inner = token.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        Json::parse(token).ok()?.decode().ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// Where the value that starts at `start` ends, or the text does.
fn value_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => loop {
                let Some(stop) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) else {
                    return bytes.len();
                };
                at += stop + 1;
                if bytes[at - 1] == b'"' {
                    break;
                }
                at += 1;
            },
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ if bytes.get(at).is_some_and(|next| !b",}] \t".contains(next)) => continue,
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn masked(text: &str) -> String {
        let masker =
            Masker::new(&["hunter2".to_owned(), "q\"é77".into(), "4711".into()], &["card-no".into()]);
        masker.json(text, |key| masker.by_name(key)).into()
    }

    #[test]
    fn masks_by_name_and_by_value() {
        for (text, wanted) in [
            (r#"{"a": 9007199254740993,"max_tokens":5}"#, r#"{"a": 9007199254740993,"max_tokens":5}"#),
            (r#"{"x":[{"API_Key" : {"a":["}"]}}],"b":1}"#, r#"{"x":[{"API_Key" : "***"}],"b":1}"#),
            (r#"{"t\u006fken":12,"cardNo":"1"}"#, r#"{"t\u006fken":"***","cardNo":"***"}"#),
            (r#"["a hunter\u0032 b","q\"\u00e977",4711]"#, r#"["a *** b","***","***"]"#),
            (r#"{"a":"hunter2 and hunt"#, r#"{"a":"*** and "#),
            (r#"{"password":"cut of"#, r#"{"password":"***""#),
        ] {
            assert_eq!(masked(text), wanted);
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 16, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_cut_shows_a_secret(before in "[a-c\"\\\\é:{]{0,6}", after in "[a-c\"\\\\é,}]{0,6}") {
            let text = serde_json::json!({ &before: [format!("{before}hunter2{after}"), 1.5], "token": ["zzz", after] });
            let text = text.to_string();
            prop_assert!(Json::parse(&masked(&text)).is_ok());
            for cut in 0..text.len() {
                let shown = masked(crate::text::clip(&text, cut));
                prop_assert!(!shown.contains(['h', 'z']), "{shown}");
            }
        }
    }
}
