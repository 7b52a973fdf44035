//! What administrators can do, as methods of a service. None of it is a tool, so no model is offered it.

use std::sync::Arc;

use trunkline_core::{BoxFuture, Context, Service};
use trunkline_proto::{Json, Method, Object, Reply, Request, Revision, RpcError};
use trunkline_store::now_ms;

use crate::audit::{self, End, HiddenKeys, Outcome, Start};
use crate::{Shared, text};

/// The names of the methods of [`Guards::admin`](crate::Guards::admin).
pub mod method {
    /// Takes an [`AuditQuery`](crate::AuditQuery), and gives an [`AuditPage`](crate::AuditPage).
    pub const AUDIT: &str = "trunkline/audit";
    /// Takes an optional earlier `head`, and gives a [`Verification`](crate::Verification).
    pub const VERIFY: &str = "trunkline/audit/verify";
    /// Takes `before`, in milliseconds since 1970, and gives the number of `calls` deleted.
    pub const PRUNE: &str = "trunkline/audit/prune";
    /// Gives the [`Waiting`](crate::Waiting) calls, as `waiting`.
    pub const WAITING: &str = "trunkline/waiting";
    /// Takes a waiting call's `id`, and gives the [`Waiting`](crate::Waiting).
    pub const APPROVE: &str = "trunkline/approve";
    /// As [`APPROVE`], but refuses the call.
    pub const DECLINE: &str = "trunkline/decline";
    /// Gives the [`Block`](crate::Block)s in force, as `blocks`.
    pub const BLOCKS: &str = "trunkline/blocks";
    /// Takes a [`Block`](crate::Block), and sets it.
    pub const BLOCK: &str = "trunkline/block";
    /// Takes a [`Block`](crate::Block), and lifts it.
    pub const LIFT: &str = "trunkline/lift";
    /// Gives the latest [`UndoableCall`](crate::UndoableCall)s, as `calls`.
    pub const UNDOABLE: &str = "trunkline/undo/list";
    /// Takes a call's `id`, and gives a [`Preview`](crate::Preview) of undoing it.
    pub const PREVIEW: &str = "trunkline/undo/preview";
    /// Takes a call's `id`, and undoes it. Gives the `id` that undoes that, unless nothing was left to do.
    pub const UNDO: &str = "trunkline/undo";
    /// Takes `days`, forgets how to undo older calls, and gives the number of `calls`.
    pub const FORGET: &str = "trunkline/undo/prune";
}

/// Ends the refusal of a caller who is no administrator.
pub const FOR_ADMINISTRATORS: &str = "for administrators only. Send the administrator's token, which is \
    TRUNKLINE_ADMIN_TOKEN or the file `admin-token` in the state folder, or a key that was made with --admin";

const MAX_PARAMS_BYTES: usize = 4096;
const MAX_UNDOABLE_LISTED: u32 = 50;

pub(crate) struct Admin(pub Arc<Shared>);

impl Admin {
    async fn answer(&self, request: &Request, cx: &Context) -> Reply {
        let Shared { store, audit, blocks, approvals, undo, .. } = &*self.0;
        let (name, params, user) = (request.method.as_str(), &request.params, &*cx.user);
        // A rule may name approvers who administer nothing else.
        let is_open = matches!(name, method::WAITING | method::APPROVE | method::DECLINE)
            || request.method == Method::Discover;
        if !user.is_admin && !is_open {
            return Err(RpcError::denied(format_args!("{} is {FOR_ADMINISTRATORS}", text::clip(name, 64))));
        }
        if params.size_hint() > MAX_PARAMS_BYTES {
            return Err(RpcError::invalid_params(format_args!(
                "the parameters are over {MAX_PARAMS_BYTES} bytes"
            )));
        }
        let undo_settings = self.0.undo_settings.lock().clone();
        let require = |key| {
            params.get(key).ok_or_else(|| RpcError::invalid_params(format_args!("{name} needs `{key}`")))
        };
        Ok(match name {
            _ if request.method == Method::Discover => Object::new()
                .with("supportedVersions", Json::of(&[Revision::LATEST.as_str()]))
                .with("capabilities", Json::EMPTY_OBJECT)
                .uncached(),
            method::AUDIT => {
                // On a full disk, what is committed can still be read.
                let _ = audit.commit().await;
                Object::of(&audit::query(store, &params.decode()?).await?)
            }
            method::VERIFY => Object::of(&audit::verify(store, params.get_str("head").as_deref()).await?),
            method::PRUNE => {
                Object::new().with("calls", audit::prune(audit, require("before")?.decode()?).await?)
            }
            method::WAITING => Object::new().with("waiting", Json::of(&approvals.waiting(user).await?)),
            method::APPROVE | method::DECLINE => Object::of(
                &approvals.decide(&request.require_str("id")?, name == method::APPROVE, user).await?,
            ),
            method::BLOCKS => Object::new().with("blocks", Json::of(&blocks.list().await?)),
            method::BLOCK => blocks.add(&params.decode()?, user).await.map(|()| Object::new())?,
            method::LIFT => blocks.lift(&params.decode()?).await.map(|()| Object::new())?,
            method::UNDOABLE => {
                Object::new().with("calls", Json::of(&undo.recent(MAX_UNDOABLE_LISTED).await?))
            }
            method::PREVIEW => Object::of(&undo.preview(&request.require_str("id")?, &undo_settings).await?),
            method::UNDO => Object::new()
                .with_some("id", undo.restore(&request.require_str("id")?, user, &undo_settings).await?),
            method::FORGET => {
                Object::new().with("calls", undo.prune(require("days")?.decode()?).await? as u64)
            }
            _ => return Err(RpcError::method_not_found(&request.method)),
        })
    }
}

impl Service for Admin {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let mut result = self.answer(&request, &cx).await?;
            // An approval is recorded with the call that it lets through.
            if matches!(
                request.method.as_str(),
                method::BLOCK | method::LIFT | method::PRUNE | method::UNDO | method::FORGET
            ) {
                self.0.record(&cx, request.method.as_str(), &request.params).await;
            }
            result.set("resultType", "complete");
            Ok(result)
        })
    }
}

impl Shared {
    /// Records what an administrator has done. It stays done if that fails.
    async fn record(&self, cx: &Context, action: &str, params: &Object) {
        let start = Start {
            time: now_ms(),
            user: &cx.user,
            client: cx.client_info.as_ref(),
            kind: "admin",
            server: "",
            name: action,
            rule: None,
            approved_by: None,
            arguments: &params.to_json(),
            max_argument_bytes: MAX_PARAMS_BYTES,
            masker: &self.secrets.masker(&cx.user.name),
            hidden_keys: &HiddenKeys::new(&[]),
        };
        if let Err(error) =
            self.audit.start(&start, Some(&End { outcome: Outcome::Ok, micros: 0, detail: None })).await
        {
            tracing::warn!("{action} is done, but not in the audit log: {error}");
        }
    }
}
