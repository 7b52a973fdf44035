//! A tool that asks before it deletes. The same handler serves old and new clients.

use std::sync::Mutex;

use trunkline::prelude::*;

struct Notes(Mutex<Vec<String>>);

/// Deletes every note, after asking. Use it only when the user wants to start afresh.
#[tool(destructive, idempotent, closed_world)]
async fn delete_notes(notes: State<Notes>, mut input: Input) -> Result<String> {
    let mut notes = notes.0.0.lock().map_err(|_| "the notes are in a broken state")?;
    // This much runs again in each round. If the count has changed meanwhile, the person is asked anew.
    if !input.confirm("sure", format!("Delete {} notes?", notes.len()))? {
        return Ok("Nothing deleted.".into());
    }
    Ok(format!("Deleted {} notes.", notes.drain(..).count()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let notes = Notes(Mutex::new(vec!["Buy tea".into(), "Call the plumber".into()]));
    Server::new("notes").state(notes).tool(delete_notes).serve().await
}
