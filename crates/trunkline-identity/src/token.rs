//! The gateway's own two tokens. Both are the user `local`, and only one is an administrator's.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use trunkline_core::{Binding, random_id};
use trunkline_proto::RpcError;
use trunkline_store::{Component, Store, keep_text, kept_text, params};

use crate::Result;

/// What a token that we make starts with. One that is out of date is then not shown to an identity provider.
pub(crate) const PREFIX: &str = "tlo_";

/// Only in a shared store.
pub(crate) const TABLES: Component = Component {
    name: "own token",
    migrations: &["CREATE TABLE own_token (id BIGINT PRIMARY KEY, sealed TEXT NOT NULL)"],
};

/// One of the gateway's own tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnToken {
    /// For an agent: it calls servers, and administers nothing.
    Caller = 1,
    /// For a person: it also approves, blocks, and reads the audit log.
    Admin = 2,
}

impl OwnToken {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Caller, Self::Admin];

    /// The variable that sets it.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Caller => "TRUNKLINE_TOKEN",
            Self::Admin => "TRUNKLINE_ADMIN_TOKEN",
        }
    }

    /// The file in the state folder that keeps it otherwise.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Caller => "token",
            Self::Admin => "admin-token",
        }
    }

    /// The token: its variable, else its file, which is made if need be.
    pub fn read(self, folder: &Path) -> Result<String> {
        match std::env::var_os(self.variable()) {
            Some(token) => checked(self.variable(), token.to_string_lossy().trim().into()),
            None => self.kept(folder),
        }
    }

    fn kept(self, folder: &Path) -> Result<String> {
        let path = folder.join(self.file_name());
        checked(path.display(), kept_text(&path, || format!("{PREFIX}{}{}\n", random_id(), random_id()))?)
    }

    /// As [`Self::read`], after the file has been given the token of the first node on a shared store.
    pub(crate) async fn agreed(self, store: &Store) -> Result<String> {
        match store.is_shared() && std::env::var_os(self.variable()).is_none() {
            true => self.share(store).await,
            false => self.read(store.folder()),
        }
    }

    async fn share(self, store: &Store) -> Result<String> {
        let own = store.sealer().seal(&self.binding(), Duration::MAX, &self.kept(store.folder())?);
        store.migrate(TABLES).await?;
        let offer =
            "INSERT INTO own_token VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET id = ?1 RETURNING sealed";
        let kept = store.returning(offer, params![self as i64, own]).await?;
        let token: String =
            store.sealer().open(&self.binding(), &kept[0].get::<String>(0)?).map_err(|_| {
                RpcError::invalid_params(
                    "the gateway's token was sealed with another secret: \
                 add that one to TRUNKLINE_SECRET, and run `trunkline store reseal`",
                )
            })?;
        keep_text(&store.folder().join(self.file_name()), &format!("{token}\n"))?;
        Ok(token)
    }

    pub(crate) fn binding(self) -> Binding {
        Binding::new(&[match self {
            Self::Caller => "own token",
            Self::Admin => "admin token",
        }])
    }
}

fn checked(source: impl Display, token: String) -> Result<String> {
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let problem =
            format!("{source} must hold a token of printable ASCII, without spaces: fix or remove it");
        return Err(RpcError::invalid_params(problem));
    }
    Ok(token)
}

/// Makes the state folder's tokens, if it has any, those of a new shared store. Their holders then keep working,
/// whichever node starts first.
pub async fn carry_own_tokens(store: &Store) -> Result<()> {
    for token in OwnToken::ALL.into_iter().filter(|token| store.folder().join(token.file_name()).exists()) {
        token.share(store).await?;
    }
    Ok(())
}
