use std::sync::Arc;

use trunkline_core::sync::Mutex;
use trunkline_core::{BoxFuture, Context, User};
use trunkline_proto::{Object, Reply, Request, RpcError};

use super::input::Round;
use crate::{Result, Server};

/// One run of a handler. The attributes unpack it into a handler's parameters; a closure gets it whole.
#[derive(Clone)]
pub struct Call(pub(super) Arc<Running>);

trunkline_core::opaque_debug!(Call);

pub(super) struct Running {
    pub server: Server,
    pub request: Request,
    pub cx: Context,
    pub round: Mutex<Round>,
}

pub(super) type Handler = Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Object>> + Send + Sync>;

/// A handler's parameter that comes from the call, and not from its arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has the name of a type that comes from the call, and is not one",
    note = "if the client sends it, mark the parameter `#[argument]`"
)]
pub trait FromCall: Sized {
    /// Makes the value.
    fn from_call(call: &Call) -> Result<Self>;

    /// Checks at start-up that the server can provide it.
    fn check(_server: &Server) -> Result<()> {
        Ok(())
    }
}

impl Call {
    /// Takes a value from the call, such as [`Input`](crate::Input) or [`State`](crate::State).
    pub fn get<T: FromCall>(&self) -> Result<T> {
        T::from_call(self)
    }

    /// The request as it came.
    pub fn request(&self) -> &Request {
        &self.0.request
    }

    pub(super) fn begin(
        server: &Server,
        request: Request,
        cx: Context,
        in_task: bool,
    ) -> Result<Self, RpcError> {
        let round = Mutex::new(Round::resume(server, &request, &cx, in_task)?);
        Ok(Self(Arc::new(Running { server: server.clone(), request, cx, round })))
    }

    /// If the handler has asked anything, the questions are the reply, whatever it returned.
    pub(super) fn conclude(
        &self,
        returned: Result<Object>,
        on_failure: fn(&str) -> Reply,
    ) -> Result<Outcome, RpcError> {
        if let Some(interrupted) = self.0.round.lock().interruption(&self.0) {
            return interrupted;
        }
        returned
            .or_else(|error| error.into_protocol().map_or_else(|words| on_failure(&words), Err))
            .map(Outcome::Reply)
    }
}

pub(super) enum Outcome {
    Reply(Object),
    /// The handler wants to go on as a task, from this request.
    Detached(Request),
}

impl FromCall for Call {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(call.clone())
    }
}

impl FromCall for Server {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(call.0.server.clone())
    }
}

impl FromCall for Context {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(call.0.cx.clone())
    }
}

impl FromCall for User {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(User::clone(&call.0.cx.user))
    }
}
