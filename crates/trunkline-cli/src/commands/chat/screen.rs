//! A conversation at the terminal or in a script. The model's answer goes to stdout, and all else to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rustyline::error::ReadlineError;
use trunkline::types::{ElicitResult, Elicitation, ProgressReport};
use trunkline::{BoxFuture, CancellationToken, Object, RawJson};
use trunkline_agent::{Decision, Event, Frontend, Outcome, Stop, Usage, Wish};
use trunkline_gateway::printable;

use super::editor::read_line;
use crate::{questions, terminal};

const MAX_SUMMARY_CHARS: usize = 160;
const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Screen {
    json: bool,
    /// Whether somebody is there to answer.
    attended: bool,
    state: Mutex<State>,
    /// Held while a line is being typed.
    keyboard: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct State {
    /// What ends the line that the cursor is in: the model's unfinished one, or a progress report.
    line_end: &'static str,
    /// A pipe cannot take text back, so a reply waits here until it is known to be the answer.
    held: String,
    cancel: CancellationToken,
    all_messages: Usage,
}

impl Screen {
    pub fn new(json: bool) -> Self {
        let attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        Self { json, attended, state: Mutex::default(), keyboard: Arc::default() }
    }

    /// Work on a message begins. Ctrl-C at a question fires `cancel`.
    pub fn begin(&self, cancel: CancellationToken) {
        self.state.lock().cancel = cancel;
    }

    /// Work on a message has ended, with an outcome or with an error.
    pub fn end(&self, outcome: Option<&Outcome>) {
        self.end_line();
        let held = std::mem::take(&mut self.state.lock().held);
        let Some(outcome) = outcome else { return };
        if self.json {
            return self.event(
                Object::new().with("type", "done").into_iter().chain(Object::of(outcome)).collect::<Object>(),
            );
        }
        if !held.is_empty() && outcome.stop != Stop::Cancelled {
            writeln!(io::stdout(), "{}", held.trim_end_matches('\n')).ok();
        }
        let why = match outcome.stop {
            Stop::Answered => "",
            Stop::Length => "The reply was cut for length (--max-reply-tokens). ",
            Stop::Refused => "The model refused to answer. ",
            Stop::TurnLimit => "Stopped at the limit on turns (--max-turns). ",
            Stop::TokenLimit => "Stopped at the limit on tokens (--max-tokens). ",
            Stop::Cancelled => "Interrupted. ",
        };
        let Usage { input_tokens, output_tokens } = outcome.usage;
        self.state.lock().all_messages += outcome.usage;
        let total = self.state.lock().all_messages.total();
        self.note(format_args!(
            "{why}[{input_tokens} tokens read, {output_tokens} written, {total} in this run]"
        ));
    }

    /// A script that reads our events learns of a failure there too.
    pub fn script_error(&self, error: &anyhow::Error) {
        let message = format!("{error:#}");
        if self.json && !message.is_empty() {
            self.event(Object::new().with("type", "error").with("message", message));
        }
    }

    /// Prints a line beside the conversation.
    pub fn note(&self, text: impl Display) {
        self.end_line();
        writeln!(io::stderr(), "{}", printable(&text.to_string())).ok();
    }

    pub async fn read_message(&self, history: Vec<String>, words: Vec<String>) -> rustyline::Result<String> {
        self.at_keyboard(move || read_line("you> ", &history, words)).await
    }

    /// A question that is withdrawn keeps the keyboard until Enter, so its answer is never another's.
    async fn at_keyboard<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.keyboard.clone().lock_owned().await;
        self.end_line();
        let working = tokio::task::spawn_blocking(move || (work(), turn).0);
        working.await.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))
    }

    /// Reads one answer to a question. It gives `None` if the person gives up.
    fn answers(&self) -> impl Fn(&str) -> Option<String> + Send + 'static {
        let cancel = self.state.lock().cancel.clone();
        move |label| {
            let answer = read_line(&format!("{}: ", printable(label)), &[], Vec::new());
            answer
                .inspect_err(|error| {
                    if matches!(error, ReadlineError::Interrupted) {
                        cancel.cancel();
                    }
                })
                .ok()
        }
    }

    /// Once nobody reads the events, the work is for nobody.
    fn event(&self, event: impl Into<RawJson>) {
        if terminal::json(event).is_err() {
            self.state.lock().cancel.cancel();
        }
    }

    fn end_line(&self) {
        write!(io::stderr(), "{}", std::mem::take(&mut self.state.lock().line_end)).ok();
    }

    fn text(&self, text: &str) {
        if !io::stdout().is_terminal() {
            return self.state.lock().held.push_str(text);
        }
        if !text.is_empty() {
            self.state.lock().line_end = if text.ends_with('\n') { "" } else { "\n" };
            write!(io::stdout(), "{}", printable(text)).and_then(|()| io::stdout().flush()).ok();
        }
    }

    fn progress(&self, report: &ProgressReport) {
        if io::stderr().is_terminal() && self.keyboard.try_lock().is_ok() {
            let of = report.total.map(|total| format!("/{total}")).unwrap_or_default();
            let line = format!("  {}{of} {}", report.progress, report.message.as_deref().unwrap_or_default());
            self.end_line();
            // Short enough not to wrap, or it could not be erased.
            write!(io::stderr(), "{}", printable(&summary(&line, 70))).ok();
            self.state.lock().line_end = CLEAR_LINE;
        }
    }
}

