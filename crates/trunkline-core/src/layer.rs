use std::sync::Arc;

use trunkline_proto::types::ToolAnnotations;
use trunkline_proto::{Json, Reply, Request};

use crate::{BoxFuture, Context, Service, User};

/// What kind of thing a call is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TargetKind {
    /// `tools/call`
    #[default]
    Tool,
    /// `prompts/get`
    Prompt,
    /// `resources/read`
    Resource,
    /// A method of an extension that we do not know.
    Extension,
}

/// The real tool, prompt or resource behind a request, whatever name the caller used.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// What kind of thing it is.
    pub kind: TargetKind,
    /// The server that has it.
    pub server: String,
    /// If that server is one of a group: the group's name, and the other replicas'.
    pub server_aliases: Vec<String>,
    /// The name, URI or method that callers are offered.
    pub name: String,
    /// Every other name that it goes by: its aliases, and `server__original`.
    pub aliases: Vec<String>,
    /// A tool's hints. They are empty if its server is not trusted.
    pub annotations: ToolAnnotations,
    /// The definition as listed, if it was.
    pub definition: Option<Json>,
}

impl Target {
    /// Every name that it goes by.
    pub fn names(&self) -> impl Iterator<Item = &String> + Clone {
        std::iter::once(&self.name).chain(&self.aliases)
    }

    /// Every name that its server goes by.
    pub fn servers(&self) -> impl Iterator<Item = &String> + Clone {
        std::iter::once(&self.server).chain(&self.server_aliases)
    }

    /// Whether it is a prompt, a resource or a tool that is marked read-only.
    pub fn only_reads(&self) -> bool {
        matches!(self.kind, TargetKind::Prompt | TargetKind::Resource) || self.annotations.is_read_only()
    }
}

/// A step that each call of a tool, prompt or resource passes, in a server or in the gateway.
///
/// A layer that returns `input_required` gets the retry, with its own `requestState`.
pub trait Layer: Send + Sync + 'static {
    /// Refuses the call, or passes it on with [`Next::call`].
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply>;

    /// Whether `user` could ever call `target`. If not, it is not listed, searched or completed.
    fn offers(&self, _user: &User, _target: &Target) -> bool {
        true
    }

    /// Whether it works on the server's own machine, as on its files. A gateway runs such a layer after all
    /// the others, on the node that has the server.
    fn runs_beside_server(&self) -> bool {
        false
    }
}

/// The layers that a call has still to pass, and the callee after them.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    /// What is being called.
    pub target: &'a Target,
    layers: &'a [Arc<dyn Layer>],
    callee: &'a dyn Service,
}

crate::opaque_debug!(Next<'a>);

impl<'a> Next<'a> {
    /// The way through `layers`, first to last, to `callee`.
    pub fn new(target: &'a Target, layers: &'a [Arc<dyn Layer>], callee: &'a dyn Service) -> Self {
        Self { target, layers, callee }
    }

    /// Passes the call on.
    pub fn call(self, request: Request, cx: Context) -> BoxFuture<'a, Reply> {
        match self.layers.split_first() {
            Some((layer, layers)) => layer.call(request, cx, Self { layers, ..self }),
            None => self.callee.call(request, cx),
        }
    }
}
