//! Gets a person's approval for one call: from the caller through a form, or else from the queue.

mod queue;
mod webhook;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline_config::settings::ApprovalSettings;
use trunkline_core::{Binding, Context, Target, random_id};
use trunkline_proto::types::ResultType;
use trunkline_proto::{Json, Method, Object, Request, RpcError};
use trunkline_store::{Component, Store, now_ms, params};

pub use self::queue::Waiting;
use crate::rules::{CompiledRule, arguments_of, check_unambiguous};
use crate::text::printable;

const TABLES: Component = Component {
    name: "approvals",
    migrations: &["
        CREATE TABLE approvals (id TEXT PRIMARY KEY, who TEXT NOT NULL, time BIGINT NOT NULL,
            alive_until BIGINT NOT NULL, call TEXT NOT NULL, approved BIGINT, decided_by TEXT);
        CREATE TABLE spent_tickets (id TEXT PRIMARY KEY, expires BIGINT NOT NULL);
        CREATE INDEX spent_tickets_by_expiry ON spent_tickets (expires);"],
};

/// Our question's key in `inputRequests`.
const QUESTION: &str = "trunkline.approval";
const FORM: Json = Json::literal(
    r#"{"type":"object","properties":{"approve":{"type":"boolean","title":"Run this call"}},"required":["approve"]}"#,
);

/// What travels as `requestState`. It is bound to one user's call with its arguments, and used once.
#[derive(Serialize, Deserialize)]
struct Ticket {
    id: String,
    expires: i64,
    /// `None` while our question is open.
    approved_by: Option<String>,
    /// The callee's own state.
    inner: Option<String>,
}

pub(crate) enum Answer {
    /// The result that puts the question to the caller.
    Asked(Object),
    Approved(Approval),
}

pub(crate) struct Approval {
    pub by: String,
    binding: Binding,
}

/// A call that a rule wants approved.
pub(crate) struct Ask<'a> {
    pub rule: &'a CompiledRule,
    pub target: &'a Target,
    pub cx: &'a Context,
    pub settings: &'a ApprovalSettings,
}

pub(crate) struct Approvals {
    store: Store,
}

impl Approvals {
    pub async fn open(store: Store) -> trunkline_store::Result<Self> {
        store.migrate(TABLES).await?;
        Ok(Self { store })
    }

    /// On approval, `request` is left as the callee must see it.
    pub async fn obtain(&self, ask: Ask<'_>, request: &mut Request) -> Result<Answer, RpcError> {
        let Ask { rule, target, cx, settings } = ask;
        let arguments = arguments_of(request, target);
        let refusal = |why: &str| RpcError::denied(format_args!("{} needs approval, but {why}", target.name));
        if arguments.as_bytes().len() > settings.max_argument_bytes {
            return Err(refusal("its arguments are longer than `approval.maxArgumentBytes`"));
        }
        check_unambiguous(&arguments).map_err(|why| refusal(&why))?;
        let binding = Binding::call(&format!("approval {}", target.server), &cx.user, request);

        let state = request.params.remove("requestState").filter(|state| !state.is_null());
        if let Some(state) = state.filter(|_| request.method.may_ask()) {
            let ticket = self.redeem(&binding, &state).await?;
            if let Some(by) = ticket.approved_by {
                request.params = std::mem::take(&mut request.params).with_some("requestState", ticket.inner);
                return Ok(Answer::Approved(Approval { by, binding }));
            }
            let answer = request.params.remove("inputResponses").and_then(|answers| answers.at(&[QUESTION]));
            // A reload may have named other approvers since the question was put.
            if let Some(answer) = answer.filter(|_| rule.settings.approvers.is_none()) {
                let is_accepted =
                    answer.at(&["action"]).is_some_and(|action| action.as_str().as_deref() == Some("accept"));
                if !is_accepted
                    || !answer.at(&["content", "approve"]).is_some_and(|approve| approve.is_true())
                {
                    return Err(refusal("the user declined"));
                }
                return Ok(Answer::Approved(Approval { by: cx.user.name.clone(), binding }));
            }
        }
        // Answers that came before any approval answer nothing that the callee has asked.
        request.params.remove("inputResponses");

        let reason = rule.settings.reason.as_ref().map(|reason| format!("{reason}\n\n")).unwrap_or_default();
        let (name, shown) = (printable(&target.name), printable(arguments.text()));
        let message = format!("{reason}Allow this call of {name}?\n\nArguments: {shown}");
        let question = Request::new(
            Method::Elicit,
            Object::new().with("mode", "form").with("message", message).with("requestedSchema", FORM),
        );
        if rule.settings.approvers.is_none()
            && request.method.may_ask()
            && cx.capabilities.check(&question).is_ok()
        {
            let state = self.ticket(&binding, settings.timeout_seconds, None, None);
            return Ok(Answer::Asked(Object::input_required(
                Object::new().with(QUESTION, question.to_json()),
                Some(state),
            )));
        }
        let by = self.wait(&ask, arguments).await?.map_err(|why| refusal(&why))?;
        Ok(Answer::Approved(Approval { by, binding }))
    }

    /// If the callee has questions of its own, makes the approval last for the next round.
    pub fn carry(&self, approval: Approval, seconds: u64, result: &mut Object) {
        if ResultType::of(result) == ResultType::InputRequired {
            let inner = result.get_str("requestState").map(Into::into);
            result.set("requestState", self.ticket(&approval.binding, seconds, Some(approval.by), inner));
        }
    }

    fn ticket(
        &self,
        binding: &Binding,
        seconds: u64,
        approved_by: Option<String>,
        inner: Option<String>,
    ) -> String {
        let ticket = Ticket { id: random_id(), expires: from_now(seconds), approved_by, inner };
        self.store.sealer().seal(binding, Duration::from_secs(seconds), &ticket)
    }

    async fn redeem(&self, binding: &Binding, state: &Json) -> Result<Ticket, RpcError> {
        /// A spent ticket is remembered this long past its expiry, for clocks that disagree.
        const MARGIN_MS: i64 = 600_000;
        let ticket: Ticket = self.store.sealer().open(binding, &state.as_str().unwrap_or_default())?;
        self.store
            .execute("DELETE FROM spent_tickets WHERE expires < ?1", params![now_ms() - MARGIN_MS])
            .await?;
        let spend = "INSERT INTO spent_tickets VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        if self.store.execute(spend, params![&ticket.id, ticket.expires]).await? == 0 {
            return Err(RpcError::denied(
                "this approval has been used: make the call again without requestState",
            ));
        }
        Ok(ticket)
    }
}

fn from_now(seconds: u64) -> i64 {
    now_ms().saturating_add_unsigned(seconds.saturating_mul(1000))
}
