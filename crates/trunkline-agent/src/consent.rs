//! Asks the person before the model changes anything, and before a server uses the model.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::Mutex;
use trunkline::types::Sampling;
use trunkline::{BoxFuture, Context, Layer, Next, RawJson, Reply, Request, RpcError, Target, TargetKind};
use trunkline_config::Config;
use trunkline_guard::{Rules, matches};

use crate::{Decision, Error, Frontend, Options, Wish};

/// What "always" was said to.
#[derive(PartialEq, Eq, Hash)]
enum Grant {
    Tool { server: String, name: String },
    Sampling,
}

/// A layer of the gateway, so that it sees the real tool behind `call_tool` and behind an alias, and no
/// read-only mark of a server that is not trusted.
pub(crate) struct Consent {
    pub frontend: Arc<dyn Frontend>,
    rules: Rules,
    allowed: Vec<String>,
    /// Held while the person is asked, so that their "always" covers the calls that wait.
    granted: Mutex<HashSet<Grant>>,
}

impl Consent {
    pub fn new(frontend: Arc<dyn Frontend>, config: &Config, options: &Options) -> Result<Self, Error> {
        let granted = options.allow_sampling.then_some(Grant::Sampling).into_iter().collect();
        let rules = Rules::new(config).map_err(|error| Error::Usage(error.to_string()))?;
        Ok(Self { frontend, rules, allowed: options.allow.clone(), granted: Mutex::new(granted) })
    }

    pub async fn to_sample(&self, question: &Sampling) -> bool {
        matches!(self.ask(Grant::Sampling, Wish::Sample(question)).await, Decision::Once | Decision::Always)
    }

    async fn ask(&self, grant: Grant, wish: Wish<'_>) -> Decision {
        let mut granted = self.granted.lock().await;
        let decision =
            if granted.contains(&grant) { Decision::Always } else { self.frontend.confirm(wish).await };
        if decision == Decision::Always {
            granted.insert(grant);
        }
        decision
    }

    fn is_needed(&self, request: &Request, cx: &Context, target: &Target) -> bool {
        // Only we add these, and only to a call that has passed here and asked a question.
        let is_later_round = request.params.has("inputResponses") || request.params.has("requestState");
        let mut names = std::iter::once(&target.name).chain(&target.aliases);
        target.kind == TargetKind::Tool
            && !target.annotations.is_read_only()
            && !is_later_round
            && !names.any(|name| self.allowed.iter().any(|pattern| matches(pattern, name)))
            // The rules have run already, so one that matches has allowed the call or had it approved.
            && self.rules.decide(&cx.user, target, request).rule.is_none()
    }
}

impl Layer for Consent {
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        if !self.is_needed(&request, &cx, next.target) {
            return next.call(request, cx);
        }
        Box::pin(async move {
            let Target { server, name, .. } = next.target;
            let arguments = request.params.get("arguments").cloned().unwrap_or(RawJson::EMPTY_OBJECT);
            let grant = Grant::Tool { server: server.clone(), name: name.clone() };
            let asking = self.ask(grant, Wish::Call { tool: name, arguments: &arguments });
            let refusal = match cx.cancel.run_until_cancelled(asking).await.ok_or_else(RpcError::cancelled)? {
                Decision::Once | Decision::Always => return next.call(request, cx).await,
                Decision::No => format!("the user declined this call of `{name}`"),
                Decision::Unattended => format!(
                    "this call was declined: `{name}` may change things, and nobody is there to confirm it. \
                     The user can permit it with `--allow {name}`"
                ),
            };
            // No server's error has a status, so this tells the audit log that the call was never sent.
            Err(RpcError::denied(refusal).with_status(403))
        })
    }
}
