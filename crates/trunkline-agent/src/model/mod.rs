//! A language model behind an API. It takes the protocol's own sampling request, so a conversation
//! and a server's question go the same way.

mod endpoint;
mod fragments;
mod reply;
mod request;
mod retry;
mod schema;
mod tools;

use genai::chat::{ChatOptions, ChatRequest};
use trunkline::types::Sampling;

use self::endpoint::Endpoint;
pub use self::endpoint::ModelOptions;
pub(crate) use self::reply::{Call, Finish, Reply};
use self::retry::Failure;
use self::tools::Toolbox;
use crate::{Error, Event};

/// The API that a model is reached by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wire {
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
    Gemini,
}

/// A model, and the way to it.
pub struct Model {
    client: genai::Client,
    endpoint: Endpoint,
}

impl Model {
    /// Finds the model's API and key. It makes a request only to learn which model a server has.
    pub async fn open(
        options: &ModelOptions,
        environment: &trunkline_config::Environment,
    ) -> Result<Self, Error> {
        let (client, endpoint) = Endpoint::resolve(options, environment).await?;
        Ok(Self { client, endpoint })
    }

    /// The name that the provider knows it by.
    pub fn name(&self) -> &str {
        &self.endpoint.model
    }

    /// Gets one reply, and tries again after failures that may pass. A `max_tokens` of 0 is the provider's
    /// default. Whatever the provider does, reading stops at about `budget` tokens.
    pub(crate) async fn complete(
        &self,
        question: &Sampling,
        budget: u64,
        show: &(dyn Fn(Event<'_>) + Sync),
    ) -> Result<Reply, Error> {
        let toolbox = Toolbox::new(question.tools.as_deref().unwrap_or_default(), self.endpoint.wire);
        toolbox.left_out.iter().for_each(|message| show(Event::Warning { message }));
        let request = request::messages(question, &toolbox, &self.endpoint);
        let options = request::options(question, &toolbox);
        let mut retries = 0;
        loop {
            let failure = match self.attempt(request.clone(), options.clone(), budget, show).await {
                Ok(streamed) => return Ok(streamed.into_reply(question, &toolbox, self.name())),
                Err(failure) => failure,
            };
            let reason = self.endpoint.explain(&failure);
            let Some(wait) = failure.wait(retries) else { return Err(Error::Model(reason)) };
            show(Event::Retry { reason: &reason, seconds: wait.as_secs_f64() });
            tokio::time::sleep(wait).await;
            retries += 1;
        }
    }

    async fn attempt(
        &self,
        request: ChatRequest,
        options: ChatOptions,
        budget: u64,
        show: &(dyn Fn(Event<'_>) + Sync),
    ) -> Result<reply::Streamed, Failure> {
        let request_bytes = trunkline::RawJson::of(&request).as_bytes().len();
        let (options, reader) = reply::Reader::new(options, self.endpoint.wire, request_bytes);
        let response = self.client.exec_chat_stream(self.endpoint.target(), request, Some(&options)).await?;
        reader.read(response.stream, budget, show).await
    }
}
