//! `completions` and `man`, which are both made from the definitions of the commands.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a script that has a shell complete our commands
    #[command(
        after_help = "Example: trunkline completions bash > ~/.local/share/bash-completion/completions/trunkline"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command into a folder
    #[command(after_help = "Example: trunkline man ~/.local/share/man/man1")]
    Man {
        /// The folder. It is made if it is missing
        dir: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let mut program = crate::command();
        // Not straight to stdout: the generator of completions panics if its reader has gone.
        let mut text = Vec::new();
        match self {
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut program, "trunkline", &mut text)
            }
            Self::Man { dir: None } => {
                clap_mangen::Man::new(program.disable_help_subcommand(true)).render(&mut text)?;
            }
            Self::Man { dir: Some(dir) } => std::fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(program, &dir))
                .with_context(|| format!("cannot write man pages in {}", dir.display()))?,
        }
        Ok(io::stdout().write_all(&text)?)
    }
}
