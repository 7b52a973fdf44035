//! Tools as a model's API will take them. One tool that it refuses would fail the whole request.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use trunkline::types::Tool;

use super::{Wire, schema};

/// OpenAI's limit, the lowest of the three.
const MAX_TOOLS: usize = 128;
const MAX_NAME_BYTES: usize = 64;
/// For a tool of one of these names, `genai` would turn on the provider's own tool instead.
const RESERVED: [&str; 4] = ["googleSearch", "googleSearchRetrieval", "codeExecution", "urlContext"];

#[derive(Default)]
pub(super) struct Toolbox {
    pub offered: Vec<genai::chat::Tool>,
    /// A warning for each tool that is not offered.
    pub left_out: Vec<String>,
    real_names: HashMap<String, String>,
}

impl Toolbox {
    pub fn new(tools: &[Tool], wire: Wire) -> Self {
        let mut toolbox = Self::default();
        for tool in tools {
            if let Err(reason) = toolbox.add(tool, wire) {
                toolbox.left_out.push(format!("the tool `{}` is left out: {reason}", tool.name));
            }
        }
        toolbox
    }

    fn add(&mut self, tool: &Tool, wire: Wire) -> Result<(), String> {
        if self.offered.len() == MAX_TOOLS {
            return Err(format!("a model takes at most {MAX_TOOLS} tools"));
        }
        let schema = schema::adapt(&tool.input_schema, wire)?;
        let Entry::Vacant(name) = self.real_names.entry(wire_name(&tool.name)) else {
            return Err("another has the same name".into());
        };
        let description = tool.description.as_ref().or(tool.title.as_ref()).unwrap_or(&tool.name);
        self.offered
            .push(genai::chat::Tool::new(name.key()).with_description(description).with_schema(schema));
        name.insert(tool.name.clone());
        Ok(())
    }

    pub fn real_name<'a>(&'a self, wire_name: &'a str) -> &'a str {
        self.real_names.get(wire_name).map_or(wire_name, String::as_str)
    }
}

/// Whether every API takes this as a name or an id.
pub(super) fn is_plain(word: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&word.len()) && word.chars().all(is_plain_letter)
}

fn is_plain_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

/// The name itself if every API takes it, else a stable stand-in.
pub(super) fn wire_name(name: &str) -> String {
    let begins_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if is_plain(name) && begins_well && !RESERVED.contains(&name) {
        return name.into();
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let suffix: String = digest.as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    let letters = name.chars().map(|letter| if is_plain_letter(letter) { letter } else { '_' });
    let stem = (!begins_well).then_some('_').into_iter().chain(letters);
    format!("{}_{suffix}", stem.take(MAX_NAME_BYTES - suffix.len() - 1).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gets_a_distinct_one_that_leads_back() {
        let long = "x".repeat(64);
        let names = [
            "a.b",
            "a/b",
            "a_b",
            "天气",
            "9lives",
            "codeExecution",
            &format!("{long}1"),
            &format!("{long}2"),
        ];
        let toolbox =
            Toolbox::new(&names.map(|name| Tool { name: name.into(), ..Tool::default() }), Wire::Gemini);
        assert_eq!(toolbox.offered.len(), names.len());
        for name in names {
            let sent = wire_name(name);
            assert!(is_plain(&sent) && (sent == name) == (name == "a_b"), "{sent}");
            assert_eq!(toolbox.real_name(&sent), name);
        }
    }
}
