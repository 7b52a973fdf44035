//! Questions in mid-call, by replay: the handler runs again in each round, with the answers so far.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trunkline_core::{Binding, Context};
use trunkline_proto::types::{Action, ElicitResult, Elicitation, Root, Sampled, Sampling};
use trunkline_proto::{Capabilities, Json, Method, Object, Request, RpcError};

use super::arguments::Checker;
use super::call::{Outcome, Running};
use super::schema;
use crate::{Call, FromCall, Result, Server};

/// Asks the client's user, its model, or for its roots.
///
/// Asking does not wait. It gives the answer if an earlier round brought one, and else an
/// [`Interrupt`] for `?` to carry out. The handler then runs again from the top, so do what must
/// happen once after the last question, or in [`Input::memo`].
///
/// ```
/// # use trunkline::prelude::*;
/// #[tool(destructive)]
/// async fn purge(mut input: Input, table: String) -> Result<String> {
///     if !input.confirm("sure", format!("Delete every row of {table}?"))? {
///         return Ok("Nothing deleted".into());
///     }
///     Ok(format!("Emptied {table}"))
/// }
/// ```
///
/// Questions that are all asked before the first `?` share a round. Each has a key of your choosing.
pub struct Input(Call);

trunkline_core::opaque_debug!(Input);

/// A question has no answer yet. It is not an error type, so that no error library takes it for one.
/// If it is swallowed all the same, the question is still asked and the handler's result is dropped.
#[derive(Debug)]
#[must_use = "return it with `?`, so that the question can be asked"]
pub struct Interrupt(());

/// What travels, sealed, from one round to the next.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    rounds: usize,
    /// By key: the digest of the question, and its answer once that has come.
    questions: BTreeMap<String, (String, Option<Json>)>,
    memos: BTreeMap<String, Json>,
}

#[derive(Default)]
pub(super) struct Round {
    saved: Saved,
    open: Object,
    failure: Option<Box<RpcError>>,
    in_task: bool,
    detaching: bool,
}

impl Round {
    pub fn resume(server: &Server, request: &Request, cx: &Context, in_task: bool) -> Result<Self, RpcError> {
        if request.params.get("inputResponses").is_some_and(|answers| !answers.is_object()) {
            return Err(RpcError::invalid_params("`inputResponses` must be an object"));
        }
        let saved = match request.params.has("requestState") {
            true => {
                server.0.sealer.open(&binding(server, request, cx), &request.require_str("requestState")?)?
            }
            false => Saved::default(),
        };
        Ok(Self { saved, in_task, ..Self::default() })
    }

    pub fn interruption(
        &mut self,
        Running { server, request, cx, .. }: &Running,
    ) -> Option<Result<Outcome, RpcError>> {
        if let Some(failure) = self.failure.take() {
            return Some(Err(*failure));
        }
        if self.open.is_empty() && !self.detaching {
            return None;
        }
        let limits = &server.0.limits;
        self.saved.rounds += usize::from(!self.open.is_empty());
        if self.saved.rounds > limits.max_rounds {
            return Some(Err(limits.too_many_rounds()));
        }
        let lifetime = if self.in_task { limits.max_call_time } else { limits.state_lifetime };
        let state = server.0.sealer.seal(&binding(server, request, cx), lifetime, &self.saved);
        if !self.open.is_empty() {
            return Some(Ok(Outcome::Reply(Object::input_required(
                std::mem::take(&mut self.open),
                Some(state),
            ))));
        }
        let mut request = request.clone();
        request.params.remove("inputResponses");
        request.params.set("requestState", state);
        Some(Ok(Outcome::Detached(request)))
    }

    fn fail(&mut self, error: RpcError) -> Interrupt {
        self.failure.get_or_insert(error.into());
        Interrupt(())
    }
}

fn binding(server: &Server, request: &Request, cx: &Context) -> Binding {
    Binding::call(&server.0.info.name, &cx.user, request)
}

impl Input {
    /// What the client can answer. Asking for anything else fails the call with a clear error.
    pub fn capabilities(&self) -> &Capabilities {
        &self.0.0.cx.capabilities
    }

    /// Asks the person yes or no. Only a ticked box is a yes.
    pub fn confirm(&mut self, key: &str, message: impl Into<String>) -> Result<bool, Interrupt> {
        let field = json!({ "type": "boolean", "title": "Confirm" });
        let requested_schema =
            json!({ "type": "object", "properties": { "confirm": field }, "required": ["confirm"] });
        let question = Elicitation::Form { message: message.into(), requested_schema };
        let answer: ElicitResult = self.ask(key, Method::Elicit, Object::of(&question))?;
        Ok(answer.action == Action::Accept
            && answer.content.unwrap_or_default().get("confirm") == Some(&json!(true)))
    }

