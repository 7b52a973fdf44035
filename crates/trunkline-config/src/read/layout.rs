//! Where in a file the servers are, and which of several with one name counts.

use indexmap::IndexMap;

use super::Notes;
use super::dialect::Dialect;
use super::switches::Switches;
use crate::apps::{App, Source};
use crate::document::{Document, KeyPath, is_toml};
use crate::edit::Editor;
use crate::environment::Environment;
use crate::error::{Result, distance};
use crate::files::identity;
use crate::node::Node;
use crate::settings::Settings;

/// The key of our own settings.
pub(crate) const SECTION: &str = "trunkline";
/// Where applications keep their map of servers. The last is VS Code's `settings.json`.
const MAPS: [&[&str]; 5] =
    [&["mcpServers"], &["servers"], &["mcp_servers"], &["context_servers"], &["mcp", "servers"]];
const MAX_SERVERS: usize = 4096;

/// The parsed files of one target. A later file prevails.
pub(crate) struct Files<'a> {
    pub files: Vec<File>,
    pub environment: &'a Environment,
}

pub(crate) struct File {
    pub source: Source,
    pub document: Document,
    pub dialect: Dialect,
}

/// One server's entry, not yet understood.
pub(crate) struct Found<'a> {
    pub node: Node<'a>,
    pub file: &'a File,
    pub environment: &'a Environment,
    /// Whether a list elsewhere in the files turns it off.
    pub switched_off: bool,
    /// Its tools that rules elsewhere in the application's settings deny.
    pub denied: Vec<String>,
}

impl File {
    pub fn new(source: Source, document: Document) -> Self {
        Self { dialect: Dialect::of(&source, &document), source, document }
    }

    /// The maps of servers for all projects.
    pub fn maps(&self) -> Vec<Node<'_>> {
        MAPS.iter().filter_map(|keys| self.document.root().at(keys)).collect()
    }

    /// Where a new entry goes: in the map that is there, or else in the one that the application reads.
    pub fn map_path(&self) -> KeyPath {
        let usual = match self.source.app {
            Some(App::VsCode) => "servers",
            Some(App::Zed) => "context_servers",
            _ if is_toml(&self.source.path) => "mcp_servers",
            _ => "mcpServers",
        };
        let present = self.maps().into_iter().next().filter(|_| self.source.app.is_none());
        present.map_or_else(|| vec![usual.into()], |map| map.path)
    }

    /// What `~/.claude.json` says about the project in the working folder, or in the nearest one above it.
    pub fn project(&self, environment: &Environment) -> Option<Node<'_>> {
        let projects = self.document.root().get("projects").filter(|_| !is_toml(&self.source.path))?;
        let projects = projects.members().ok()?;
        let cwd = identity(&environment.cwd);
        let root = cwd.ancestors().find(|folder| folder.join(".git").exists());
        let named =
            |folder| projects.iter().find(|project| identity(project.key().as_ref()) == folder).cloned();
        named(cwd.as_path()).or_else(|| named(root?))
    }

    /// Refuses a key that was meant for us and would be ignored, with whatever restrictions it holds.
    fn refuse_stray_keys(&self) -> Result<()> {
        let own_keys = serde_json::to_value(Settings::default()).unwrap_or_default();
        let shared_with_apps = ["servers", "profiles"];
        for member in self.document.root().members()? {
            let key = member.key();
            if key != SECTION && distance(key, SECTION) <= 2 {
                return Err(member.error(format!("unknown key. Did you mean `{SECTION}`?")));
            }
            if !MAPS.contains(&&[key][..]) && distance(key, "mcpServers") <= 2 {
                return Err(member.error("unknown key. Did you mean `mcpServers`?"));
            }
            let ours_alone =
                self.source.app.is_none() && self.document.value.get("context_servers").is_none();
            if ours_alone && own_keys.get(key).is_some() && !shared_with_apps.contains(&key) {
                return Err(member.error(format!("this setting belongs inside `{SECTION}`. Move it there.")));
            }
        }
        let in_use = |path: &[String]| {
            path.len() == 1 && (path[0] == "mcp" || MAPS.iter().any(|keys| path == *keys))
                || path.len() == 2 && path[0] == "mcp"
        };
        let repeated = self.document.repeated.iter().find(|path| in_use(path));
        repeated.and_then(|path| self.document.root().at(path)).map_or(Ok(()), |node| node.refuse_repeats())
    }
}

impl<'a> Files<'a> {
    pub fn read(sources: &[Source], environment: &'a Environment) -> Result<Self> {
        let read = |source: &Source| Ok(File::new(source.clone(), Document::read(&source.path)?));
        Ok(Self { files: sources.iter().map(read).collect::<Result<_>>()?, environment })
    }

    /// The one file that `editor` holds.
    pub fn of(source: &Source, editor: &Editor, environment: &'a Environment) -> Result<Self> {
        Ok(Self { files: vec![File::new(source.clone(), editor.document()?)], environment })
    }

    /// For an edit: it waits for a save in progress, and a file that does not exist yet is empty.
    pub fn read_or_empty(sources: &[Source], environment: &'a Environment) -> Result<Self> {
        let read = |source: &Source| Ok(File::new(source.clone(), Editor::open(&source.path)?.document()?));
        Ok(Self { files: sources.iter().map(read).collect::<Result<_>>()?, environment })
    }

    /// The servers that count, in the order of the files.
    pub fn entries(&self, notes: &mut Notes) -> Result<Vec<Found<'_>>> {
        let mut entries = IndexMap::new();
        for found in self.all_entries(notes)? {
            let place = found.node.place();
            if let Some(hidden) = entries.insert(found.node.key().to_owned(), found) {
                notes.warnings.push(hidden.node.error(format!("replaced by the entry at {place}")).0);
            }
        }
        Ok(entries.into_values().collect())
    }

    /// Every entry, also one that a later entry of the same name hides.
    pub fn all_entries(&self, notes: &mut Notes) -> Result<Vec<Found<'_>>> {
        let mut maps = Vec::new();
        for file in &self.files {
            file.refuse_stray_keys()?;
            let root = file.document.root();
            if file.maps().is_empty()
                && !root.members()?.is_empty()
                && file.source.app.is_none()
                && root.any(&[SECTION, "projects"]).count() == 0
            {
                return Err(root.error("no servers are here. List them under `mcpServers`."));
            }
            maps.extend(file.maps().into_iter().map(|map| (file, map)));
        }
        // Claude Code's private entries for a project prevail over the project's shared `.mcp.json`.
        for file in &self.files {
            maps.extend(
                file.project(self.environment).and_then(|p| p.get("mcpServers")).map(|map| (file, map)),
            );
        }

        let switches = Switches::read(self, notes)?;
        let mut entries = Vec::new();
        for (file, map) in maps {
            for node in map.members()? {
                // People leave a note under such a key.
                if node.key().starts_with(['_', '/', '$']) && node.value.is_string() {
                    continue;
                }
                if entries.len() == MAX_SERVERS {
                    return Err(node.error(format!("a config holds at most {MAX_SERVERS} servers")));
                }
                let (switched_off, denied) =
                    (switches.turn_off(node.key()), switches.denied_tools(node.key()));
                entries.push(Found { node, file, environment: self.environment, switched_off, denied });
            }
        }
        Ok(entries)
    }
}
