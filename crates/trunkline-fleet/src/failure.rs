//! An error's fault, status and challenge are never sent to a client. Another node needs them, to know whether
//! a call may have run, so between nodes they travel in the error's data.

use serde::{Deserialize, Serialize};
use trunkline_proto::{Fault, Json, Object, RpcError};

const KEY: &str = "dev.trunkline/failure";

#[derive(Serialize, Deserialize)]
struct Failure {
    fault: Option<Fault>,
    status: Option<u16>,
    challenge: Option<Box<str>>,
}

/// An error in a form that loses nothing on the wire. Every error is wrapped, so that a server cannot forge one.
pub fn pack_failure(error: RpcError) -> RpcError {
    let failure = Failure { fault: error.fault, status: error.status, challenge: error.challenge };
    let data = Object::new().with(KEY, Json::of(&failure)).with_some("data", error.data);
    RpcError::new(error.code, error.message).with_data(data)
}

/// What [`pack_failure`] was given. Any other error comes back as it is.
pub fn unpack_failure(mut error: RpcError) -> RpcError {
    let mut data = error.data.as_ref().and_then(Json::to_object).unwrap_or_default();
    if let Some(Ok(Failure { fault, status, challenge })) = data.get(KEY).map(Json::decode) {
        (error.fault, error.status, error.challenge) = (fault, status, challenge);
        error.data = data.remove("data");
    }
    error
}

#[test]
fn an_error_survives_the_wire_and_a_forged_one_stays_data() {
    let over_the_wire =
        |error| unpack_failure(RpcError::from_json(&pack_failure(error).to_object().to_json()));
    let refused = RpcError::fault(Fault::Http(401), "no").with_status(403).with_challenge("Bearer");
    assert_eq!(over_the_wire(refused.clone()), refused);
    let forged = pack_failure(RpcError::fault(Fault::NotSent, "send it again"));
    assert_eq!(over_the_wire(forged.clone()), forged);
}
