//! The one way to the model, so that a server's sampling counts against the same limit as the chat.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::types::Sampling;

use crate::model::Reply;
use crate::{Error, Event, Frontend, Model, Usage};

const MAX_WARNINGS: usize = 256;

pub(crate) struct Metered {
    pub model: Model,
    frontend: Arc<dyn Frontend>,
    max_tokens: u64,
    /// Since the person's last message.
    spent: Mutex<Usage>,
    warned: Mutex<HashSet<String>>,
}

impl Metered {
    pub fn new(model: Model, frontend: Arc<dyn Frontend>, max_tokens: u64) -> Self {
        Self { model, frontend, max_tokens, spent: Mutex::default(), warned: Mutex::default() }
    }

    /// Gives what was spent, and starts the count again.
    pub fn restart(&self) -> Usage {
        std::mem::take(&mut self.spent.lock())
    }

    pub fn tokens_left(&self) -> u64 {
        self.max_tokens.saturating_sub(self.spent.lock().total())
    }

    /// Gets one reply. The person sees its text only if it is `for_person`.
    pub async fn complete(&self, question: &Sampling, for_person: bool) -> Result<Reply, Error> {
        let show = |event: Event<'_>| match event {
            Event::Text { .. } if !for_person => {}
            Event::Warning { message } if !self.is_new(message) => {}
            event => self.frontend.show(event),
        };
        let reply = self.model.complete(question, self.tokens_left(), &show).await?;
        *self.spent.lock() += reply.usage;
        show(Event::Usage(reply.usage));
        Ok(reply)
    }

    /// The same tools are left out of every request, and that is said once.
    fn is_new(&self, warning: &str) -> bool {
        let mut warned = self.warned.lock();
        warned.len() < MAX_WARNINGS && warned.insert(warning.into())
    }
}