    /// Has the person fill in a form made from `T`, a struct of strings, numbers, booleans and enums.
    /// It gives `None` if they decline.
    pub fn form<T: DeserializeOwned + JsonSchema>(
        &mut self,
        key: &str,
        message: impl Into<String>,
    ) -> Result<Option<T>, Interrupt> {
        let requested_schema = schema::form::<T>();
        let answer = self.elicit(key, &Elicitation::Form { message: message.into(), requested_schema })?;
        let values = (answer.action == Action::Accept).then(|| Json::of(&answer.content.unwrap_or_default()));
        values.map(|values| values.decode().map_err(|fault| self.misfit(key, fault))).transpose()
    }

    /// Sends the person to a page. It says whether they agreed to go, not whether they finished there.
    pub fn visit(
        &mut self,
        key: &str,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Result<bool, Interrupt> {
        Ok(self.elicit(key, &Elicitation::Url { message: message.into(), url: url.into() })?.action
            == Action::Accept)
    }

    /// Asks the person anything. An accepted form has been checked against its schema.
    pub fn elicit(&mut self, key: &str, question: &Elicitation) -> Result<ElicitResult, Interrupt> {
        let mut answer: ElicitResult = self.ask(key, Method::Elicit, Object::of(question))?;
        if let (Elicitation::Form { requested_schema, .. }, Action::Accept) = (question, answer.action) {
            let values = answer.content.get_or_insert_default();
            values.retain(|_, value| !value.is_null());
            let checked =
                Checker::of_schema(requested_schema.clone()).validate(&Value::Object(values.clone()));
            checked.map_err(|fault| self.misfit(key, fault))?;
        }
        Ok(answer)
    }

    /// Asks the client's model.
    pub fn sample(&mut self, key: &str, question: &Sampling) -> Result<Sampled, Interrupt> {
        self.ask(key, Method::Sample, Object::of(question))
    }

    /// Asks which folders the client is working in.
    pub fn roots(&mut self, key: &str) -> Result<Vec<Root>, Interrupt> {
        #[derive(Deserialize)]
        struct Listed {
            roots: Vec<Root>,
        }
        Ok(self.ask::<Listed>(key, Method::ListRoots, Object::new())?.roots)
    }

    /// Runs `work` in the first round that gets here. Later rounds get its value and do not run it.
    pub async fn memo<T: Serialize + DeserializeOwned>(
        &mut self,
        key: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let remembered = self.0.0.round.lock().saved.memos.get(key).cloned();
        if let Some(value) = remembered {
            return Ok(value.decode()?);
        }
        let value = work.await?;
        self.0.0.round.lock().saved.memos.insert(key.into(), Json::encode(&value)?);
        Ok(value)
    }

    /// In a tool marked `asks_first`: the questions are over, and the rest runs as a task if the client takes one.
    pub fn detach(&mut self) -> Result<(), Interrupt> {
        let mut round = self.0.0.round.lock();
        round.detaching = !round.in_task && self.capabilities().has_tasks();
        if round.detaching { Err(Interrupt(())) } else { Ok(()) }
    }

    fn ask<T: DeserializeOwned>(
        &mut self,
        key: &str,
        method: Method,
        params: Object,
    ) -> Result<T, Interrupt> {
        let Running { request, cx, round, .. } = &*self.0.0;
        let question = Request::new(method, params);
        let (text, mut round) = (question.to_json(), round.lock());
        let digest = Binding::new(&[text.text()]).to_text();
        let sent = || request.params.get_object("inputResponses").remove(key);
        let answer = match round.saved.questions.get(key) {
            Some((asked, answer)) if *asked == digest => answer.clone().or_else(sent),
            // A client that knows the question may answer it in its first request.
            None if round.saved.rounds == 0 => sent(),
            _ => None,
        };
        round.saved.questions.insert(key.into(), (digest, answer.clone()));
        let Some(answer) = answer else {
            cx.capabilities.check(&question).map_err(|missing| round.fail(missing))?;
            round.open.set(key.to_owned(), text);
            return Err(Interrupt(()));
        };
        drop(round);
        answer.decode().map_err(|fault| self.misfit(key, fault))
    }

    fn misfit(&self, key: &str, fault: impl std::fmt::Display) -> Interrupt {
        self.0.0.round.lock().fail(RpcError::invalid_params(format_args!(
            "the answer to `{key}` does not fit its schema: {fault}"
        )))
    }
}

impl FromCall for Input {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}
