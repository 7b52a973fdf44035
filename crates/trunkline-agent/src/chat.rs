//! The loop: ask the model, run its calls, and ask again until it answers.

use std::sync::Arc;

use serde::Serialize;
use trunkline::types::{Content, Prompt, Resource, Role, Sampling, SamplingMessage, Tool};
use trunkline::{CancellationToken, Client};

use crate::calls::Caller;
use crate::compose::{self, or_none};
use crate::metered::Metered;
use crate::model::Finish;
use crate::pictures::Pictures;
use crate::{Error, Frontend, Usage};

/// A conversation between a person, a model and the servers.
pub struct Chat {
    pub(crate) gateway: trunkline_gateway::Gateway,
    pub(crate) client: Client,
    pub(crate) model: Arc<Metered>,
    pub(crate) frontend: Arc<dyn Frontend>,
    pub(crate) pictures: Arc<Pictures>,
    pub(crate) max_turns: u32,
    /// The next request to the model, which holds all that has been said.
    pub(crate) request: Sampling,
}

/// How the work on one message ended.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// Why it ended.
    pub stop: Stop,
    /// The model's last words.
    pub text: String,
    /// The tokens of all its requests, those for servers too.
    pub usage: Usage,
}

/// Why the work on a message ended. The conversation can go on after each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model has answered.
    Answered,
    /// The provider cut the reply at its limit on length.
    Length,
    /// The model or its provider refused to answer.
    Refused,
    /// [`Options::max_turns`](crate::Options::max_turns) is reached.
    TurnLimit,
    /// [`Options::max_tokens`](crate::Options::max_tokens) is reached.
    TokenLimit,
    /// The person interrupted.
    Cancelled,
}

impl Chat {
    /// Sends what the person typed, and works until the model answers, a limit is reached or `cancel`
    /// fires. `/name arguments` runs a prompt, and `@name` or `@uri` attaches a resource.
    ///
    /// A message that fails before the model has replied to it is not kept.
    pub async fn send(&mut self, line: &str, cancel: &CancellationToken) -> Result<Outcome, Error> {
        self.model.restart();
        let mut text = String::new();
        let stop = match compose::messages(&self.client.cancelled_by(cancel.clone()), line).await {
            Ok(messages) => self.work_on(messages, &mut text, cancel).await?,
            Err(_) if cancel.is_cancelled() => Stop::Cancelled,
            Err(error) => return Err(error),
        };
        Ok(Outcome { stop, text, usage: self.model.restart() })
    }

    async fn work_on(
        &mut self,
        messages: Vec<SamplingMessage>,
        text: &mut String,
        cancel: &CancellationToken,
    ) -> Result<Stop, Error> {
        let before = self.request.messages.len();
        self.request.messages.extend(messages);
        for turn in 0..self.max_turns {
            if self.model.tokens_left() == 0 {
                return Ok(Stop::TokenLimit);
            }
            let asking = async {
                self.request.tools = Some(self.tools().await?);
                self.model.complete(&self.request, true).await
            };
            let Some(reply) = cancel.run_until_cancelled(asking).await else { return Ok(Stop::Cancelled) };
            let reply = reply.inspect_err(|_| {
                if turn == 0 {
                    self.request.messages.truncate(before);
                }
            })?;
            text.clone_from(&reply.text);
            self.add(Role::Assistant, reply.content());
            if reply.calls.is_empty() {
                return Ok(match reply.finish {
                    Finish::Complete => Stop::Answered,
                    Finish::Length if self.model.tokens_left() == 0 => Stop::TokenLimit,
                    Finish::Length => Stop::Length,
                    Finish::Refused => Stop::Refused,
                });
            }
            let tools = self.request.tools.as_deref().unwrap_or_default();
            let caller = Caller { client: &self.client, frontend: &self.frontend, tools, cancel };
            let mut results = caller.run(&reply.calls).await;
            results.extend(self.pictures.take());
            self.add(Role::User, results);
            if cancel.is_cancelled() {
                return Ok(Stop::Cancelled);
            }
        }
        Ok(Stop::TurnLimit)
    }

    fn add(&mut self, role: Role, content: Vec<Content>) {
        if !content.is_empty() {
            self.request.messages.push(SamplingMessage { role, content });
        }
    }

    /// All that has been said.
    pub fn messages(&self) -> &[SamplingMessage] {
        &self.request.messages
    }

    /// Replaces all that has been said, to resume a conversation or to begin a new one.
    pub fn set_messages(&mut self, messages: Vec<SamplingMessage>) {
        self.request.messages = messages;
    }

    /// The tools that the model is offered now.
    pub async fn tools(&self) -> Result<Vec<Tool>, Error> {
        Ok(or_none(self.client.tools().await)?)
    }

    /// The prompts that `/` runs.
    pub async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        Ok(or_none(self.client.prompts().await)?)
    }

    /// The resources that `@` attaches by name.
    pub async fn resources(&self) -> Result<Vec<Resource>, Error> {
        Ok(or_none(self.client.resources().await)?)
    }
}
