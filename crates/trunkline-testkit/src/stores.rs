//! Running one test on both kinds of store.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

/// A value for `TRUNKLINE_SECRET`.
pub const SECRET: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";

/// Where one node finds a test's own store.
#[derive(Clone, Debug)]
pub struct Place {
    folder: Arc<TempDir>,
    url: Option<String>,
}

impl Place {
    /// A new state folder, for SQLite.
    pub fn sqlite() -> Self {
        Self { folder: tempfile::tempdir().expect("a temporary folder").into(), url: None }
    }

    /// A new state folder, and the PostgreSQL database at `url`.
    pub fn at(url: String) -> Self {
        Self { url: Some(url), ..Self::sqlite() }
    }

    /// A new database in the server that the tests share, if PostgreSQL is installed.
    #[cfg(unix)]
    pub fn postgres() -> Option<Self> {
        Some(Self::at(crate::Postgres::shared()?.new_database()))
    }

    /// A new and empty store of the same kind.
    pub fn anew(&self) -> Self {
        #[cfg(unix)]
        if self.url.is_some() {
            return Self::postgres().expect("PostgreSQL has been found");
        }
        Self::sqlite()
    }

    /// The same store for another process. On PostgreSQL, that has a state folder of its own.
    pub fn for_another_node(&self) -> Self {
        self.url.clone().map_or_else(|| self.clone(), Self::at)
    }

    /// The state folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The `store` setting, and the folder of the config that has it.
    pub fn location(&self) -> Option<(&str, &Path)> {
        Some((self.url.as_deref()?, self.folder()))
    }

    /// What `TRUNKLINE_SECRET` would be: nothing for SQLite.
    pub fn secret(&self) -> Option<&'static str> {
        self.url.as_ref().map(|_| SECRET)
    }
}

/// Makes two tests of each named `async fn(Place)`: one on SQLite and one on PostgreSQL.
#[macro_export]
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test($crate::Place::sqlite()).await
            }
        )*}

        #[cfg(unix)]
        mod postgres {$(
            #[tokio::test]
            async fn $test() {
                if let Some(place) = $crate::Place::postgres() {
                    super::$test(place).await
                }
            }
        )*}
    };
}