impl Frontend for Screen {
    fn show(&self, event: Event<'_>) {
        match event {
            _ if self.json => self.event(RawJson::of(&event)),
            Event::Text { text } => self.text(text),
            Event::Retry { reason, seconds } => {
                self.state.lock().held.clear();
                self.note(format_args!("warning: {reason}. Trying again in {seconds:.1} s"));
            }
            Event::ToolCall { name, arguments, .. } => {
                let aside = std::mem::take(&mut self.state.lock().held);
                if !aside.trim().is_empty() {
                    self.note(aside.trim());
                }
                self.note(summary(&format!("-> {name} {arguments}"), MAX_SUMMARY_CHARS));
            }
            Event::Progress { report, .. } => self.progress(report),
            Event::ToolResult { name, is_error, text, .. } => {
                let failed = if is_error { " failed" } else { "" };
                self.note(summary(&format!("<- {name}{failed}: {}", text.trim()), MAX_SUMMARY_CHARS));
            }
            Event::Warning { message } => self.note(format_args!("warning: {message}")),
            Event::Usage(_) => {}
        }
    }

    fn confirm<'a>(&'a self, wish: Wish<'a>) -> BoxFuture<'a, Decision> {
        if !self.attended {
            return Box::pin(async { Decision::Unattended });
        }
        // Nothing is shortened or invisible: the person agrees to exactly this.
        let question = match wish {
            Wish::Call { tool, arguments } => format!("Allow {tool} with {arguments}?"),
            Wish::Sample(request) => {
                format!("Allow a server to ask the model this? {}", RawJson::of(request))
            }
        };
        let read = self.answers();
        Box::pin(self.at_keyboard(move || {
            eprintln!("{}", trunkline_guard::printable(&question));
            loop {
                match read("  [y]es, [a]lways, [n]o").unwrap_or_default().to_lowercase().as_str() {
                    "y" | "yes" => break Decision::Once,
                    "a" | "always" => break Decision::Always,
                    "n" | "no" | "" => break Decision::No,
                    _ => {}
                }
            }
        }))
    }

    fn elicit(&self, question: Elicitation) -> BoxFuture<'_, ElicitResult> {
        if !self.attended {
            return Box::pin(async { ElicitResult::decline() });
        }
        let read = self.answers();
        Box::pin(self.at_keyboard(move || questions::ask(&question, read).unwrap_or_default()))
    }
}

/// The start of `text`, on one line.
fn summary(text: &str, max_chars: usize) -> String {
    let start = text.chars().take(max_chars).map(|letter| if letter.is_whitespace() { ' ' } else { letter });
    start.chain(text.chars().nth(max_chars).map(|_| '…')).collect()
}
