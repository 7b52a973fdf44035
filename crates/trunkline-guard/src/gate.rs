//! The layer that every call passes: block, rules, secrets, limits and approval, and then the audit log.
//!
//! They are one layer because the start record names the rule and the approver, and must be committed
//! after those are known and before the call goes on.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use trunkline_config::settings::{Action, RateSettings, Settings};
use trunkline_core::{BoxFuture, Context, Layer, Next, Target, TargetKind, User};
use trunkline_proto::{Object, Reply, Request, RpcError, code};
use trunkline_store::now_ms;

use crate::Shared;
use crate::approval::{Answer, Approval, Ask};
use crate::audit::{End, HiddenKeys, Outcome, Recorded, Start, TaskRecord};
use crate::rules::{Rules, Verdict, arguments_of};
use crate::throttle::{self, Limit, Scope, Slot};

/// What the audit log gives as the rule when a block has decided.
const BLOCK: &str = "block";
/// And when the arguments held a secret or a marker.
const SECRETS: &str = "secrets";

pub struct Gate {
    pub shared: Arc<Shared>,
    pub rules: Rules,
    pub settings: Settings,
    /// By server: the limit on each user, and on all together.
    pub server_rates: HashMap<String, [RateSettings; 2]>,
    pub hidden_keys: HiddenKeys,
    pub is_audited: bool,
    pub has_undo: bool,
}

/// What has been decided about a call so far.
#[derive(Default)]
struct Passage<'a> {
    rule: Option<&'a str>,
    approval: Option<Approval>,
    slot: Option<Slot<'a>>,
}

impl Gate {
    fn limits(&self, user: &User, target: &Target) -> Vec<Limit<'_>> {
        let [each, all] =
            self.server_rates.get(&target.server).map_or([None; 2], |rates| rates.each_ref().map(Some));
        let scoped = [(Some(&self.settings.per_user), true, false), (each, true, true), (all, false, true)];
        let limit = |(settings, by_user, by_server): (Option<_>, bool, bool)| {
            let settings = settings.filter(|settings: &&RateSettings| throttle::is_set(settings))?;
            Some((
                Scope {
                    user: by_user.then(|| user.name.clone()),
                    server: by_server.then(|| target.server.clone()),
                },
                settings,
            ))
        };
        scoped.into_iter().filter_map(limit).collect()
    }

    /// Lets the call in, refuses it, or gives the result that asks the caller first.
    async fn admit<'a>(
        &'a self,
        request: &mut Request,
        cx: &Context,
        target: &Target,
        limits: &'a [Limit<'a>],
        passage: &mut Passage<'a>,
    ) -> Result<Option<Object>, RpcError> {
        let Shared { approvals, blocks, throttle, secrets, .. } = &*self.shared;
        blocks.be_current().await?;
        blocks.check(&cx.user, target).inspect_err(|_| passage.rule = Some(BLOCK))?;
        let verdict = self.rules.decide(&cx.user, target, request);
        passage.rule = verdict.rule.map(|rule| rule.label.as_str());
        if verdict.action == Action::Deny {
            return Err(denial(&verdict, target));
        }
        secrets.check_request(&cx.user, target, request).inspect_err(|_| passage.rule = Some(SECRETS))?;
        if !limits.is_empty() {
            throttle.spend(limits).await?;
        }
        if let Some(rule) = verdict.rule.filter(|_| verdict.action == Action::Ask) {
            let ask = Ask { rule, target, cx, settings: &self.settings.approval };
            let answer = Box::pin(approvals.obtain(ask, request)).await;
            blocks.be_current().await?;
            blocks.check(&cx.user, target).inspect_err(|_| passage.rule = Some(BLOCK))?;
            match answer? {
                Answer::Asked(result) => return Ok(Some(result)),
                Answer::Approved(approval) => passage.approval = Some(approval),
            }
        }
        if !limits.is_empty() {
            let entered = throttle.enter(limits).await;
            if entered.as_ref().is_err_and(|refusal| refusal.code == code::BUSY) {
                throttle.refund(limits).await;
            }
            passage.slot = entered?;
        }
        Ok(None)
    }

    async fn pass(&self, mut request: Request, mut cx: Context, next: Next<'_>) -> Reply {
        let (target, began, time) = (next.target, Instant::now(), now_ms());
        let limits = self.limits(&cx.user, target);
        let mut passage = Passage::default();
        let early = self.admit(&mut request, &cx, target, &limits, &mut passage).await.transpose();

        let (audit, masker) = (&self.shared.audit, self.shared.secrets.masker(&cx.user.name));
        let recording = self.is_audited.then(|| {
            let start = Start {
                time,
                user: &cx.user,
                client: cx.client_info.as_ref(),
                kind: kind_name(target.kind),
                server: &target.server,
                name: &target.name,
                rule: passage.rule,
                approved_by: passage.approval.as_ref().map(|approval| approval.by.as_str()),
                arguments: &arguments_of(&request, target),
                max_argument_bytes: self.settings.audit.max_argument_bytes,
                masker: &masker,
                hidden_keys: &self.hidden_keys,
            };
            let end = early.as_ref().map(|reply| End::of(reply, refusal_outcome(reply), began, &masker));
            audit.start(&start, end.as_ref())
        });
        // A call that has waited for the store in vain does not wait again for its record.
        let is_store_away = early.as_ref().is_some_and(|reply| reply.as_ref().is_err_and(is_unavailable));
        let recorded = match recording.filter(|_| !is_store_away) {
            Some(recording) => Some(recording.await),
            None => None,
        };
        if let Some(reply) = early {
            return reply;
        }
        let (recorded, unrecorded) = match recorded.transpose() {
            Ok(recorded) => (recorded, None),
            Err(refusal) => (None, Some(refusal)),
        };

        let task = recorded.filter(|_| cx.capabilities.has_tasks());
        let task = task.map(|call| Arc::new(TaskRecord::new(audit.clone(), masker.clone(), call, began)));
        task.iter().for_each(|task| cx.extensions.insert(task.clone()));
        let mut reply = match recorded.as_ref().filter(|_| self.has_undo).map(Recorded::id) {
            _ if let Some(refusal) = unrecorded => Err(refusal),
            _ if cx.cancel.is_cancelled() => Err(RpcError::cancelled()),
            Some(id) => {
                Box::pin(trunkline_undo::with_call_id(id, async { next.call(request, cx).await })).await
            }
            None => next.call(request, cx).await,
        };
        match (task, recorded) {
            (Some(task), _) => task.end(&reply),
            (None, Some(call)) => audit.end(call, &End::of(&reply, Outcome::of(&reply), began, &masker)),
            (None, None) => {}
        }
        if let Some(slot) = passage.slot {
            slot.leave().await;
        }
        if let (Some(approval), Ok(result)) = (passage.approval, &mut reply) {
            self.shared.approvals.carry(approval, self.settings.limits.state_seconds, result);
        }
        reply
    }
}

