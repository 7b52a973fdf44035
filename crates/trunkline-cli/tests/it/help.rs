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

#[test]
fn the_version_is_the_packages() {
    let version = stdout_of(Command::new(TRUNKLINE).arg("--version"));
    assert_eq!(version.trim(), concat!("trunkline ", env!("CARGO_PKG_VERSION")));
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
