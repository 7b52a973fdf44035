//! Running other programs in sight of the user.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Shows a command and runs it to success.
pub fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let args: Vec<_> = command.get_args().map(|arg| arg.to_string_lossy()).collect();
    eprintln!("$ {program} {}", args.join(" "));
    let status = command.status().with_context(|| format!("cannot start `{program}`"))?;
    ensure!(status.success(), "`{program}` ended with {status}");
    Ok(())
}
