//! Filling in `${...}`, in every application's spelling.

use std::path::MAIN_SEPARATOR_STR;

use trunkline_secrets::{secrets_in, secrets_of_value};

use super::Notes;
use super::layout::File;
use crate::environment::{Environment, resolve};
use crate::error::{ConfigError, Result};
use crate::files::read_text;
use crate::node::Node;
use crate::secrets::Secrets;

/// What becomes of a variable.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// It is replaced by its value.
    Fill,
    /// It is respelled to mean the same in a config of ours, wherever that lies. No secret is looked up.
    Respell,
}

/// Where a text is used, which decides the variables that it may hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Usage {
    /// An `env` or header value: `${user:NAME}` stays, for the gateway to fill for each caller.
    PerUser,
    Argument,
    Other,
}

pub(crate) struct Variables<'a> {
    pub file: &'a File,
    pub environment: &'a Environment,
    pub mode: Mode,
    pub notes: &'a mut Notes,
    /// The entry's own `env`, for a variable that the environment lacks.
    pub own: Vec<(String, String)>,
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_character)
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The length of the text before the brace that closes a `${`, with nested ones passed over.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    text.char_indices().find_map(|(offset, c)| {
        match c {
            '{' => depth += 1,
            '}' if depth == 0 => return Some(offset),
            '}' => depth -= 1,
            _ => {}
        }
        None
    })
}

/// How deeply defaults may nest, as in `${A:-${B:-c}}`.
const MAX_NESTING: usize = 8;

