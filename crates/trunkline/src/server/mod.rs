mod arguments;
mod call;
mod definitions;
mod dispatch;
mod extractors;
mod input;
mod outputs;
mod registry;
mod schema;
mod serving;
mod tasks;
mod validator;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

pub use call::{Call, FromCall};
pub use definitions::{Definition, IntoDefinition, PromptDef, ResourceDef, ToolDef};
pub use extractors::{Cancel, Log, Progress, State};
pub use input::{Input, Interrupt};
pub use outputs::{Json, PromptOutput, ResourceOutput, ToolOutput};
pub use tasks::{MemoryTasks, TaskStore};
use trunkline_core::{Layer, Limits, Sealer, Service};
use trunkline_proto::types::Implementation;
use trunkline_proto::{Json as RawJson, Method, Object, Request, Revision, keys};

use self::registry::Registry;

/// An MCP server: its tools, resources and prompts. A clone is a handle to the same server.
///
/// What is built onto a clone is that clone's alone, so the original never serves a tool without the clone's layers.
///
/// ```no_run
/// # use trunkline::prelude::*;
/// # #[tool] async fn echo(message: String) -> String { message }
/// # async fn run() -> Result<()> {
/// Server::new("echo").instructions("Use echo to test the connection.").tool(echo).serve_stdio().await
/// # }
/// ```
#[derive(Clone)]
pub struct Server(Arc<Parts>);

trunkline_core::opaque_debug!(Server);

#[derive(Clone)]
struct Parts {
    info: Implementation,
    /// `_meta` with the server's name, ready for each result.
    signature: RawJson,
    instructions: Option<String>,
    declared: Object,
    states: HashMap<TypeId, Arc<dyn Any + Send + Sync>>,
    layers: Vec<Arc<dyn Layer>>,
    fallback: Option<Arc<dyn Service>>,
    limits: Limits,
    revisions: Vec<Revision>,
    sealer: Sealer,
    task_store: Arc<dyn TaskStore>,
    registry: Arc<Registry>,
}

impl Server {
    /// A server with nothing to offer yet.
    pub fn new(name: impl Into<String>) -> Self {
        let parts = Parts {
            info: Implementation::default(),
            signature: RawJson::EMPTY_OBJECT,
            instructions: None,
            declared: Object::new(),
            states: HashMap::new(),
            layers: Vec::new(),
            fallback: None,
            limits: Limits::default(),
            revisions: Revision::ALL.into(),
            sealer: Sealer::default(),
            task_store: Arc::new(MemoryTasks::default()),
            registry: Arc::default(),
        };
        Self(Arc::new(parts)).info(Implementation::new(name, "0.0.0"))
    }

    fn with(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// As [`Self::with`], for a change that other handles must not get.
    fn with_own(self, change: impl FnOnce(&mut Parts)) -> Self {
        self.with(|parts| parts.registry.make_own()).with(change)
    }

    /// Sets all that the server says of itself.
    #[must_use]
    pub fn info(self, info: Implementation) -> Self {
        let signature = Object::new().with(keys::SERVER_INFO, RawJson::of(&info)).to_json();
        self.with(|parts| (parts.info, parts.signature) = (info, signature))
    }

    /// Sets the server's version.
    #[must_use]
    pub fn version(self, version: impl Into<String>) -> Self {
        let info = Implementation { version: version.into(), ..self.0.info.clone() };
        self.info(info)
    }

    /// Tells a model how to use the server.
    #[must_use]
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        self.with(|parts| parts.instructions = Some(instructions.into()))
    }

    /// Adds a tool.
    ///
    /// # Panics
    /// If the server has one of that name.
    #[must_use]
    pub fn tool(self, tool: impl IntoDefinition<ToolDef>) -> Self {
        self.with_own(|parts| parts.registry.tools.add_new(tool.into_definition(), &parts.info.name))
    }

    /// Adds a resource or a template.
    ///
    /// # Panics
    /// If the server has one with that URI.
    #[must_use]
    pub fn resource(self, resource: impl IntoDefinition<ResourceDef>) -> Self {
        self.with_own(|parts| parts.registry.resources.add_new(resource.into_definition(), &parts.info.name))
    }

