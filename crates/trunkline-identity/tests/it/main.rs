//! Keys and entered values, on a real store. Signing in at a provider is in the program's tests.

mod accounts;
mod keys;

use std::sync::Arc;

use trunkline_identity::{Gate, Key, Keys};
use trunkline_store::Store;

const ORIGIN: &str = "https://gateway.example";

struct Node {
    folder: tempfile::TempDir,
    store: Store,
    gate: Arc<Gate>,
    /// Has connections of its own, as the `keys` command has.
    keys: Keys,
}

impl Node {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None).await.unwrap();
        let keys = Keys::open(&Store::open(folder.path(), None).await.unwrap()).await.unwrap();
        Self { gate: Gate::open(&store, None, ORIGIN).await.unwrap(), folder, store, keys }
    }

    async fn key(&self, name: &str) -> String {
        self.keys.add(Key::new(name), false).await.unwrap()
    }

    fn has_on_disk(&self, secret: &str) -> bool {
        let mut files = self.folder.path().read_dir().unwrap();
        files.any(|file| {
            String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(secret)
        })
    }
}
