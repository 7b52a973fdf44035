//! The files of one folder.
//!
//! Every file is opened through a handle to that folder, so no `..`, link or race leads out of it.

mod change;
mod edit;
mod folder;
mod read;
mod resources;
mod roots;
mod search;
mod walk;
mod watch;

use std::path::Path;

use trunkline::{Result, Server};

use self::folder::Folder;

/// A server for the files under `dir`. With `write`, it can change them too.
pub fn server(dir: &Path, write: bool) -> Result<Server> {
    let folder = Folder::open(dir)?;
    let instructions = format!(
        "The files under {}. Paths are relative to that folder. Find files with find_files, and text with \
         search_text, before you read them.",
        folder.root.display()
    );
    let server = Server::new("files")
        .version(env!("CARGO_PKG_VERSION"))
        .instructions(instructions)
        .state(folder)
        .state(roots::KnownRoots::default())
        .state(watch::Watches::default())
        .resource(resources::files())
        .tool(read::read_file)
        .tool(read::list_directory)
        .tool(search::find_files)
        .tool(search::search_text);
    if !write {
        return Ok(server);
    }
    Ok(server
        .state(change::Turn::default())
        .tool(change::write_file)
        .tool(edit::edit_file)
        .tool(change::move_path)
        .tool(change::delete_path))
}

/// Runs file work where it does not hold up other calls.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
