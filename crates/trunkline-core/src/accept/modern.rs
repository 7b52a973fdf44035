use std::sync::Arc;

use trunkline_proto::{Capabilities, Json, Method, Reply, Request, Revision, RpcError, code, keys};

use super::{Caller, Host, Incoming, take_progress_token};
use crate::{Context, catch_panic};

/// Whether a request carries its own protocol version, as only modern ones do.
pub fn claims_modern(request: &Request) -> bool {
    let version = request.meta.get(keys::PROTOCOL_VERSION);
    version.is_some_and(|version| Revision::from_json(version).is_none_or(Revision::is_modern))
}

/// A modern request that has been read, and is ready for its service.
///
/// Reading is apart from serving so that the future which a transport keeps for each call stays small.
pub struct ModernCall {
    waiting: Option<(Request, Context)>,
    subscription: Option<Json>,
}

crate::opaque_debug!(ModernCall);

impl ModernCall {
    /// `cx` has what the transport knows; the rest comes from the request.
    pub fn new(host: &Host, incoming: Incoming, mut cx: Context) -> Result<Self, RpcError> {
        let Incoming { id, mut request, outlet, .. } = incoming;
        read_meta(host, &mut request, &mut cx)?;
        if request.method.is_legacy_only() {
            return Err(with_modern_status(RpcError::method_not_found(&request.method)));
        }
        let progress_token = take_progress_token(&mut request);
        let subscription = (request.method == Method::Listen).then_some(id);
        cx.wants_progress = progress_token.is_some();
        let log_level = cx.log_level.filter(|_| subscription.is_none());
        let caller =
            Caller { outlet, progress_token, subscription: subscription.clone(), log_level, session: None };
        cx.sink = Some(Arc::new(caller));
        Ok(Self { waiting: Some((request, cx)), subscription })
    }

    /// Has the service answer, once.
    pub async fn serve(&mut self, host: &Host) -> Reply {
        let begin = |(request, cx): (Request, _)| {
            (request.method == Method::Discover, host.service.call(request, cx))
        };
        let (is_discovery, answering) = self.waiting.take().map(begin).ok_or_else(RpcError::cancelled)?;
        let mut result = catch_panic(answering).await.map_err(with_modern_status)?;
        match &host.signature {
            Some(signature) if result.has("_meta") => {
                result.edit("_meta", |meta| {
                    *meta = signature.to_object().into_iter().flatten().chain(std::mem::take(meta)).collect()
                });
            }
            Some(signature) => result.set("_meta", signature.clone()),
            None => {}
        }
        if is_discovery {
            let revisions: Vec<_> = host.revisions.iter().map(|revision| revision.as_str()).collect();
            result.set("supportedVersions", Json::of(&revisions));
        }
        if let Some(id) = self.subscription.take() {
            result.edit("_meta", |meta| meta.set(keys::SUBSCRIPTION_ID, id));
        }
        Ok(result)
    }
}

fn read_meta(host: &Host, request: &mut Request, cx: &mut Context) -> Result<(), RpcError> {
    let lacks = |key| {
        let message =
            format!("the request's `_meta` lacks `{key}`; before 2026-07-28, send `initialize` first");
        RpcError::invalid_params(message).with_status(400)
    };
    let meta = &mut request.meta;
    let version = meta.remove(keys::PROTOCOL_VERSION);
    let version = version.filter(Json::is_string).ok_or_else(|| lacks(keys::PROTOCOL_VERSION))?;
    if !host.revisions.iter().any(|revision| revision.is_modern()) {
        return Err(RpcError::new(code::METHOD_NOT_FOUND, "send `initialize` first").with_status(400));
    }
    cx.revision = Revision::from_json(&version)
        .filter(|revision| revision.is_modern() && host.revisions.contains(revision))
        .ok_or_else(|| {
            RpcError::unsupported_version(&version.as_str().unwrap_or_default(), &host.revisions)
        })?;
    let capabilities = meta.remove(keys::CLIENT_CAPABILITIES).and_then(Capabilities::new);
    cx.capabilities = capabilities.ok_or_else(|| lacks(keys::CLIENT_CAPABILITIES))?;
    cx.client_info = meta.remove(keys::CLIENT_INFO);
    if let Some(level) = meta.remove(keys::LOG_LEVEL) {
        cx.log_level = level.decode().map_err(|error| RpcError::from(error).about(keys::LOG_LEVEL))?;
    }
    Ok(())
}

/// The HTTP statuses that the modern revision ties to error codes.
fn with_modern_status(mut error: RpcError) -> RpcError {
    if error.code == code::URL_REQUIRED {
        // A retired code, from a legacy server whose pages this caller cannot be sent to.
        return RpcError::missing_capability(&["elicitation", "url"]).about(error).with_status(400);
    }
    error.status = error.status.or(match error.code {
        code::METHOD_NOT_FOUND => Some(404),
        code::MISSING_CAPABILITY => Some(400),
        _ => None,
    });
    error
}
