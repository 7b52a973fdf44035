//! Scopes that single tools need.

use trunkline_core::{BoxFuture, Context, Layer, Next, TargetKind};
use trunkline_proto::{Reply, Request};
use wildmatch::WildMatchPattern;

use super::ResourceServer;

struct ToolScopes {
    server: ResourceServer,
    rules: Vec<(WildMatchPattern<'*', '\0'>, Vec<String>)>,
}

impl ResourceServer {
    /// A layer under which a tool needs the scopes of every pattern that matches one of its names.
    /// `*` matches any text.
    ///
    /// The tools stay listed, because the refusal is how a client learns to ask for more.
    /// A user who did not come by OAuth has no scopes to lack.
    pub fn tool_scopes(&self, rules: impl IntoIterator<Item = (String, Vec<String>)>) -> impl Layer {
        let rules = rules
            .into_iter()
            .map(|(pattern, scopes)| (WildMatchPattern::new_case_insensitive(&pattern), scopes));
        ToolScopes { server: self.clone(), rules: rules.collect() }
    }
}

impl Layer for ToolScopes {
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        let target = next.target;
        if let (TargetKind::Tool, Some(held)) = (target.kind, &cx.user.scopes) {
            let rules =
                self.rules.iter().filter(|(pattern, _)| target.names().any(|name| pattern.matches(name)));
            if let Err(refusal) = self.server.require(held, rules.flat_map(|(_, scopes)| scopes)) {
                return Box::pin(std::future::ready(Err(refusal.about(&target.name))));
            }
        }
        next.call(request, cx)
    }
}
