//! Reading a line, with editing, history and completion.

use rustyline::completion::Completer;
use rustyline::history::DefaultHistory;
use rustyline::{Behavior, CompletionType, Config, Context, Editor};

/// The lines that the arrow keys bring back.
pub const MAX_HISTORY: usize = 500;

/// Blocks until a line is typed. Tab completes one of `words`.
pub fn read_line(prompt: &str, history: &[String], words: Vec<String>) -> rustyline::Result<String> {
    let config = Config::builder().behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
    // An editor takes over SIGINT, so each lives for one line only.
    let mut editor = Editor::<_, DefaultHistory>::with_config(config.max_history_size(MAX_HISTORY)?.build())?;
    editor.set_helper(Some(Words(words)));
    for line in history {
        editor.add_history_entry(line)?;
    }
    Ok(editor.readline(prompt)?.trim().into())
}

struct Words(Vec<String>);

impl Completer for Words {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = line[..cursor].rsplit(char::is_whitespace).next().unwrap_or_default();
        let matching = self.0.iter().filter(|word| !typed.is_empty() && word.starts_with(typed));
        Ok((cursor - typed.len(), matching.cloned().collect()))
    }
}

impl rustyline::hint::Hinter for Words {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Words {}
impl rustyline::validate::Validator for Words {}
impl rustyline::Helper for Words {}
