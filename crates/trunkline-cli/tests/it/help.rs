//! What the program says of itself: its version, help, completions and man pages.

use std::process::{Command, Stdio};

use clap::error::ErrorKind;
use trunkline_testkit::{repository, stdout_of};

pub const TRUNKLINE: &str = env!("CARGO_BIN_EXE_trunkline");

/// The words from `trunkline` to the shell's next operator, if a line runs the program.
pub fn arguments_of(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is open in `{line}`"));
    let is_operator = |word: &String| ["|", "<", ">", ">>", "2>", "&", "&&"].contains(&&**word);
    let mut commands = words
        .split(is_operator)
        .map(|words| words.iter().skip_while(|word| word.contains('=')).cloned().collect::<Vec<_>>());
    commands.find(|words| words.first().is_some_and(|program| program == "trunkline"))
}

/// Parses a command line, and gives its subcommands' names.
pub fn parse(arguments: &[String]) -> Result<Vec<String>, clap::Error> {
    let matches = match trunkline_cli::command().try_get_matches_from(arguments) {
        Err(shown) if matches!(shown.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) => {
            return Ok(Vec::new());
        }
        matches => matches?,
    };
    let levels = std::iter::successors(matches.subcommand(), |(_, matches)| matches.subcommand());
    Ok(levels.map(|(name, _)| name.into()).collect())
}

/// The program and each command below it, after the names that lead to it.
fn commands() -> Vec<(Vec<String>, clap::Command)> {
    let (mut found, mut next) = (vec![(Vec::new(), trunkline_cli::command())], 0);
    while let Some((path, command)) = found.get(next).cloned() {
        let shown = command.get_subcommands().filter(|below| !below.is_hide_set());
        found.extend(shown.map(|below| ([&path[..], &[below.get_name().into()]].concat(), below.clone())));
        next += 1;
    }
    found
}

#[test]
fn each_command_has_an_example_of_itself_that_parses() {
    trunkline_cli::command().debug_assert();
    let mut lacking = Vec::new();
    for (path, mut command) in commands() {
        let help = command.render_help().to_string();
        let after = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = after.lines().filter_map(|line| line.strip_prefix("Example: ")).collect();
        if examples.is_empty() || !help.contains("Example: ") {
            lacking.push(path.join(" "));
        }
        for example in examples {
            let named =
                parse(&arguments_of(example).unwrap()).unwrap_or_else(|error| panic!("{example}: {error}"));
            assert!(named.starts_with(&path), "`{example}` is no example of {path:?}");
        }
    }
    assert!(lacking.is_empty(), "these have no example: {lacking:?}");
}

#[test]
fn the_version_is_the_packages() {
    let version = stdout_of(Command::new(TRUNKLINE).arg("--version"));
    assert_eq!(version.trim(), concat!("trunkline ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn each_command_has_a_man_page_with_its_example() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("man/man1");
    stdout_of(Command::new(TRUNKLINE).arg("man").arg(&folder));
    for (path, _) in commands() {
        let name = path.iter().fold("trunkline".to_owned(), |name, word| format!("{name}-{word}"));
        let page = std::fs::read_to_string(folder.join(format!("{name}.1"))).expect(&name);
        assert!(page.contains(&format!(".TH {name} 1")) && page.contains("Example: "), "{page}");
    }
    assert!(stdout_of(Command::new(TRUNKLINE).arg("man")).contains(".TH trunkline 1"));
}

#[test]
#[cfg(unix)]
fn bash_completes_commands_and_options() {
    let script = r#"eval "$("$0" completions bash)"; COMP_WORDS=(trunkline "$@"); COMP_CWORD=$#
        _trunkline trunkline "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [(&["insp"][..], "inspect"), (&["serve", "--liste"], "--listen")] {
        assert_eq!(
            stdout_of(Command::new("bash").args(["-c", script, TRUNKLINE]).args(typed)).trim(),
            offered
        );
    }
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    let home = tempfile::tempdir().unwrap();
    for line in [
        "--help",
        "--version",
        "man",
        "completions zsh",
        "schema",
        "check mcp.json",
        "list mcp.json",
        "list mcp.json --json",
        "call mcp.json notes__read_file path=hello.md",
        "lint mcp.json --sarif",
        "keys add ada",
        "keys list",
        "audit verify",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(TRUNKLINE);
        command.args(line.split(' ')).current_dir(repository().join("examples"));
        let output =
            command.env("TRUNKLINE_HOME", home.path()).stdin(Stdio::null()).stdout(writer).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
