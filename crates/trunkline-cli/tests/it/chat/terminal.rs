//! A person at a terminal.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use trunkline_testkit::required_program;

use super::provider::Step::{Say, Stall};
use super::provider::{call, calls};
use super::{Rig, assert_has};

const ON_A_TERMINAL: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
const PATIENCE: Duration = Duration::from_secs(60);
const PROMPT: &str = "you> ";
const CTRL_C: &str = "\x03";

struct Terminal {
    child: Child,
    output: Receiver<u8>,
}

impl Terminal {
    fn open(rig: &Rig) -> Option<Self> {
        let chat = rig.chat();
        let mut python = Command::new(required_program("python3", "Python 3")?);
        python.args(["-c", ON_A_TERMINAL]).arg(chat.get_program()).args(chat.get_args());
        python.env("TRUNKLINE_HOME", rig.state()).env("TERM", "xterm").env_remove("TRUNKLINE_MODEL");
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (screen, (sender, output)) = (child.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            std::io::BufReader::new(screen).bytes().flatten().try_for_each(|it| sender.send(it))
        });
        Some(Self { child, output })
    }

    /// Waits for `words`, types `keys`, and gives what was shown up to there.
    #[track_caller]
    fn on(&mut self, words: &str, keys: &str) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(words.as_bytes()) {
            let Ok(byte) = self.output.recv_timeout(PATIENCE) else {
                panic!("{words:?} never came, only {:?}", String::from_utf8_lossy(&shown));
            };
            shown.push(byte);
        }
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        String::from_utf8_lossy(&shown).into()
    }

    /// Waits for `words`, and types `keys` at the prompt that follows.
    #[track_caller]
    fn after(&mut self, words: &str, keys: &str) -> String {
        self.on(words, "") + &self.on(PROMPT, keys)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn a_write_is_confirmed_once_never_or_always() {
    let items = ["a", "b", "c", "d"].map(|item| format!(r#"{{"item": "{item}"}}"#));
    let orders = calls(&items.each_ref().map(|item| ("order", item.as_str())));
    let rig = Rig::new([orders, call("close_books", "{}"), Say("All \x1b]0;done\x07.")]);
    let Some(mut terminal) = Terminal::open(&rig) else { return };
    terminal.on(PROMPT, "Order some.\r");
    // The last is for another tool, which then asks its own question and is not confirmed again.
    for answer in ["y\r", "n\r", "a\r", "y\r"] {
        terminal.on("Allow ", "");
        terminal.on("[n]o: ", answer);
    }
    terminal.on("Really close the books?", "");
    terminal.on("[y/n]: ", "y\r");
    let shown = terminal.after("tokens", "/quit\r");
    assert!(shown.contains("All ") && !shown.contains("\x1b]0;"), "{shown:?}");
    assert!(terminal.child.wait().unwrap().success());
    assert_eq!(rig.shop.orders(), ["a", "c", "d"]);
    assert_has(&rig.results()[4], "books closed");
}

#[test]
fn ctrl_c_cancels_a_call_a_question_or_a_reply_and_keeps_the_conversation() {
    let script =
        [call("stocktake", "{}"), call("order", r#"{"item": "a"}"#), Stall("Let me th"), Say("Still here.")];
    let rig = Rig::new(script);
    let Some(mut terminal) = Terminal::open(&rig) else { return };
    terminal.on(PROMPT, "First.\r");
    terminal.on("counting shelves", CTRL_C);
    terminal.after("Interrupted", "Second.\r");
    terminal.on("[n]o: ", CTRL_C);
    terminal.after("Interrupted", "Third.\r");
    terminal.on("Let me th", CTRL_C);
    terminal.after("Interrupted", "Fourth.\r");
    terminal.after("Still here.", "/save kept\r");
    terminal.after("Saved", "\x04");
    assert!(terminal.child.wait().unwrap().success());

    rig.ask("Fifth.", &["--session", "kept"]).answered("Still here.");
    for words in ["First.", "Second.", "Third.", "Fourth.", "Fifth."] {
        assert_has(rig.provider.requests().last().unwrap(), words);
    }
    assert_eq!(rig.results().iter().filter(|result| result.contains("interrupted")).count(), 2);
    assert!(rig.shop.orders().is_empty());
}

#[test]
fn tab_completes_prompts_and_resources() {
    let rig = Rig::new([Say("Fine.")]);
    let Some(mut terminal) = Terminal::open(&rig) else { return };
    terminal.on(PROMPT, "/hag\t tea\r");
    terminal.after("Fine.", "See @shop://h\t\r");
    terminal.on("Fine.", "");
    assert_has(&rig.provider.requests()[1], "Haggle for tea");
    assert_has(&rig.provider.requests()[1], "nine to five");
}
