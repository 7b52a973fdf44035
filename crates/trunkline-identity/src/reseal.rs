//! Moving what is at rest to a new secret, so that the old one can go.

use trunkline_core::Binding;
use trunkline_store::{Store, Value, params};

use crate::accounts::{self, Column};
use crate::{OwnToken, Result, token};

/// What [`reseal`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resealed {
    /// How many values it moved to the first secret.
    pub moved: u64,
    /// How many values none of the secrets opens. They are left as they are.
    pub unreadable: u64,
}

/// Has every node seal with the first secret of `TRUNKLINE_SECRET`, and moves to it all that is kept for good:
/// users' tokens and values, and the gateway's own tokens. Gateways may run meanwhile.
pub async fn reseal(store: &Store) -> Result<Resealed> {
    store.switch_secret().await?;
    store.migrate(accounts::TABLES).await?;
    let (mut done, mut after) = (Resealed::default(), (String::new(), String::new()));
    loop {
        let page = "SELECT tokens, entered, user_name, place FROM accounts
                    WHERE (user_name, place) > (?1, ?2) ORDER BY user_name, place LIMIT 256";
        let rows = store.query(page, params![&after.0, &after.1]).await?;
        if rows.is_empty() {
            break;
        }
        for row in rows {
            after = (row.get(2)?, row.get(3)?);
            for (column, update) in [
                (
                    Column::Tokens,
                    "UPDATE accounts SET tokens = ?1 WHERE tokens = ?2 AND user_name = ?3 AND place = ?4",
                ),
                (
                    Column::Entered,
                    "UPDATE accounts SET entered = ?1 WHERE entered = ?2 AND user_name = ?3 AND place = ?4",
                ),
            ] {
                let (binding, key) = (column.binding(&after.0, &after.1), params![&after.0, &after.1]);
                done.move_one(store, &binding, row.get(column as usize)?, update, key).await?;
            }
        }
    }
    if store.is_shared() {
        store.migrate(token::TABLES).await?;
        for own in OwnToken::ALL {
            let select = "SELECT max(sealed) FROM own_token WHERE id = ?1";
            let sealed = store.query(select, params![own as i64]).await?[0].get(0)?;
            let update = "UPDATE own_token SET sealed = ?1 WHERE sealed = ?2";
            done.move_one(store, &own.binding(), sealed, update, &[]).await?;
        }
    }
    store.sync().await?;
    Ok(done)
}

impl Resealed {
    /// `update` takes the new value, the old one, and `key`. It spares a value that has been written meanwhile.
    async fn move_one(
        &mut self,
        store: &Store,
        binding: &Binding,
        sealed: Option<String>,
        update: &'static str,
        key: &[Value<'_>],
    ) -> Result<()> {
        let Some(old) = sealed else { return Ok(()) };
        match store.resealed(binding, &old) {
            Ok(Some(new)) => {
                self.moved += store.execute(update, &[params![new, old], key].concat()).await? as u64
            }
            Ok(None) => {}
            Err(_) => self.unreadable += 1,
        }
        Ok(())
    }
}
