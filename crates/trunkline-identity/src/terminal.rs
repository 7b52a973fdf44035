//! Signing in at a terminal.

use std::io::{self, IsTerminal};

/// Prints `url` and, with `open`, starts a browser for a person at a terminal, or the one that `BROWSER` names.
/// Gives the address that the person pastes, or `None` when the input ends.
pub async fn show_url(url: String, open: bool) -> Option<String> {
    eprintln!(
        "Sign in at:\n\n  {url}\n\nIf your browser is on another machine, paste the address that it ends at."
    );
    // If no browser starts, the printed URL is the way.
    let _ = match std::env::var("BROWSER").ok().filter(|program| !program.is_empty()) {
        Some(program) if open => open::with_detached(&url, program),
        None if open && io::stderr().is_terminal() => open::that_detached(&url),
        _ => Ok(()),
    };
    let pasted = || io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty());
    tokio::task::spawn_blocking(pasted).await.ok()?
}

/// Reads a user's value unseen from the terminal, or as the next line of piped input.
pub fn ask_value(name: &str) -> Option<String> {
    match io::stdin().is_terminal() {
        true => rpassword::prompt_password(format!("Your {name}: ")).ok(),
        false => io::stdin().lines().next()?.ok(),
    }
}
