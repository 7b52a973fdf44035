//! The commands and configs in the README and in `docs/`.
//!
//! Every `trunkline` line of an `sh` or `console` block is parsed. A block then runs, on a copy of `examples/`,
//! as far as its first line that needs something from outside. A block marked `sh no_run` is only parsed.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use serde_json::{Map, Value, json};
use trunkline_testkit::{Server, output_of, repository, stdout_of};

use crate::help::{TRUNKLINE, arguments_of, parse};

/// Applications' own configs, in the home folder.
const APPLICATIONS: [&str; 3] = [
    ".config/Claude/claude_desktop_config.json",
    "Library/Application Support/Claude/claude_desktop_config.json",
    ".cursor/mcp.json",
];

struct Block {
    /// The page and line.
    place: String,
    /// What follows the opening fence.
    kind: String,
    text: String,
}

fn blocks() -> Vec<Block> {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut blocks = Vec::new();
    for page in pages.chain([repository().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let mut lines = text.lines().map(str::trim).zip(1..);
        while let Some((kind, line)) = lines.find_map(|(text, line)| Some((text.strip_prefix("```")?, line)))
        {
            let inside: Vec<_> =
                lines.by_ref().map(|(text, _)| text).take_while(|text| *text != "```").collect();
            let place = format!("{}:{line}", page.display());
            blocks.push(Block { place, kind: kind.into(), text: inside.join("\n") });
        }
    }
    blocks
}

impl Block {
    /// Its command lines, with `cargo run` of the program written as the program.
    fn commands(&self) -> Vec<String> {
        let text = self.text.replace("\\\n", " ");
        let typed = text.lines().filter_map(|line| match &*self.kind {
            "sh" | "sh no_run" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        });
        let plain = typed.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            line.split_once("--bin trunkline --").map_or(line.into(), |(_, rest)| format!("trunkline{rest}"))
        });
        plain.collect()
    }
}

/// A home folder that is also the working folder, with the examples in it and under `examples/`.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        let examples = repository().join("examples");
        for (from, to) in [(examples.join("."), home.path()), (examples, &home.path().join("examples"))] {
            stdout_of(Command::new("cp").arg("-R").arg(from).arg(to));
        }
        let notes = json!({ "command": "trunkline", "args": ["files", home.path().join("notes")] });
        for file in APPLICATIONS {
            home.write(file, &json!({ "mcpServers": { "my-notes": notes } }).to_string());
        }
        home.write(".codex/config.toml", "");
        home
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Our program is the only one that the line can start.
    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(self.path()).env_clear().env("HOME", self.path());
        shell.env("TRUNKLINE_HOME", self.path().join("state"));
        shell.env("PATH", Path::new(TRUNKLINE).parent().unwrap());
        shell
    }
}

/// Whether a command needs another host or program, or a value from its reader, or never ends.
fn needs_the_outside(line: &str, arguments: &[String]) -> bool {
    let is_placeholder =
        |word: &str| word.len() > 1 && word.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let listens_widely = |pair: &[String]| pair[0] == "--listen" && !pair[1].starts_with("127.0.0.1:");
    !line.starts_with("trunkline ")
        || ["://", "$", "...", "uvx", "npx"].iter().any(|sign| line.contains(sign))
        || arguments
            .iter()
            .any(|word| is_placeholder(word) || ["chat", "watch", "-f", "--follow"].contains(&&**word))
        || arguments.windows(2).any(listens_widely)
}

/// Gives the number of lines that ran.
fn run(block: &Block) -> usize {
    let (home, mut servers, mut count) = (Home::new(), Vec::new(), 0);
    for line in block.commands() {
        let arguments = arguments_of(&line).unwrap_or_default();
        if needs_the_outside(&line, &arguments) {
            break;
        }
        let address = arguments.iter().skip_while(|word| *word != "--listen").nth(1);
        if address.is_some() || arguments[1] == "inspect" {
            let line = address.map_or(line.clone(), |address| line.replace(address, "127.0.0.1:0"));
            servers.push(Server::start(&mut home.shell(&format!("exec {line}"))));
        } else {
            // `secret set` reads a line.
            let input = if arguments[1] == "secret" { "echo value | " } else { "" };
            let output = output_of(&mut home.shell(&format!("{input}{line}")));
            let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            assert!(
                output.status.success(),
                "{}: `{line}` failed. Fix it, or mark it `sh no_run`.\n{said}",
                block.place
            );
        }
        count += 1;
    }
    count
}

#[test]
fn every_command_parses() {
    let mut count = 0;
    for block in blocks() {
        for arguments in block.commands().iter().filter_map(|line| arguments_of(line)) {
            parse(&arguments).unwrap_or_else(|error| panic!("{}: {error}", block.place));
            count += 1;
        }
    }
    assert!(count >= 30, "only {count} commands were found");
}

#[test]
fn the_commands_that_need_nothing_from_outside_succeed() {
    let blocks = blocks();
    let runnable = blocks.iter().filter(|block| block.kind != "sh no_run" && !block.commands().is_empty());
    let count: usize = thread::scope(|scope| {
        let runs: Vec<_> = runnable.map(|block| scope.spawn(|| run(block))).collect();
        runs.into_iter().map(|run| run.join().expect("a block failed, as said above")).sum()
    });
    println!("{count} commands ran");
    assert!(count >= 20, "only {count} commands ran");
}

/// A block as a whole config, if it is one, or is its `trunkline` section, or is an entry.
fn config_of(block: &Block) -> Option<String> {
    let text = &block.text;
    let start =
        text.lines().find(|line| !line.starts_with("//")).filter(|_| block.kind.starts_with("json"))?;
    if start.starts_with('{') {
        text.contains("\"mcpServers\"").then(|| text.clone())
    } else if start.starts_with("\"trunkline\"") {
        // The section names servers that the page does not show, so each of its words gets one.
        let words: BTreeSet<_> =
            text.split(|c: char| !c.is_ascii_lowercase()).filter(|word| word.len() > 1).collect();
        let servers: Map<_, _> =
            words.into_iter().map(|word| (word.into(), json!({ "command": "none" }))).collect();
        Some(format!("{{ \"mcpServers\": {},\n{text}\n}}", Value::from(servers)))
    } else {
        let is_entry = text.contains("\"command\"") || text.contains("\"url\"");
        is_entry.then(|| format!("{{ \"mcpServers\": {{\n{text}\n}} }}"))
    }
}

#[test]
fn every_config_passes_check() {
    let mut count = 0;
    for (config, block) in blocks().iter().filter_map(|block| Some((config_of(block)?, block))) {
        let home = Home::new();
        home.write("page.jsonc", &config);
        // A secret also stands in for a variable of its name.
        let variables = config.split("${").skip(1).filter_map(|rest| rest.split('}').next());
        for name in
            variables.map(|name| name.trim_start_matches("secret:")).filter(|name| !name.contains(':'))
        {
            stdout_of(&mut home.shell(&format!("echo value | trunkline secret set {name}")));
        }
        let output = output_of(&mut home.shell("trunkline check page.jsonc"));
        let said = String::from_utf8_lossy(&output.stderr);
        // No server has run, and no user has a key.
        let is_expected =
            |line: &str| line.contains("cannot be checked until") || line.contains("known so far");
        assert!(output.status.success() && said.lines().all(is_expected), "{}: {said}", block.place);
        count += 1;
    }
    assert!(count >= 5, "only {count} configs were found");
}
