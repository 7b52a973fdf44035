//! Telling subscribers that a file has changed. Only folders with a subscriber are watched.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;
use trunkline::{Call, Result, Server, State};

use super::folder::{Folder, path_of};

/// Changes within this time make one notice.
const SETTLE_TIME: Duration = Duration::from_millis(50);

/// By watched folder: the path that each subscription there is for, and its signal.
type Signals = HashMap<PathBuf, Vec<(PathBuf, Arc<Notify>)>>;

#[derive(Default)]
pub struct Watches {
    watcher: Mutex<Option<RecommendedWatcher>>,
    /// Under a lock of its own, since the watcher's methods wait for the thread that reads this.
    signals: Arc<Mutex<Signals>>,
}

/// It ends when it is dropped.
pub struct Subscription {
    watches: Arc<Watches>,
    folder: PathBuf,
    signal: Arc<Notify>,
    announcer: tokio::task::AbortHandle,
}

/// Watches a file, which need not exist yet, or what is directly in a folder.
pub fn subscribe(uri: &str, call: Call) -> Result<Subscription> {
    let (served, watches) = (call.get::<State<Folder>>()?, call.get::<State<Watches>>()?.0);
    let path = real_path(&served, uri).ok_or("not in the served folder")?;
    // An atomic write makes a new file, which a watch on the old one would miss.
    let folder = path.parent().filter(|_| !path.is_dir()).unwrap_or(&path).to_owned();
    let signal = Arc::new(Notify::new());
    {
        let mut watcher = watches.watcher.lock();
        let watcher = match &mut *watcher {
            Some(watcher) => watcher,
            none => {
                let signals = watches.signals.clone();
                none.insert(notify::recommended_watcher(move |event| wake(&signals.lock(), event))?)
            }
        };
        watcher.watch(&folder, RecursiveMode::NonRecursive)?;
        watches.signals.lock().entry(folder.clone()).or_default().push((path, signal.clone()));
    }
    let announcer = tokio::spawn(announce(call.get()?, uri.into(), signal.clone())).abort_handle();
    Ok(Subscription { watches, folder, signal, announcer })
}

fn real_path(served: &Folder, uri: &str) -> Option<PathBuf> {
    let relative = Path::new(".").join(served.relative(&path_of(uri)?)?);
    let to_come = || Some(served.dir.canonicalize(relative.parent()?).ok()?.join(relative.file_name()?));
    let real = served.dir.canonicalize(&relative).ok().or_else(to_come)?;
    Some(served.root.join(real).components().collect())
}

fn wake(signals: &Signals, event: notify::Result<Event>) {
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
        // Events were lost, so anything may have changed.
        return signals.values().flatten().for_each(|(_, signal)| signal.notify_one());
    };
    for changed in event.paths.iter().filter(|_| !event.kind.is_access()) {
        let near = changed.ancestors().take(2).filter_map(|folder| signals.get(folder)).flatten();
        let concerned = near.filter(|(path, _)| changed.starts_with(path) || path.starts_with(changed));
        concerned.for_each(|(_, signal)| signal.notify_one());
    }
}

async fn announce(server: Server, uri: String, signal: Arc<Notify>) {
    loop {
        signal.notified().await;
        tokio::time::sleep(SETTLE_TIME).await;
        // What was signalled meanwhile is covered by this notice.
        std::pin::pin!(signal.notified()).enable();
        server.resource_updated(&uri);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.announcer.abort();
        let (mut watcher, mut signals) = (self.watches.watcher.lock(), self.watches.signals.lock());
        let Some(here) = signals.get_mut(&self.folder) else { return };
        here.retain(|(_, signal)| !Arc::ptr_eq(signal, &self.signal));
        if here.is_empty() {
            signals.remove(&self.folder);
            drop(signals);
            // The folder may be gone, and its watch with it.
            _ = watcher.as_mut().map(|watcher| watcher.unwatch(&self.folder));
        }
    }
}
