//! A client's answers to a server's questions.

use std::sync::Arc;

use trunkline_core::{Answerer, BoxFuture};
use trunkline_proto::types::{Action, ElicitResult, Elicitation};
use trunkline_proto::{Method, Reply, Request, RpcError};

pub(super) type Respond = Arc<dyn Fn(Request) -> BoxFuture<'static, Reply> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Answers(pub Vec<(Method, Respond)>);

impl Answerer for Answers {
    fn answer(&self, question: Request) -> BoxFuture<'_, Reply> {
        match self.0.iter().rfind(|(method, _)| *method == question.method) {
            Some((_, respond)) => respond(question),
            None => Box::pin(std::future::ready(Err(RpcError::method_not_found(&question.method)))),
        }
    }
}

/// A field that the person left alone has its default, or else is left out.
pub(super) fn with_defaults(question: &Elicitation, mut answer: ElicitResult) -> ElicitResult {
    if let (Elicitation::Form { requested_schema, .. }, Action::Accept) = (question, answer.action) {
        let values = answer.content.get_or_insert_default();
        values.retain(|_, value| !value.is_null());
        for (name, field) in requested_schema["properties"].as_object().into_iter().flatten() {
            if let Some(default) = field.get("default") {
                values.entry(name).or_insert_with(|| default.clone());
            }
        }
    }
    answer
}
