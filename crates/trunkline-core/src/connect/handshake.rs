//! Finding out which era a server belongs to.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;
use trunkline_proto::{Fault, Json, Method, Object, Request, Revision, RpcError, code, translate};

use super::exchange::Wire;
use super::{Dial, Headers, Options};
use crate::Context;

/// How long a server has to answer the probe before `initialize` is tried as well.
const PROBE_TIME: Duration = Duration::from_secs(3);

type Opened = (Revision, Object);

pub(super) async fn open(dial: &dyn Dial, options: Options) -> Result<(Wire, Revision, Object), RpcError> {
    let patience = options.limits.start_timeout;
    let mut wire = Wire::dial(dial, options.clone())?;
    let opening = async {
        let probed = options.revision.is_none() && !options.expect_legacy;
        match negotiate(&wire, probed).await {
            // Some legacy servers exit when they meet a method that they do not know.
            Err(_) if probed && wire.inbox.closed.is_cancelled() && !wire.transport.is_http() => {
                wire = Wire::dial(dial, options)?;
                negotiate(&wire, false).await
            }
            outcome => outcome,
        }
    };
    let late = |_| {
        RpcError::fault(Fault::NotSent, format_args!("no answer within {patience:?} (startTimeoutSeconds)"))
    };
    match timeout(patience, opening).await.map_err(late).flatten() {
        Ok((revision, discovery)) => Ok((wire, revision, discovery)),
        Err(error) => {
            wire.close().await;
            Err(error)
        }
    }
}

async fn negotiate(wire: &Wire, probe: bool) -> Result<Opened, RpcError> {
    let (mut legacy, mut probing, mut still_probing) = (Revision::LATEST_LEGACY, pin!(discover(wire)), false);
    match wire.inbox.options.revision {
        Some(pinned) if pinned.is_modern() => return discover(wire).await?.map_err(|_| no_modern_revision()),
        Some(pinned) => return initialize(wire, pinned).await,
        None if probe => match timeout(PROBE_TIME, &mut probing).await {
            Ok(Ok(Ok(opened))) => return Ok(opened),
            Ok(Ok(Err(offered))) => legacy = offered,
            Ok(Err(error)) if !suggests_legacy(&error) => return Err(error),
            Ok(Err(_)) => {}
            // On HTTP the probe may be waiting for the user to sign in, which must not begin all over.
            Err(_) => still_probing = wire.transport.is_http(),
        },
        None => {}
    }
    let late_discovery =
        async { probing.await.ok()?.ok().filter(|_| wire.inbox.legacy_revision.get().is_none()) };
    let initialized = tokio::select! {
        biased;
        Some(opened) = late_discovery, if still_probing => return Ok(opened),
        outcome = initialize(wire, legacy) => outcome,
    };
    match initialized {
        // It is modern after all: slow to start, or upgraded since we last met.
        Err(refusal) if is_modern_error(&refusal) || suggests_legacy(&refusal) => {
            timeout(PROBE_TIME, discover(wire)).await.ok().and_then(|found| found.ok()?.ok()).ok_or(refusal)
        }
        outcome => outcome,
    }
}

/// Gives the opened connection, or the legacy revision that the server would rather speak.
async fn discover(wire: &Wire) -> Result<Result<Opened, Revision>, RpcError> {
    let (revision, cx) = (
        Revision::LATEST,
        Context { capabilities: wire.inbox.options.capabilities.clone(), ..Context::default() },
    );
    let ask = || {
        let request = wire.stamp(Request::bare(Method::Discover), revision, &cx);
        wire.exchange(request, Headers { revision: Some(revision), ..Headers::default() }, &cx)
    };
    let mut reply = ask().await;
    let offered =
        |error: &RpcError| best_of(error.data.as_ref().and_then(|data| data.at(&["supported"])).as_ref());
    if reply
        .as_ref()
        .is_err_and(|error| error.code == code::UNSUPPORTED_VERSION && offered(error) == Some(revision))
    {
        reply = ask().await;
    }
    match reply {
        Ok(result) => Ok(match best_of(result.get("supportedVersions")) {
            Some(best) if best.is_modern() => Ok((best, result)),
            // A legacy server may answer any unknown method with an empty result.
            best => Err(best.unwrap_or(Revision::LATEST_LEGACY)),
        }),
        Err(error) if error.code == code::UNSUPPORTED_VERSION => {
            offered(&error).filter(|best| !best.is_modern()).map(Err).ok_or(error)
        }
        Err(error) => Err(error),
    }
}

pub(super) async fn initialize(wire: &Wire, asked: Revision) -> Result<Opened, RpcError> {
    let params = Object::new()
        .with("protocolVersion", asked.to_json())
        .with("capabilities", translate::client_capabilities_down(&wire.inbox.options.capabilities, asked))
        .with("clientInfo", wire.client_info.clone());
    let result = wire
        .exchange(Request::new(Method::Initialize, params), Headers::default(), &Context::default())
        .await?;
    let answered = result.get_str("protocolVersion").unwrap_or("none".into());
    let unknown = || {
        RpcError::fault(
            Fault::NotSent,
            format_args!(
                "we asked for revision {asked}, and the server chose {answered}, which we do not speak"
            ),
        )
    };
    // One that answers the handshake is in a session, whatever revision it names.
    let revision = Revision::parse(&answered).ok_or_else(unknown)?.min(Revision::LATEST_LEGACY);
    wire.inbox.legacy_revision.get_or_init(|| revision);
    wire.notify(
        Request::bare(Method::Initialized),
        Headers { revision: Some(revision), ..Headers::default() },
    )
    .await?;
    wire.transport.session_opened().await;
    Ok((revision, translate::discovery_up(result, revision)))
}

fn best_of(names: Option<&Json>) -> Option<Revision> {
    names?.items().filter_map(|name| Revision::parse(&name.as_str()?)).max()
}

fn no_modern_revision() -> RpcError {
    RpcError::fault(Fault::NotSent, format_args!("the server does not speak revision {}", Revision::LATEST))
}

fn is_modern_error(error: &RpcError) -> bool {
    (code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH).contains(&error.code)
}

/// Being refused entry, or finding the server unwell, says nothing about its era.
fn suggests_legacy(error: &RpcError) -> bool {
    !is_modern_error(error)
        && match error.fault {
            None | Some(Fault::Lost | Fault::SessionGone) => true,
            Some(Fault::Http(status)) => !matches!(status, 401 | 403 | 429 | 500..),
            Some(_) => false,
        }
}
