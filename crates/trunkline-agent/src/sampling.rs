//! Answers a server's question for the model.

use trunkline::RpcError;
use trunkline::types::{Role, Sampled, Sampling};

use crate::consent::Consent;
use crate::metered::Metered;
use crate::model::Finish;

/// The code that the specification gives for a request that the user rejected.
const REJECTED: i64 = -1;

/// The model sees only what the server sent, never the conversation.
pub(crate) async fn answer(
    mut question: Sampling,
    consent: &Consent,
    model: &Metered,
) -> Result<Sampled, RpcError> {
    if !consent.to_sample(&question).await {
        return Err(RpcError::new(REJECTED, "the user declined the sampling request"));
    }
    question.max_tokens = match model.tokens_left() {
        0 => return Err(RpcError::busy("the client's limit on tokens is reached")),
        left => question.max_tokens.min(left),
    };
    // The cause is for the person: it names their provider, and may quote it.
    let reply = model.complete(&question, false).await.map_err(|error| {
        consent.frontend.show(crate::Event::Warning { message: &format!("sampling failed: {error}") });
        RpcError::internal("the client's model failed")
    })?;
    let stop_reason = match reply.finish {
        Finish::Length => "maxTokens",
        Finish::Refused => "contentFilter",
        Finish::Complete if reply.calls.is_empty() => "endTurn",
        Finish::Complete => "toolUse",
    };
    let content =
        Some(reply.content()).filter(|content| !content.is_empty()).unwrap_or_else(|| vec!["".into()]);
    let (model, stop_reason) = (model.model.name().into(), Some(stop_reason.into()));
    Ok(Sampled { role: Role::Assistant, content, model, stop_reason })
}
