//! Narrowing the folder to a client's roots.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use trunkline::types::Root;
use trunkline::{BoxFuture, Call, Context, Input, Method, Object, Request, Result, State};

use super::folder::{Folder, Place, Scope, path_of};

const ANSWER_TIME: Duration = Duration::from_secs(5);
const MAX_CLIENTS: usize = 1024;
const MAX_ROOTS: usize = 256;
const QUESTION: &str = "roots";

/// The roots of the clients that stay connected, by the id of their connection.
#[derive(Default)]
pub struct KnownRoots(Mutex<HashMap<u64, Known>>);

struct Known {
    roots: Vec<Root>,
    /// Ready once the client has said that its roots have changed.
    changed: BoxFuture<'static, ()>,
}

/// What this call may use: the client's roots inside the folder, and all of it if there are none.
pub async fn scope(call: &Call) -> Result<Scope> {
    let (folder, cx) = (call.get::<State<Folder>>()?.0, call.get::<Context>()?);
    let params = &call.request().params;
    let roots = if !cx.capabilities.has(&["roots"]) {
        Vec::new()
    } else if cx.answerer.is_some() {
        call.get::<State<KnownRoots>>()?.of(&cx).await
    } else if params.has("requestState") || !call.request().method.may_ask() {
        // `Input` would ask again, and then fail the call, if the client came back without an answer.
        listed(&params.get_object("inputResponses").get_object(QUESTION))
    } else {
        call.get::<Input>()?.roots(QUESTION)?
    };
    Ok(Scope { roots: inside(&folder, &roots)?, folder })
}

impl KnownRoots {
    async fn of(&self, cx: &Context) -> Vec<Root> {
        let Some(client) = cx.client.clone() else { return ask(cx).await };
        let id = client.id;
        if let Some(roots) = self.0.lock().get_mut(&id).and_then(Known::current) {
            return roots;
        }
        let changed = Box::pin(async move { client.roots_changed.notified().await });
        let mut known = Known { roots: Vec::new(), changed };
        // Polled before the question, so that no change goes unseen.
        known.current();
        let roots = ask(cx).await;
        let mut all = self.0.lock();
        if all.len() >= MAX_CLIENTS {
            all.clear();
        }
        if !cx.cancel.is_cancelled() {
            all.insert(id, Known { roots: roots.clone(), ..known });
        }
        roots
    }
}

impl Known {
    fn current(&mut self) -> Option<Vec<Root>> {
        if self.changed.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending() {
            return Some(self.roots.clone());
        }
        self.changed = Box::pin(std::future::ready(()));
        None
    }
}

/// A client that fails to answer has no roots.
async fn ask(cx: &Context) -> Vec<Root> {
    let Some(answerer) = &cx.answerer else { return Vec::new() };
    let answer = tokio::time::timeout(ANSWER_TIME, answerer.answer(Request::bare(Method::ListRoots))).await;
    answer.ok().and_then(Result::ok).map(|answer| listed(&answer)).unwrap_or_default()
}

fn listed(answer: &Object) -> Vec<Root> {
    answer.get_items("roots").filter_map(|root| root.decode().ok()).collect()
}

fn inside(folder: &Folder, roots: &[Root]) -> Result<Vec<Place>> {
    if roots.len() > MAX_ROOTS {
        return Err(format!("The client has {} roots, and the limit is {MAX_ROOTS}.", roots.len()).into());
    }
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let paths: Vec<_> = roots.iter().filter_map(|root| path_of(&root.uri)).map(real).collect();
    if paths.iter().any(|path| folder.root.starts_with(path)) {
        return Ok(Vec::new());
    }
    let mut paths: Vec<_> = paths.iter().filter_map(|path| folder.relative(path)).collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    let open = |relative: PathBuf| match folder.dir.open_dir(&relative) {
        Ok(dir) => Ok(Place { base: Arc::new(dir), rest: PathBuf::new(), relative }),
        Err(error) => {
            Err(format!("The client's root {} is no usable folder: {error}", relative.display()).into())
        }
    };
    paths.into_iter().map(open).collect()
}
