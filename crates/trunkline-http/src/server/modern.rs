use http::HeaderName;
use trunkline_core::Context;
use trunkline_core::accept::{Incoming, ModernCall};
use trunkline_proto::{Json, Message, Method, Request, RpcError, headers, keys};

use super::Visit;
use super::call::{Call, Era, Pending};
use super::feed::Feed;
use crate::wire::{METHOD, NAME, PROTOCOL_VERSION};

impl Visit<'_> {
    pub(super) fn begin_modern(&self, id: Json, request: Request) -> Result<Call, RpcError> {
        if request.method == Method::Listen && !self.takes_streams() {
            return Err(
                RpcError::invalid_request("to listen, Accept must list text/event-stream").with_status(406)
            );
        }
        let mut cx = Context::new(self.user.clone());
        cx.mirrored = Some(self.check_headers(&request)?);
        let era = Era::Modern { cancel: cx.cancel.clone(), never_ends: request.method == Method::Listen };
        let (feed, host) = (Feed::new(self.host.limits.max_queue_bytes, None), self.host.clone());
        let incoming = Incoming { id: id.clone(), request, user: self.user.clone(), outlet: feed.clone() };
        let mut call = ModernCall::new(&host, incoming, cx)?;
        let work = Box::pin(async move {
            let reply = call.serve(&host).await;
            Some(Message::Reply(Some(id), reply))
        });
        Ok(Call { pending: Some(Pending::One(work)), feed, era, shared: self.shared.clone() })
    }

    /// A balancer may route on the headers while we act on the body, so the two must agree.
    /// Gives the `Mcp-Param-*` headers, which only whoever knows the tool can check.
    fn check_headers(&self, request: &Request) -> Result<Vec<headers::Received>, RpcError> {
        // Without a version the body is at fault, and the error should say that.
        let Some(version) = request.meta.get_str(keys::PROTOCOL_VERSION) else { return Ok(Vec::new()) };
        let subject = request.subject();
        let mut expected = [
            (PROTOCOL_VERSION, Some(&*version)),
            (METHOD, Some(request.method.as_str())),
            (NAME, subject.as_deref()),
        ]
        .map(|(name, value)| (name, value, 0));
        let mut mirrored = Vec::new();
        for (name, sent) in self.head.headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-")) {
            match expected.iter_mut().find(|(known, ..)| known == name) {
                Some((_, Some(value), seen))
                    if headers::decode(sent.as_bytes()).as_deref() == Some(*value) =>
                {
                    *seen += 1
                }
                Some((_, Some(_), _)) => return Err(mismatch(name, "does not match the body")),
                _ if name.as_str().starts_with("mcp-param-") => {
                    mirrored.push((name.to_string(), sent.as_bytes().to_vec()))
                }
                _ => {}
            }
        }
        match expected.iter().find(|(_, value, seen)| value.is_some() && *seen == 0) {
            Some((name, ..)) => Err(mismatch(name, "is missing")),
            None => Ok(mirrored),
        }
    }
}

fn mismatch(name: &HeaderName, fault: &str) -> RpcError {
    RpcError::header_mismatch(format_args!("the header {name} {fault}"))
}
