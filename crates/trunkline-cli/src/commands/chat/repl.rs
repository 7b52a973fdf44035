//! The prompt, and the commands that are ours and not a server's.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustyline::error::ReadlineError;
use trunkline::CancellationToken;
use trunkline_agent::{Chat, Session, Stop, prompt_usage};
use trunkline_gateway::printable;

use super::editor::MAX_HISTORY;
use super::screen::Screen;
use super::with_status;
use crate::exit::{report, usage};

const COMMANDS: [(&str, &str); 6] = [
    ("/help", "show this"),
    ("/tools", "list the tools that the model has"),
    ("/resources", "list the resources that @NAME attaches"),
    ("/save", "keep this conversation under a name, for --session"),
    ("/clear", "begin a new conversation"),
    ("/quit", "leave"),
];

pub struct Talk {
    pub chat: Chat,
    pub session: Option<Session>,
    /// Where sessions are kept.
    pub folder: PathBuf,
    pub screen: Arc<Screen>,
}

impl Talk {
    /// Works on one message. The session is saved however that ends, since calls may have run.
    pub async fn send(&mut self, message: &str, cancel: CancellationToken) -> Result<Stop> {
        self.screen.begin(cancel.clone());
        let outcome = self.chat.send(message, &cancel).await;
        self.screen.end(outcome.as_ref().ok());
        self.save()?;
        Ok(outcome.map_err(with_status)?.stop)
    }

    fn save(&self) -> Result<()> {
        self.session.iter().try_for_each(|session| session.save(self.chat.messages())).map_err(with_status)
    }

    pub async fn converse(&mut self) -> Result<()> {
        let resumed = match self.chat.messages().len() {
            0 => String::new(),
            count => format!("Resumed after {count} messages. "),
        };
        self.screen
            .note(format_args!("{resumed}/help lists the commands. Ctrl-C interrupts, and Ctrl-D leaves."));
        let mut history = Vec::new();
        loop {
            let line = match self.screen.read_message(history.clone(), self.completions().await).await {
                Ok(line) if line == "/quit" || line == "/exit" => return Ok(()),
                Ok(line) if !line.is_empty() => line,
                Ok(_) | Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            };
            if let Err(error) = self.obey(&line).await {
                self.screen.script_error(&error);
                report(&error);
            }
            history.push(line);
            history.drain(..history.len().saturating_sub(MAX_HISTORY));
        }
    }

    async fn obey(&mut self, line: &str) -> Result<()> {
        let list = |name: &str, about: Option<&str>| {
            self.screen.note(format_args!(
                "{name:<24} {}",
                about.and_then(|it| it.lines().next()).unwrap_or_default()
            ));
        };
        match line.split_once(char::is_whitespace).unwrap_or((line, "")) {
            ("/help", _) => {
                COMMANDS.iter().for_each(|(name, about)| list(name, Some(about)));
                self.chat
                    .prompts()
                    .await?
                    .iter()
                    .for_each(|it| list(&prompt_usage(it), it.description.as_deref()));
            }
            ("/tools", _) => {
                self.chat.tools().await?.iter().for_each(|it| list(&it.name, it.description.as_deref()))
            }
            ("/resources", _) => {
                self.chat
                    .resources()
                    .await?
                    .iter()
                    .for_each(|it| list(&format!("@{}", it.uri), Some(&it.name)));
            }
            ("/save", name) => self.save_as(name.trim())?,
            ("/clear", _) => {
                self.session = None;
                self.chat.set_messages(Vec::new());
            }
            _ => {
                let cancel = CancellationToken::new();
                tokio::select! {
                    biased;
                    () = interrupt(&cancel) => std::process::exit(130),
                    sent = self.send(line, cancel.clone()) => drop(sent?),
                }
            }
        }
        Ok(())
    }

    fn save_as(&mut self, name: &str) -> Result<()> {
        let (session, earlier) = Session::open(&self.folder, name).map_err(with_status)?;
        if !earlier.is_empty() {
            return Err(usage(format_args!("there is a session {name:?} already: choose another name")));
        }
        self.session = Some(session);
        self.save()?;
        self.screen.note(format_args!("Saved. Resume it with --session {name}"));
        Ok(())
    }

    async fn completions(&self) -> Vec<String> {
        let prompts =
            self.chat.prompts().await.unwrap_or_default().into_iter().map(|it| format!("/{}", it.name));
        let resources = self.chat.resources().await.unwrap_or_default().into_iter();
        let mentions = resources.flat_map(|it| [it.name, it.uri]).map(|word| format!("@{word}"));
        let words = COMMANDS.iter().map(|(name, _)| name.to_string()).chain(prompts).chain(mentions);
        words.filter(|word| !word.contains(char::is_whitespace) && printable(word) == *word).collect()
    }
}

/// The first Ctrl-C cancels. This returns at the second, for work that does not stop.
async fn interrupt(cancel: &CancellationToken) {
    while tokio::signal::ctrl_c().await.is_ok() {
        if cancel.is_cancelled() {
            return;
        }
        cancel.cancel();
    }
    std::future::pending().await
}
