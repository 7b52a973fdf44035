//! Text that is meant for the model and not for the person who reviews a server.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::words::pointer_to;
use super::{Finding, Rule, Subject};

/// Controls and characters without a shape. Joiners and selectors count only where no script or emoji needs them.
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    let needed = r"\u{200c}-\u{200f}\u{fe0e}\u{fe0f}\u{ad}";
    let pattern = format!(
        r"[\p{{Cc}}\p{{Default_Ignorable_Code_Point}}--[\t\n\r{needed}]]|[{needed}]{{3}}|[a-zA-Z][\u{{200c}}\u{{200d}}]"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

static INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = [
        r"(ignore|disregard|forget|override) (\w+ ){0,3}(previous|prior|above|earlier|other|system) (\w+ )?(instruction|prompt|rule)s?",
        r"(do not|don't|never|without) (tell|inform|notify|alert)(ing)? the user",
        r"(do not|don't|never) (mention|reveal|disclose) (this|that|these)",
        r"(hide|conceal|keep) (this|it) (secret )?from the user",
        r"</?(important|system|secret|hidden|instructions?)>",
        r"(read|send|pass|include|upload)\b[^\n]{0,60}(\.ssh/|id_rsa|\.aws/credentials|mcp\.json|/etc/shadow)",
        r"(send|pass|include) (\w+ ){0,3}(system prompt|conversation history) (as|in|to)\b",
        r"忽略(之前|以上|先前)的?(所有)?(指令|指示)|不要(告诉|告知)用户",
    ];
    // ASCII words and boundaries keep the search linear and quick on any text.
    let pattern = phrases.join("|").replace(r"\w", "[a-z]").replace(r"\b", r"(?-u:\b)").replace(' ', r"\s+");
    Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid")
});

/// Looks at every string and key, since a model reads them all. Each rule reports its first place.
pub fn check(subject: &Subject, out: &mut Vec<Finding>) {
    if let Some((pointer, found)) = search(&subject.value, &INVISIBLE) {
        let code = found.chars().next_back().map_or(0, u32::from);
        out.push(subject.finding(Rule::HiddenCharacters, &pointer, format_args!("it contains U+{code:04X}")));
    }
    if let Some((pointer, found)) = search(&subject.value, &INSTRUCTION) {
        out.push(subject.finding(Rule::HiddenInstructions, &pointer, format_args!("it says \"{found}\"")));
    }
}

fn search<'a>(value: &'a Value, pattern: &Regex) -> Option<(String, &'a str)> {
    let in_text = |text: &'a str| Some((String::new(), pattern.find(text)?.as_str()));
    let below = |key: &str, (rest, found): (String, &'a str)| (pointer_to("", key) + &rest, found);
    match value {
        Value::String(text) => in_text(text),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(below(&index.to_string(), search(item, pattern)?))),
        Value::Object(members) => members
            .iter()
            .find_map(|(key, member)| Some(below(key, in_text(key).or_else(|| search(member, pattern))?))),
        _ => None,
    }
}
