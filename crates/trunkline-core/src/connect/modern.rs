use trunkline_proto::{Fault, Method, Reply, Request, RpcError, code, translate};

use super::{Connection, Headers};
use crate::Context;

impl Connection {
    pub(super) async fn call_modern(&self, request: Request, cx: Context) -> Reply {
        let link = &self.0;
        let (method, is_http) = (request.method.clone(), link.wire.transport.is_http());
        let send = |request: Request| {
            let headers = Headers { mirrored: link.tools.headers(&request), ..link.headers() };
            link.wire.exchange(link.wire.stamp(request, link.revision, &cx), headers, &cx)
        };
        let spare = (is_http && method == Method::CallTool).then(|| request.clone());
        let reply = match (send(request).await, spare) {
            // The tool mirrors arguments that we did not know about, and has not run.
            (Err(error), Some(request)) if error.code == code::HEADER_MISMATCH => {
                Box::pin(async {
                    self.learn_tools(&cx).await;
                    send(request).await
                })
                .await
            }
            (reply, _) => reply,
        };
        let mut result = reply.inspect_err(|error| self.notice_change_of_era(error))?;
        if method == Method::ListTools {
            link.tools.learn(&mut result, is_http);
        }
        // Not every server that claims the revision sends all that it requires.
        Ok(translate::result_up(&method, result))
    }

    /// Another server may have taken over the address. Ending the connection has its owner probe again.
    fn notice_change_of_era(&self, error: &RpcError) {
        let says = |words: &[&str]| words.iter().any(|word| error.message.to_lowercase().contains(word));
        let legacy_refusal = match error.fault {
            Some(Fault::Http(400)) => says(&["session", "initializ", "protocol version"]),
            None => error.code == code::METHOD_NOT_FOUND && says(&["`initialize`"]),
            Some(_) => false,
        };
        if legacy_refusal || error.code == code::UNSUPPORTED_VERSION {
            self.0
                .wire
                .inbox
                .end(RpcError::fault(Fault::Lost, format_args!("the server changed its revision: {error}")));
        }
    }
}
