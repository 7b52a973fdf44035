//! Asking a caller to sign in, in the middle of their call.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;
use trunkline_config::ServerEntry;
use trunkline_config::settings::Instance;
use trunkline_core::{Binding, BoxFuture, Context, Layer, Next, TargetKind, User};
use trunkline_proto::types::Elicitation;
use trunkline_proto::{Capabilities, Json, Method, Object, Reply, Request, RpcError};

use super::record::Record;
use super::{Accounts, Scheme, launch, link, values, waiting};
use crate::{Result, needs_sign_in};

const QUESTION: &str = "trunkline-sign-in";
const STATE_PREFIX: &str = "sign-in.";
/// How long a call waits for someone who agreed to open the link.
const PATIENCE: Duration = Duration::from_secs(300);

/// The call as it was when we interrupted it.
#[derive(Serialize, Deserialize)]
struct Interrupted {
    /// The callee's own `requestState` and `inputResponses`, as JSON.
    round: [Option<String>; 2],
    changed: i64,
}

const ROUND: [&str; 2] = ["requestState", "inputResponses"];

/// The definition of the one tool to offer for a server that will not list its own until the user signs in.
pub fn sign_in_tool(server: &str) -> Json {
    Json::of(&json!({
        "name": "sign_in",
        "description": format!("Sign the user in to {server}. Its tools are listed only after that."),
        "inputSchema": { "type": "object", "properties": {} },
        "annotations": { "readOnlyHint": true },
    }))
}

impl Layer for Accounts {
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        match self.entry(&next.target.server) {
            Some(entry) => Box::pin(async move { self.call_personally(&entry, request, cx, next).await }),
            None => next.call(request, cx),
        }
    }
}

impl Accounts {
    async fn call_personally(
        &self,
        entry: &ServerEntry,
        mut request: Request,
        cx: Context,
        next: Next<'_>,
    ) -> Reply {
        // The rare steps are boxed, which keeps an ordinary call's future small.
        let resumed = self.resume(&mut request, &cx.user)?;
        if let Some((true, changed)) = resumed {
            let record = self.record(&cx.user.name, entry);
            Box::pin(wait_for_change(&record, changed, &cx)).await?;
            Box::pin(self.settle(&record)).await?;
        }
        let user = cx.user.clone();
        // Someone who was asked in this call is not asked again.
        let capabilities = if resumed.is_some() { Capabilities::default() } else { cx.capabilities.clone() };
        match next.call(request.clone(), cx).await {
            Err(refusal) if needs_sign_in(&refusal) => {
                Box::pin(self.ask(entry, next.target.kind, &request, &user, &capabilities, refusal)).await
            }
            reply => reply,
        }
    }

    /// Gives the user their link: as a question if their client can open it, else in an error.
    async fn ask(
        &self,
        entry: &ServerEntry,
        kind: TargetKind,
        request: &Request,
        user: &User,
        capabilities: &Capabilities,
        refusal: RpcError,
    ) -> Reply {
        let fail = |text: &str| match kind {
            TargetKind::Tool => Ok(Object::tool_error(text)),
            _ => Err(RpcError::denied(text)),
        };
        let server = &entry.name;
        if entry.settings.instance == Instance::Shared && user.name != User::local().name {
            return fail(&format!(
                "{server} has one account for all: ask the gateway's operator to sign in to it"
            ));
        }
        let Some(gate) = &self.gate else { return fail(&refusal.message) };

        let record = self.record(&user.name, entry);
        let changed = record.changed().await?;
        let wants_values = Scheme::of(entry) == Scheme::Values
            || values::fill(launch(entry)?, &record.values().await?).is_none();
        let id = link(&record, refusal.challenge.as_deref(), wants_values).save(&self.store).await?;
        let url = format!("{}connect?link={id}", gate.public_url);
        let message = format!("Connect your own account with {server}.");
        let question =
            Request::new(Method::Elicit, Object::of(&Elicitation::Url { message, url: url.clone() }));
        if capabilities.check(&question).is_err() {
            return fail(&format!(
                "The user must sign in to {server}. Show them this link, then call again: {url}"
            ));
        }
        let round = ROUND.map(|key| request.params.get(key).map(Json::to_string));
        let state =
            self.store.sealer().seal(&binding(user, request), waiting::LIFE, &Interrupted { round, changed });
        let questions = Object::new().with(QUESTION, question.to_json());
        Ok(Object::input_required(questions, Some(format!("{STATE_PREFIX}{state}"))))
    }

    /// If the request answers our question, puts it back as it was. Gives whether the person agreed, and the
    /// account's count of changes when they were asked.
    fn resume(&self, request: &mut Request, user: &User) -> Result<Option<(bool, i64)>> {
        let state = request.params.get_str("requestState");
        let Some(sealed) = state.as_deref().and_then(|state| state.strip_prefix(STATE_PREFIX)) else {
            return Ok(None);
        };
        let Interrupted { round, changed } = self.store.sealer().open(&binding(user, request), sealed)?;
        let answer = request.params.get_object("inputResponses").get_object(QUESTION);
        for (key, value) in ROUND.into_iter().zip(round) {
            request.params.remove(key);
            if let Some(value) = value {
                request.params.set(key, Json::parse(&value)?);
            }
        }
        Ok(Some((answer.get_str("action").as_deref() == Some("accept"), changed)))
    }
}

fn binding(user: &User, request: &Request) -> Binding {
    Binding::call("sign-in", user, request)
}

/// Waits until the account has changed, on whichever node, or our patience has run out.
async fn wait_for_change(record: &Record, since: i64, cx: &Context) -> Result<()> {
    let start = Instant::now();
    while record.changed().await? == since && start.elapsed() < PATIENCE {
        let pause = tokio::time::sleep(Duration::from_millis(250));
        cx.cancel.run_until_cancelled(pause).await.ok_or_else(RpcError::cancelled)?;
    }
    Ok(())
}