    /// Adds a prompt.
    ///
    /// # Panics
    /// If the server has one of that name.
    #[must_use]
    pub fn prompt(self, prompt: impl IntoDefinition<PromptDef>) -> Self {
        self.with_own(|parts| parts.registry.prompts.add_new(prompt.into_definition(), &parts.info.name))
    }

    /// Gives handlers a value, which they take as [`State<T>`].
    #[must_use]
    pub fn state<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.with(|parts| _ = parts.states.insert(TypeId::of::<T>(), Arc::new(value)))
    }

    /// Adds a step that each call passes. The first added is the outermost.
    #[must_use]
    pub fn layer(self, layer: impl Layer) -> Self {
        self.layers([Arc::new(layer) as Arc<dyn Layer>])
    }

    /// Adds several steps, in order.
    #[must_use]
    pub fn layers(self, layers: impl IntoIterator<Item = Arc<dyn Layer>>) -> Self {
        self.with_own(|parts| parts.layers.extend(layers))
    }

    /// Declares a capability that does not follow from what is registered: `tools` on a server that
    /// gets its first tool while running, say, or `extensions`.
    #[must_use]
    pub fn capability(self, name: &str, settings: serde_json::Value) -> Self {
        self.with(|parts| parts.declared.set(name.to_owned(), settings))
    }

    /// Answers the methods that the protocol itself does not have.
    #[must_use]
    pub fn fallback(self, service: impl Service) -> Self {
        self.with(|parts| parts.fallback = Some(Arc::new(service)))
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        self.with(|parts| parts.limits = limits)
    }

    /// Offers only these revisions.
    #[must_use]
    pub fn revisions(self, revisions: &[Revision]) -> Self {
        self.with(|parts| {
            parts.revisions = Revision::ALL.into_iter().filter(|known| revisions.contains(known)).collect()
        })
    }

    /// Seals state with a secret that several processes share. By default each has its own.
    #[must_use]
    pub fn sealer(self, sealer: Sealer) -> Self {
        self.with(|parts| parts.sealer = sealer)
    }

    /// Keeps tasks somewhere other than in memory.
    #[must_use]
    pub fn task_store(self, store: impl TaskStore) -> Self {
        self.with(|parts| parts.task_store = Arc::new(store))
    }

    /// Adds or replaces a tool while running, and tells the clients.
    pub fn add_tool(&self, tool: impl IntoDefinition<ToolDef>) {
        self.0.registry.tools.add(tool.into_definition(), &self.0.info.name);
        self.announce(Method::ToolsChanged);
    }

    /// Adds or replaces a resource while running, and tells the clients.
    pub fn add_resource(&self, resource: impl IntoDefinition<ResourceDef>) {
        self.0.registry.resources.add(resource.into_definition(), &self.0.info.name);
        self.resources_changed();
    }

    /// Adds or replaces a prompt while running, and tells the clients.
    pub fn add_prompt(&self, prompt: impl IntoDefinition<PromptDef>) {
        self.0.registry.prompts.add(prompt.into_definition(), &self.0.info.name);
        self.announce(Method::PromptsChanged);
    }

    /// Removes a tool, and tells the clients. It says whether there was one.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.0.registry.tools.remove(name) && self.announce(Method::ToolsChanged)
    }

    /// Removes a resource or a template, and tells the clients. It says whether there was one.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.0.registry.resources.remove(uri) && self.announce(Method::ResourcesChanged)
    }

    /// Removes a prompt, and tells the clients. It says whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.0.registry.prompts.remove(name) && self.announce(Method::PromptsChanged)
    }

    /// Tells the clients that the list of resources has changed.
    pub fn resources_changed(&self) {
        self.announce(Method::ResourcesChanged);
    }

    /// Tells those who have subscribed to a resource that it has changed.
    pub fn resource_updated(&self, uri: &str) {
        self.0.registry.hub.publish(&Request::new(Method::ResourceUpdated, Object::new().with("uri", uri)));
    }

    fn announce(&self, change: Method) -> bool {
        self.0.registry.hub.publish(&Request::bare(change));
        true
    }
}
