//! The lists outside an entry with which Gemini and Claude Code turn off servers and tools.

use super::{Files, Notes};
use crate::apps::App;
use crate::document::Document;
use crate::environment::Environment;
use crate::error::Result;
use crate::node::Node;

#[derive(Default)]
pub(super) struct Switches {
    /// A server must be on each of these lists.
    allowed: Vec<Vec<String>>,
    excluded: Vec<String>,
    /// Rules that deny a tool by a name that begins with its server's.
    denied: Vec<String>,
}

/// What Claude Code's rules call a server. Its tools follow after `__`.
pub(crate) fn claude_rule(server: &str) -> String {
    format!("mcp__{}", server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"))
}

impl Switches {
    pub fn read(files: &Files, notes: &mut Notes) -> Result<Self> {
        let mut switches = Self::default();
        for file in &files.files {
            switches.add(&file.document.root())?;
            file.project(files.environment).iter().try_for_each(|project| switches.add(project))?;
        }
        if let Some(file) = files.files.iter().find(|file| file.source.app == Some(App::ClaudeCode)) {
            let in_project =
                Environment { cwd: file.source.base.clone(), vars: files.environment.vars.clone() };
            for path in App::ClaudeCode.permission_files(&in_project) {
                switches.add(&Document::read(&path)?.root())?;
                notes.files.push(path);
            }
        }
        Ok(switches)
    }

    fn add(&mut self, settings: &Node) -> Result<()> {
        let lists = |paths: &[&str]| -> Result<Vec<_>> {
            let nodes = paths.iter().filter_map(|path| settings.at(&path.split('.').collect::<Vec<_>>()));
            nodes.map(|list| list.texts()).collect()
        };
        self.allowed.extend(lists(&["mcp.allowed", "allowMCPServers"])?);
        let excluded = ["mcp.excluded", "excludeMCPServers", "disabledMcpServers", "disabledMcpjsonServers"];
        self.excluded.extend(lists(&excluded)?.concat());
        self.denied.extend(lists(&["permissions.deny", "tools.exclude", "excludeTools"])?.concat());
        Ok(())
    }

    pub fn turn_off(&self, server: &str) -> bool {
        self.excluded.iter().any(|excluded| excluded.eq_ignore_ascii_case(server))
            || self.allowed.iter().any(|list| !list.iter().any(|allowed| allowed == server))
            || self.denied.contains(&claude_rule(server))
    }

    pub fn denied_tools(&self, server: &str) -> Vec<String> {
        let prefixes = [claude_rule(server) + "__", format!("{server}__"), format!("mcp_{server}_")];
        let tool =
            |rule: &String| prefixes.iter().find_map(|prefix| rule.strip_prefix(prefix)).map(String::from);
        self.denied.iter().filter_map(tool).collect()
    }
}
