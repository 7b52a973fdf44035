use std::time::Duration;

use trunkline_proto::{Fault, MessageLimits, RpcError};

/// Bounds on what one peer can make us hold or wait for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The size and depth of a message.
    pub message: MessageLimits,
    /// The most rounds of questions in one call.
    pub max_rounds: usize,
    /// How long sealed state, parked calls and open questions last.
    pub state_lifetime: Duration,
    /// The most calls that wait for answers on one connection to a legacy server.
    pub max_parked_calls: usize,
    /// The most calls in progress, and the most subscriptions, on one session or connection.
    pub max_calls: usize,
    /// How many bytes may wait for a receiver before it is cut off.
    pub max_queue_bytes: usize,
    /// How long a server may stay silent in a call. Progress starts the count again.
    pub call_timeout: Duration,
    /// How long a call may take in all.
    pub max_call_time: Duration,
    /// How long a server may take to start and to answer the handshake.
    pub start_timeout: Duration,
    /// The most items on a page of a list. Some clients never ask for a second page.
    pub page_size: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: MessageLimits::default(),
            max_rounds: 10,
            state_lifetime: Duration::from_secs(600),
            max_parked_calls: 256,
            max_calls: 4096,
            max_queue_bytes: 64 << 20,
            call_timeout: Duration::from_secs(300),
            max_call_time: Duration::from_secs(3600),
            start_timeout: Duration::from_secs(120),
            page_size: 10_000,
        }
    }
}

impl Limits {
    pub(crate) fn call_too_long(&self) -> RpcError {
        let why = format_args!("timed out: the call has run for {:?} (maxCallSeconds)", self.max_call_time);
        RpcError::fault(Fault::TimedOut, why)
    }

    /// The refusal of a call that has had all its rounds.
    pub fn too_many_rounds(&self) -> RpcError {
        let limit = self.max_rounds;
        RpcError::internal(format_args!("the server still asks after {limit} rounds (maxRounds)"))
    }
}
