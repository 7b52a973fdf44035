//! `${user:NAME}` in an entry's `env` and `headers`.

use trunkline_config::Launch;
use trunkline_proto::RpcError;

use super::record::Values;
use crate::Result;

const OPENING: &str = "${user:";
const MAX_VALUE_BYTES: usize = 8 << 10;

/// The names of the values that each user enters for this server, in alphabetical order.
pub fn user_variables(launch: &Launch) -> Vec<String> {
    let mut names: Vec<String> = (launch.pairs().iter().flat_map(|(_, text)| text.split(OPENING).skip(1)))
        .filter_map(|rest| Some(rest.split_once('}')?.0.into()))
        .collect();
    names.sort();
    names.dedup();
    names
}

/// The entry with a user's values, if they have entered them all. A value is never expanded in its turn.
pub fn fill(launch: &Launch, values: &Values) -> Option<Launch> {
    let mut launch = launch.clone();
    let (Launch::Command { env: pairs, .. } | Launch::Url { headers: pairs, .. }) = &mut launch;
    for (_, text) in pairs {
        let mut parts = text.split(OPENING);
        let mut filled = parts.next()?.to_owned();
        for part in parts {
            match part.split_once('}') {
                Some((name, rest)) => filled.extend([values.get(name)?, rest]),
                None => filled.extend([OPENING, part]),
            }
        }
        *text = filled;
    }
    Some(launch)
}

/// The values that the entry needs, out of what was `entered`. Each is one line, so it cannot add a header.
pub fn checked(launch: &Launch, entered: impl Fn(&str) -> Option<String>) -> Result<Values> {
    let check = |name: String| match entered(&name).as_deref().map(str::trim) {
        Some(value) if (1..=MAX_VALUE_BYTES).contains(&value.len()) && !value.contains(char::is_control) => {
            Ok((name, value.into()))
        }
        _ => {
            Err(RpcError::invalid_params(format!("{name} must be one line, of 1 to {MAX_VALUE_BYTES} bytes")))
        }
    };
    user_variables(launch).into_iter().map(check).collect()
}
