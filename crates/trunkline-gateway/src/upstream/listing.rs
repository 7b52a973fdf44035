//! What a server offers, and the copy of that which is kept between runs.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trunkline_config::{Launch, ServerEntry};
use trunkline_core::Binding;
use trunkline_proto::{Capabilities, Json, Method, Object};

const CACHE_VERSION: u32 = 2;

/// One of a server's four lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];
    /// One for each change notice.
    pub const ANNOUNCED: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    pub fn method(self) -> Method {
        [Method::ListTools, Method::ListPrompts, Method::ListResources, Method::ListTemplates][self as usize]
            .clone()
    }

    pub fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    pub fn change_notice(self) -> Method {
        match self {
            Self::Tools => Method::ToolsChanged,
            Self::Prompts => Method::PromptsChanged,
            Self::Resources | Self::Templates => Method::ResourcesChanged,
        }
    }
}

/// What one server offers, under its own names and as it sent it, but for secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// The revision that it was spoken to in.
    pub revision: String,
    /// Its name, capabilities and instructions, as a result of `server/discover`.
    pub discovery: Object,
    /// Its tools.
    pub tools: Vec<Json>,
    /// Its prompts.
    pub prompts: Vec<Json>,
    /// Its resources.
    pub resources: Vec<Json>,
    /// Its resource templates.
    pub templates: Vec<Json>,
}

#[derive(Serialize, Deserialize)]
struct CacheFile<L> {
    version: u32,
    listing: L,
}

impl Listing {
    /// What the server says that it can do.
    pub fn capabilities(&self) -> Capabilities {
        self.discovery.get_object("capabilities").into()
    }

    /// What it tells a model about itself. It may be empty.
    pub fn instructions(&self) -> String {
        self.discovery.get_str("instructions").unwrap_or_default().trim().into()
    }

    pub(crate) fn items(&self, kind: Kind) -> &Vec<Json> {
        [&self.tools, &self.prompts, &self.resources, &self.templates][kind as usize]
    }

    pub(crate) fn items_mut(&mut self, kind: Kind) -> &mut Vec<Json> {
        match kind {
            Kind::Tools => &mut self.tools,
            Kind::Prompts => &mut self.prompts,
            Kind::Resources => &mut self.resources,
            Kind::Templates => &mut self.templates,
        }
    }

    /// A cache that is missing, damaged or of another version only costs a slower start.
    pub(crate) fn from_cache(path: &Path) -> Option<Self> {
        let file: CacheFile<Self> = Json::parse(&std::fs::read_to_string(path).ok()?).ok()?.decode().ok()?;
        (file.version == CACHE_VERSION).then_some(file.listing)
    }

    pub(crate) fn write_cache(&self, path: &Path) -> std::io::Result<()> {
        path.parent().map(trunkline_config::create_private_dir).transpose()?;
        trunkline_config::write_private(
            path,
            Json::of(&CacheFile { version: CACHE_VERSION, listing: self }).as_bytes(),
        )
    }
}

/// The cache belongs to the way that a server is started, so any change to that starts afresh.
pub(crate) fn cache_path(home: &Path, entry: &ServerEntry) -> Option<PathBuf> {
    let identity = match entry.launch.as_ref().ok()? {
        Launch::Command { program, args, env, cwd } => Json::of(&(program, args, env, cwd.to_string_lossy())),
        Launch::Url { url, headers, .. } => Json::of(&(url, headers)),
    };
    Some(home.join("catalogues").join(Binding::new(&[&entry.name, identity.text()]).to_text() + ".json"))
}
