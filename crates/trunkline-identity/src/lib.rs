//! Who calls a gateway, and who they are to the servers behind it.
//!
//! - [`Gate`] knows a caller by the node's own token, a named key ([`Keys`]) or an OAuth token.
//! - [`Accounts`] keeps each user's own tokens and values for each server. A caller's token never gets there.

mod accounts;
mod gate;
mod keyring;
mod keys;
mod options;
mod reseal;
pub mod terminal;
mod token;

pub use accounts::{Access, Accounts, sign_in_tool};
pub use gate::Gate;
pub use keys::{Key, Keys};
pub use reseal::{Resealed, reseal};
pub use token::{OwnToken, carry_own_tokens};
pub use trunkline_oauth::asks_for_sign_in as needs_sign_in;

type Result<T, E = trunkline_proto::RpcError> = std::result::Result<T, E>;
