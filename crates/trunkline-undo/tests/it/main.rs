//! Changes real folders within covered calls, and takes the changes back.
#![cfg(unix)]

mod bench;
mod covering;
mod restoring;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline_config::settings::UndoSettings;
use trunkline_core::{BoxFuture, Context, Layer, Next, Service, Target, User};
use trunkline_proto::{Method, Object, Reply, Request};
use trunkline_store::Store;
use trunkline_testkit::Place;
use trunkline_undo::{Undo, UndoError, UndoLayer, with_call_id};

/// A server whose one call is this future.
struct Once(Mutex<Option<BoxFuture<'static, ()>>>);

impl Service for Once {
    fn call(&self, _: Request, _: Context) -> BoxFuture<'_, Reply> {
        let work = self.0.lock().take().unwrap();
        Box::pin(async {
            work.await;
            Ok(Object::new())
        })
    }
}

/// A folder `notes` with undo on, and a state folder.
#[derive(Clone)]
struct Desk {
    _root: Arc<tempfile::TempDir>,
    place: Place,
    notes: PathBuf,
    undo: Undo,
    settings: UndoSettings,
}

impl Desk {
    async fn new(place: &Place, script: &str) -> Self {
        let place = place.anew();
        let root = Arc::new(tempfile::tempdir().unwrap());
        let notes = root.path().canonicalize().unwrap().join("notes");
        fs::create_dir(&notes).unwrap();
        shell(&notes, script);
        Self { undo: open(&place).await, _root: root, place, notes, settings: UndoSettings::default() }
    }

    /// The same folders, as another process would open them.
    async fn reopened(&self) -> Self {
        Self { undo: open(&self.place).await, ..self.clone() }
    }

    async fn call(&self, id: &str, work: impl Future<Output = ()> + Send + 'static) -> Reply {
        let mut layer = UndoLayer::new(self.undo.clone(), self.settings.clone());
        layer.cover("notes", [self.notes.clone()]).unwrap();
        let layers: [Arc<dyn Layer>; 1] = [Arc::new(layer)];
        let target = Target { server: "notes".into(), name: "notes__edit".into(), ..Target::default() };
        let server = Once(Mutex::new(Some(Box::pin(work))));
        let next = Next::new(&target, &layers, &server);
        with_call_id(id.into(), next.call(Request::bare(Method::CallTool), Context::default())).await
    }

    async fn run(&self, id: &str, script: &str) -> Reply {
        let (notes, script) = (self.notes.clone(), script.to_owned());
        self.call(id, async move { shell(&notes, &script) }).await
    }

    async fn restore(&self, id: &str) -> Result<Option<String>, UndoError> {
        self.undo.restore(id, &User::local(), &self.settings).await
    }

    async fn changed(&self, id: &str) -> Vec<String> {
        let steps = self.undo.preview(id, &self.settings).await.unwrap().steps;
        steps.iter().map(|step| step.path.rsplit('/').next().unwrap().to_owned()).collect()
    }

    /// Each path's mode, count of names and content.
    fn picture(&self) -> BTreeMap<PathBuf, (u32, u64, Vec<u8>)> {
        let (mut picture, mut due) = (BTreeMap::new(), vec![self.notes.clone()]);
        while let Some(folder) = due.pop() {
            for path in folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
                let found = path.symlink_metadata().unwrap();
                let content = match path.read_link() {
                    Ok(target) => target.into_os_string().into_encoded_bytes(),
                    Err(_) => fs::read(&path).unwrap_or_default(),
                };
                due.extend(found.is_dir().then(|| path.clone()));
                picture.insert(path, (found.mode(), found.nlink(), content));
            }
        }
        picture
    }
}

async fn open(place: &Place) -> Undo {
    let store = Store::open_with(place.folder(), place.location(), place.secret()).await.unwrap();
    Undo::beside(&store).await.unwrap()
}

fn shell(folder: &Path, script: &str) {
    let status = std::process::Command::new("sh").args(["-ec", script]).current_dir(folder).status();
    assert!(status.unwrap().success(), "{script}");
}
