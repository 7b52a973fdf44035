//! Masking as a layer, for a server. A gateway masks at its connections instead, where it sees lists too.

use std::sync::Arc;

use trunkline_config::Config;
use trunkline_core::{BoxFuture, Context, Layer, Next};
use trunkline_proto::{Reply, Request};

use super::{KnownSecrets, mask_notices, mask_reply};

pub(crate) struct Masking {
    pub secrets: Arc<KnownSecrets>,
    pub config: Arc<Config>,
}

impl Layer for Masking {
    fn call<'a>(&'a self, request: Request, mut cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        let masker = self.secrets.masker(&cx.user.name);
        if masker.secrets().is_empty() || !self.config.settings.untrusted_of(&next.target.server).masks() {
            return next.call(request, cx);
        }
        // A server hands out a task's result later, by a request that passes no layer.
        cx.capabilities = cx.capabilities.with_tasks(false);
        let for_notices = masker.clone();
        mask_notices(&mut cx, move || for_notices.clone());
        Box::pin(async move {
            let mut reply = next.call(request, cx).await;
            mask_reply(&masker, &mut reply);
            reply
        })
    }
}
