//! Keys and entered values, on a real store. Signing in at a provider is in the program's tests.

mod accounts;
#[cfg(unix)]
mod fleet;
mod keys;

use std::sync::Arc;

use trunkline_identity::{Gate, Key, Keys};
use trunkline_store::Store;
use trunkline_testkit::Place;

const ORIGIN: &str = "https://gateway.example";

struct Node {
    place: Place,
    store: Store,
    gate: Arc<Gate>,
    /// Has connections of its own, as the `keys` command has.
    keys: Keys,
}

impl Node {
    async fn start(place: &Place) -> Self {
        let open = async || Store::open_with(place.folder(), place.location(), place.secret()).await.unwrap();
        let (store, keys) = (open().await, Keys::open(&open().await).await.unwrap());
        Self { gate: Gate::open(&store, None, ORIGIN).await.unwrap(), place: place.clone(), store, keys }
    }

    async fn key(&self, name: &str) -> String {
        self.keys.add(Key::new(name), false).await.unwrap()
    }

    async fn has_stored(&self, secret: &str) -> bool {
        if self.store.is_shared() {
            let all = "SELECT CAST(schema_to_xml(current_schema(), true, false, '') AS TEXT)";
            return self.store.query(all, &[]).await.unwrap()[0].get::<String>(0).unwrap().contains(secret);
        }
        let mut files = self.place.folder().read_dir().unwrap();
        files.any(|file| {
            String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(secret)
        })
    }
}
