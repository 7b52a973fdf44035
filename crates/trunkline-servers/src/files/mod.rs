//! The files of one folder.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use trunkline::prelude::*;
use trunkline::types::Resource;

struct Folder {
    dir: Dir,
    root: PathBuf,
}

impl Folder {
    fn inside<'a>(&self, path: &'a str) -> &'a Path {
        let path = Path::new(path);
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn names(&self, path: &str) -> Result<Vec<String>> {
        let entries = self.dir.read_dir(Path::new(".").join(self.inside(path)))?;
        let mut names: Vec<String> =
            entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        Ok(names)
    }
}

/// A server for the files under `dir`. With `write`, it can change them too.
pub fn server(dir: &Path, write: bool) -> Result<Server> {
    let unusable = |error| format!("cannot open the folder {}: {error}", dir.display());
    let root = dir.canonicalize().map_err(unusable)?;
    let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority()).map_err(unusable)?;
    let listed = file().list(|call| async move {
        let folder = call.get::<State<Folder>>()?;
        let files = folder.names(".")?.into_iter().filter(|name| folder.dir.is_file(name));
        let uri = |name: &str| format!("file://{}", folder.root.join(name).display());
        Ok(files.map(|name| Resource { uri: uri(&name), name, ..Resource::default() }).collect())
    });
    let server = Server::new("files").version(env!("CARGO_PKG_VERSION")).state(Folder { dir, root });
    let server = server.tool(read_file).tool(list_directory).resource(listed);
    Ok(if write { server.tool(write_file) } else { server })
}

/// A file in the folder.
#[resource("file:///{+path}")]
fn file(folder: State<Folder>, path: String) -> Option<String> {
    folder.dir.read_to_string(folder.inside(&format!("/{path}"))).ok()
}

/// Reads a text file. Use it when you know the file's path.
#[tool(read_only, closed_world)]
fn read_file(
    folder: State<Folder>,
    /// The file, relative to the served folder.
    path: String,
) -> Result<String> {
    Ok(folder.dir.read_to_string(folder.inside(&path)).map_err(|error| format!("{path}: {error}"))?)
}

/// Lists a folder. Use it to see what is there.
#[tool(read_only, closed_world)]
fn list_directory(
    folder: State<Folder>,
    /// The folder, relative to the served one. The default is the served folder.
    path: Option<String>,
) -> Result<String> {
    Ok(folder.names(path.as_deref().unwrap_or("."))?.join("\n"))
}

/// Creates a text file, or replaces all of it. Use it for a new file or a full rewrite.
#[tool(destructive, idempotent, closed_world)]
fn write_file(
    folder: State<Folder>,
    /// The file, relative to the served folder.
    path: String,
    /// All of the file's text.
    content: String,
) -> Result<String> {
    folder.dir.write(folder.inside(&path), &content).map_err(|error| format!("{path}: {error}"))?;
    Ok(format!("Wrote {} bytes to {path}.", content.len()))
}