impl Layer for Gate {
    /// A block cancels the call, at whatever stage it is.
    fn call<'a>(&'a self, request: Request, mut cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            let (user, stop) = (cx.user.clone(), cx.cancel.child_token());
            cx.cancel = stop.clone();
            let mut call = pin!(self.pass(request, cx, next));
            tokio::select! {
                biased;
                refusal = self.shared.blocks.stopped(&user, next.target) => {
                    stop.cancel();
                    call.await.map_err(|_| refusal)
                }
                reply = &mut call => reply,
            }
        })
    }

    fn offers(&self, user: &User, target: &Target) -> bool {
        self.rules.offers(user, target)
    }
}

fn denial(verdict: &Verdict, target: &Target) -> RpcError {
    let why = match (&verdict.failure, verdict.rule.and_then(|rule| rule.settings.reason.as_ref())) {
        (Some(failure), _) => format!(", which could not be evaluated: {failure}"),
        (None, Some(reason)) => format!(": {reason}"),
        (None, None) => String::new(),
    };
    let label = verdict.rule.map_or("", |rule| &rule.label);
    RpcError::denied(format_args!("{} is denied by rule {label}{why}", target.name))
}

fn is_unavailable(error: &RpcError) -> bool {
    error.status == Some(503)
}

/// The outcome of a call that did not get past the gate.
fn refusal_outcome(reply: &Reply) -> Outcome {
    match (reply, Outcome::of(reply)) {
        (Err(error), _) if is_unavailable(error) => Outcome::Error,
        (_, Outcome::Error) => Outcome::Denied,
        (_, outcome) => outcome,
    }
}

fn kind_name(kind: TargetKind) -> &'static str {
    match kind {
        TargetKind::Tool => "tool",
        TargetKind::Prompt => "prompt",
        TargetKind::Resource => "resource",
        TargetKind::Extension => "method",
    }
}
