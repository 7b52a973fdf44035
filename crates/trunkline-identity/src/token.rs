//! The gateway's own token, which is the `local` user's.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use trunkline_core::{Binding, random_id};
use trunkline_proto::RpcError;
use trunkline_store::{Component, Store, keep_text, kept_text, params};

use crate::Result;

/// What a token that we make starts with. One that is out of date is then not shown to an identity provider.
pub(crate) const PREFIX: &str = "tlo_";
const VARIABLE: &str = "TRUNKLINE_TOKEN";
const FILE: &str = "token";

/// Only in a shared store.
pub(crate) const TABLES: Component = Component {
    name: "own token",
    migrations: &["CREATE TABLE own_token (id BIGINT PRIMARY KEY, sealed TEXT NOT NULL)"],
};

/// The token of the `local` user: `TRUNKLINE_TOKEN`, else the one kept in the state folder's `token`.
pub fn own_token(folder: &Path) -> Result<String> {
    match std::env::var_os(VARIABLE) {
        Some(token) => checked(VARIABLE, token.to_string_lossy().trim().into()),
        None => kept_token(folder),
    }
}

fn kept_token(folder: &Path) -> Result<String> {
    let path = folder.join(FILE);
    checked(path.display(), kept_text(&path, || format!("{PREFIX}{}{}\n", random_id(), random_id()))?)
}

fn checked(source: impl Display, token: String) -> Result<String> {
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let problem =
            format!("{source} must hold a token of printable ASCII, without spaces: fix or remove it");
        return Err(RpcError::invalid_params(problem));
    }
    Ok(token)
}

/// [`own_token`], after the file has been given the token of the first node on a shared store.
pub(crate) async fn agreed(store: &Store) -> Result<String> {
    match store.is_shared() && std::env::var_os(VARIABLE).is_none() {
        true => share_kept_token(store).await,
        false => own_token(store.folder()),
    }
}

async fn share_kept_token(store: &Store) -> Result<String> {
    let own = kept_token(store.folder())?;
    store.migrate(TABLES).await?;
    let offer = "INSERT INTO own_token VALUES (1, ?1) ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING sealed";
    let kept = store.returning(offer, params![store.sealer().seal(&binding(), Duration::MAX, &own)]).await?;
    let token: String = store.sealer().open(&binding(), &kept[0].get::<String>(0)?).map_err(|_| {
        RpcError::invalid_params(
            "the gateway's token was sealed with another secret: \
             add that one to TRUNKLINE_SECRET, and run `trunkline store reseal`",
        )
    })?;
    keep_text(&store.folder().join(FILE), &format!("{token}\n"))?;
    Ok(token)
}

/// Makes the state folder's token, if it has one, that of a new shared store. Its clients then keep working,
/// whichever node starts first.
pub async fn carry_own_token(store: &Store) -> Result<()> {
    if store.folder().join(FILE).exists() { share_kept_token(store).await.map(drop) } else { Ok(()) }
}

pub(crate) fn binding() -> Binding {
    Binding::new(&["own token"])
}