impl Variables<'_> {
    /// The text of a node, with its variables and a leading `~` filled in.
    pub fn fill(&mut self, node: &Node, usage: Usage) -> Result<String> {
        let text = node.text()?;
        if text.contains('\0') {
            return Err(node.error("it holds a NUL character"));
        }
        let filled = self.environment.expand_tilde(&text).and_then(|text| self.expand(&text, usage, 0));
        filled.map_err(|error| node.error(error))
    }

    /// Whether `text` still holds a variable, so that it cannot be checked or resolved yet.
    pub fn is_open(&self, text: &str) -> bool {
        self.mode == Mode::Respell && text.contains("${")
    }

    fn expand(&mut self, text: &str, usage: Usage, depth: usize) -> Result<String> {
        if depth > MAX_NESTING {
            return Err(ConfigError(format!("defaults nest more than {MAX_NESTING} deep")));
        }
        let literal = usage == Usage::Argument && self.file.dialect.literal_args;
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            filled += before;
            let bare = &after[..after.find(|c| !is_name_character(c)).unwrap_or(after.len())];
            if literal && !after.starts_with("{secret:") {
                filled += if self.mode == Mode::Respell && after.starts_with('{') { "$$" } else { "$" };
                rest = after;
            } else if let Some(after) = after.strip_prefix("${") {
                filled += if self.mode == Mode::Respell { "$${" } else { "${" };
                rest = after;
            } else if let Some(inside) = after.strip_prefix('{') {
                let unclosed =
                    || ConfigError("a `${` has no `}`. Write `$${` for those characters themselves.".into());
                let end = closing_brace(inside).ok_or_else(unclosed)?;
                filled += &self.reference(&inside[..end], usage, depth)?;
                rest = &inside[end + 1..];
            } else if self.file.dialect.bare_variables && is_variable_name(bare) {
                filled += &self.variable(bare)?;
                rest = &after[bare.len()..];
            } else {
                filled.push('$');
                rest = after;
            }
        }
        Ok(filled + rest)
    }

    /// The value of what stands between `${` and `}`.
    fn reference(&mut self, inside: &str, usage: Usage, depth: usize) -> Result<String> {
        let base = &self.file.source.base;
        let (inside, default) =
            inside.split_once(":-").map_or((inside, None), |(name, text)| (name, Some(text)));
        let name = match inside.split_once(':').unwrap_or(("", inside)) {
            ("", "userHome") => return Ok(self.environment.user_home()?.display().to_string()),
            ("", "workspaceFolder" | "workspaceRoot") => return Ok(base.display().to_string()),
            ("", "workspaceFolderBasename") => {
                return Ok(base.file_name().unwrap_or_default().to_string_lossy().into());
            }
            ("", "pathSeparator" | "/") => return Ok(MAIN_SEPARATOR_STR.into()),
            ("user", _) if usage == Usage::PerUser => return Ok(format!("${{{inside}}}")),
            ("user", _) => return Err(ConfigError("`${user:...}` works in `env` and `headers` only".into())),
            ("secret", name) => return self.secret(name, default.map(String::from)),
            ("input", name) => return self.secret(name, self.input_default(name)),
            ("file", path) => return self.file_content(path),
            ("" | "env", name) if is_variable_name(name) => name,
            _ => {
                return Err(ConfigError(
                    "it holds a kind of `${...}` that is unknown. Write `$${` to pass it on as it is.".into(),
                ));
            }
        };
        match default {
            Some(default) if self.mode == Mode::Respell => {
                self.notes.variables.push(name.into());
                Ok(format!("${{{name}:-{}}}", self.expand(default, usage, depth + 1)?))
            }
            Some(default) => match self.lookup(name)?.filter(|value| !value.is_empty()) {
                Some(value) => Ok(value),
                None => self.expand(default, usage, depth + 1),
            },
            None => self.variable(name),
        }
    }

    /// A secret of the same name stands in for a variable, since desktop applications see no shell's.
    fn lookup(&mut self, name: &str) -> Result<Option<String>> {
        let own = || self.own.iter().find(|(key, value)| key == name && !value.contains("${user:"));
        match self.environment.var(name).or_else(|| own().map(|(_, value)| value.as_str())) {
            Some(value) => {
                self.notes.secrets.extend(secrets_in(name, value));
                Ok(Some(value.into()))
            }
            None if self.environment.state_path().is_ok() => self.stored_secret(name),
            None => Ok(None),
        }
    }

    /// The value of an environment variable that must be set.
    pub fn variable(&mut self, name: &str) -> Result<String> {
        if self.mode == Mode::Respell {
            self.notes.variables.push(name.into());
            return Ok(format!("${{{name}}}"));
        }
        let unset =
            || format!("the variable {name} is not set. Set it, or run `trunkline secret set {name}`.");
        self.lookup(name)?.ok_or_else(|| ConfigError(unset()))
    }

    /// The value of an environment variable that may be unset.
    pub fn optional_variable(&mut self, name: &str) -> Result<Option<String>> {
        match self.mode {
            Mode::Fill => self.lookup(name),
            Mode::Respell => self.reference(&format!("env:{name}:-"), Usage::Other, 0).map(Some),
        }
    }

    /// The default that VS Code would offer in its prompt.
    fn input_default(&self, id: &str) -> Option<String> {
        let root = self.file.document.root();
        let inputs = root.get("inputs").or_else(|| root.at(&["mcp", "inputs"]))?.items().ok()?;
        inputs.iter().find(|input| input.value["id"] == id)?.get("default")?.text().ok()
    }

    fn stored_secret(&mut self, name: &str) -> Result<Option<String>> {
        let stored = match self.notes.stored.take() {
            Some(stored) => stored,
            None => {
                let secrets = Secrets::of(self.environment)?;
                self.notes.files.push(secrets.path().into());
                secrets.index()?
            }
        };
        let value = self.notes.stored.insert(stored).get(name)?;
        self.notes.secrets.extend(value.iter().flat_map(|value| secrets_of_value(name, value)));
        Ok(value)
    }

    fn secret(&mut self, name: &str, default: Option<String>) -> Result<String> {
        if self.mode == Mode::Respell {
            return Ok(format!(
                "${{secret:{name}{}}}",
                default.map(|text| format!(":-{text}")).unwrap_or_default()
            ));
        }
        let unset = || {
            ConfigError(format!("the secret is not set. Run `trunkline secret set {}`.", name.escape_debug()))
        };
        self.stored_secret(name)?.or(default).ok_or_else(unset)
    }

    fn file_content(&mut self, path: &str) -> Result<String> {
        let path = resolve(&self.file.source.base, self.environment.expand_tilde(path)?);
        if self.mode == Mode::Respell {
            return Ok(format!("${{file:{}}}", path.display()));
        }
        self.notes.files.push(path.clone());
        let text = read_text(&path)?.trim().to_owned();
        // A file of one line holds a credential. A longer one may be a prompt.
        let find = if text.contains('\n') { secrets_in } else { secrets_of_value };
        self.notes.secrets.extend(find(&path.file_stem().unwrap_or_default().to_string_lossy(), &text));
        Ok(text)
    }
}
