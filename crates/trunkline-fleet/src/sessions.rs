//! The table of legacy sessions: who holds each, and what the next holder needs.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, StatusCode, Uri, header};
use http_body_util::Full;
use parking_lot::Mutex;
use trunkline_core::{Binding, BoxFuture, CancellationToken};
use trunkline_http::server::{Body, Directory, Found};
use trunkline_proto::{Json, RpcError};
use trunkline_store::params;

use crate::peers::Search;
use crate::roll::Node;
use crate::{Fleet, Result};

const MAX_REMEMBERED: usize = 50_000;
/// Most sessions end on another node, unseen. Forgetting all of them costs each live one a query.
const MEMORY: Duration = Duration::from_secs(60);

/// Marks a request that another node has passed on. It is never passed further.
#[derive(Clone)]
pub(crate) struct PassedOn;

/// Where sessions were last found. A wrong entry costs one refusal.
#[derive(Default)]
pub(crate) struct Holders(Mutex<HashMap<String, Node>>);

impl Holders {
    fn remember(&self, key: &str, node: Node) {
        let mut known = self.0.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(key.into(), node);
    }

    pub async fn keep_forgetting(&self) {
        loop {
            tokio::time::sleep(MEMORY).await;
            *self.0.lock() = HashMap::new();
        }
    }
}

impl Directory for Fleet {
    fn enter<'a>(&'a self, key: &'a str, state: Option<Json>) -> BoxFuture<'a, Result<()>> {
        const ENTER: &str =
            "INSERT INTO sessions (key, node, state) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
        Box::pin(self.write_session(ENTER, key, state))
    }

    fn save<'a>(&'a self, key: &'a str, state: Option<Json>) -> BoxFuture<'a, Result<()>> {
        const SAVE: &str = "UPDATE sessions SET state = ?3 WHERE key = ?1 AND node = ?2";
        Box::pin(self.write_session(SAVE, key, state))
    }

    fn release<'a>(&'a self, key: &'a str, state: Option<Json>) -> BoxFuture<'a, Result<()>> {
        const RELEASE: &str = "UPDATE sessions SET node = NULL, state = ?3 WHERE key = ?1 AND node = ?2";
        Box::pin(self.write_session(RELEASE, key, state))
    }

    fn forget<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<()>> {
        const FORGET: &str = "DELETE FROM sessions WHERE key = ?1 AND (node IS NULL OR node = ?2)";
        Box::pin(async move {
            let own_id = self.roll.own_id();
            Ok(self.store.execute(FORGET, params![key, &*own_id]).await.map(drop)?)
        })
    }

    fn find<'a>(&'a self, key: &'a str, head: &'a Parts, body: Bytes) -> BoxFuture<'a, Result<Found>> {
        Box::pin(self.find_session(key, head, body))
    }

    fn tenure(&self) -> CancellationToken {
        self.roll.tenure().ended
    }

    fn catch_up(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.roll.catch_up())
    }

    fn leave(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.drain())
    }
}

impl Fleet {
    async fn write_session(&self, sql: &'static str, key: &str, state: Option<Json>) -> Result<()> {
        let sealed = state.map(|state| self.store.sealer().seal(&binding(key), Duration::MAX, &state));
        let own_id = self.roll.own_id();
        Ok(self.store.execute(sql, params![key, &*own_id, sealed]).await.map(drop)?)
    }

    async fn find_session(&self, key: &str, head: &Parts, body: Bytes) -> Result<Found> {
        const HOLDER: &str = "SELECT id, address FROM sessions LEFT JOIN nodes ON id = node
            WHERE key = ?1 AND (node IS NOT NULL OR state IS NOT NULL)";
        let misdirected = || Err(RpcError::internal("the session is not on this node").with_status(421));
        let (is_passed_on, mut search) = (head.extensions.get::<PassedOn>().is_some(), Search::new());
        if is_passed_on && self.leaving.is_cancelled() {
            return misdirected();
        }
        let mut known = self.holders.0.lock().get(key).cloned().filter(|_| !is_passed_on);
        loop {
            let (was_known, holder) = match known.take() {
                Some(node) => (true, Some(node)),
                None => match self.store.query(HOLDER, params![key]).await?.first() {
                    Some(row) => (false, Node::of(row)?),
                    None => return Ok(Found::Unknown),
                },
            };
            let Some(node) = holder.filter(|node| node.id != self.roll.own_id()) else {
                match self.take_over(key).await? {
                    Some(found) => return Ok(found),
                    None => search.wait(|| "the session keeps changing hands".into()).await?,
                }
                continue;
            };
            if is_passed_on {
                return misdirected();
            }
            let answer = self.ask(&node, passed_on(head, body.clone())?, &mut search).await;
            let has_it = matches!(&answer, Ok(Some(response)) if response.status() != StatusCode::NOT_FOUND);
            match has_it && head.method != http::Method::DELETE {
                true if was_known => {}
                true => self.holders.remember(key, node),
                false => _ = self.holders.0.lock().remove(key),
            }
            if let Some(response) = answer? {
                return Ok(Found::Answered(response.map(Body::wrap)));
            }
        }
    }

    /// Gives `None` if another node was quicker.
    async fn take_over(&self, key: &str) -> Result<Option<Found>> {
        const TAKE: &str = "UPDATE sessions SET node = ?2, moves = moves + 1, orphaned = NULL
            WHERE key = ?1 AND (node IS NULL OR node = ?2) RETURNING state, moves";
        let own_id = self.roll.own_id();
        let Some(row) = self.store.returning(TAKE, params![key, &*own_id]).await?.pop() else {
            return Ok(None);
        };
        let sealed: Option<String> = row.get(0)?;
        Ok(Some(match sealed.and_then(|sealed| self.store.sealer().open(&binding(key), &sealed).ok()) {
            Some(state) => Found::Ours { state, moves: row.get::<i64>(1)?.unsigned_abs() },
            None => self.forget(key).await.map(|()| Found::Unknown)?,
        }))
    }
}

fn binding(key: &str) -> Binding {
    Binding::new(&["session", key])
}

/// The holder checks the request as its own: Host, Origin and token.
fn passed_on(head: &Parts, body: Bytes) -> Result<Request<Full<Bytes>>> {
    let host = head.headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let uri = Uri::builder()
        .scheme("https")
        .authority(host.or(head.uri.authority().map(|named| named.as_str())).unwrap_or_default())
        .path_and_query(head.uri.path_and_query().map_or("/", |path| path.as_str()));
    let mut request = Request::new(Full::new(body));
    *request.uri_mut() = uri.build().map_err(RpcError::invalid_request)?;
    (*request.method_mut(), *request.headers_mut()) = (head.method.clone(), head.headers.clone());
    // These are about the client's own connection, and hyper warns of each that it has to drop.
    for name in [header::CONNECTION, header::TRANSFER_ENCODING, header::TE, header::UPGRADE] {
        request.headers_mut().remove(name);
    }
    Ok(request)
}
