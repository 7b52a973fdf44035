//! The table of homes: on which node each copy of a server runs. The first node to need a copy becomes its
//! home, and the others borrow it: a stream of messages to that node stands in for the server.

use std::sync::Arc;

use http::{HeaderName, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use trunkline_core::accept::{Host, serve_stream};
use trunkline_core::{Binding, BoxFuture, User};
use trunkline_http::server::{Response, text};
use trunkline_proto::{Fault, Json, RpcError, headers};
use trunkline_store::{Heard, Hearer, params};

use crate::peers::Search;
use crate::roll::Node;
use crate::{Fleet, Result, Tenure, pack_failure, unpack_failure};

/// What is wanted, in a request; what is lent, in its response.
const TERMS: HeaderName = HeaderName::from_static("trunkline-terms");
const TOPIC: &str = "homes";

/// One user's copy of a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerCopy {
    /// The server's name.
    pub server: String,
    /// Stands for its command or URL. Nodes that disagree on that each run their own.
    pub launch: String,
    /// Whose it is.
    pub user: String,
    /// Whether it is offered roots, should it have to be started.
    pub has_roots: bool,
}

/// Where a copy lives.
pub enum Home {
    /// On this node, for as long as this tenure.
    Here(Tenure),
    /// On another, which has lent it.
    Elsewhere(Loan),
}

/// The way to a copy on another node.
pub struct Loan {
    /// That node's id.
    pub node: Arc<str>,
    /// Where it listens for other nodes.
    pub address: Arc<str>,
    /// [`Lent::about`].
    pub about: Json,
    /// Takes and gives messages as a server on stdio does.
    pub stream: TokioIo<Upgraded>,
}

/// What a home node gives a borrower.
pub struct Lent {
    /// Answers for the copy.
    pub host: Host,
    /// What the borrower should know of it.
    pub about: Json,
}

/// Has the copies that live on this node.
pub trait Lender: Send + Sync + 'static {
    /// Starts the copy if need be. Gives `None` if it does not run here.
    fn lend<'a>(&'a self, copy: &'a ServerCopy) -> BoxFuture<'a, Result<Option<Lent>>>;
}

/// What one node tells all the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum News {
    /// A copy no longer lists what a fresh one would, so every node must follow it.
    Diverged(ServerCopy),
    /// An administrator has restarted the server with this name.
    Restart(String),
}

/// The other nodes' [`News`].
pub struct Newsfeed {
    fleet: Arc<Fleet>,
    hearer: Hearer,
    is_behind: bool,
}

impl ServerCopy {
    fn key(&self) -> String {
        Binding::new(&[&self.server, &self.launch, &self.user]).to_text()
    }
}

impl Fleet {
    /// Finds a copy's home, and makes it this node if it has none.
    pub async fn home_of(&self, copy: &ServerCopy) -> Result<Home> {
        // A node that is leaving claims nothing, and runs what it still needs for itself alone.
        const CLAIM: &str = "INSERT INTO homes (key, node) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        const HOME: &str = "SELECT id, address FROM homes JOIN nodes ON id = node WHERE key = ?1";
        let (key, mut search) = (copy.key(), Search::new());
        loop {
            let tenure = self.tenure();
            let home = self.store.query(HOME, params![&key]).await?.first().map_or(Ok(None), Node::of)?;
            match home {
                Some(node) if node.id != tenure.node => {
                    if let Some(response) = self.ask(&node, request_for(copy, false), &mut search).await? {
                        return loan(node, response).await.map(Home::Elsewhere);
                    }
                }
                None if !self.leaving.is_cancelled() => {
                    self.store.execute(CLAIM, params![&key, &*tenure.node]).await?;
                }
                _ => return Ok(Home::Here(tenure)),
            }
        }
    }

    /// The copy on the node that asked a question, which may be its home no longer. `None` if that node has gone.
    pub async fn former_home(&self, node: &str, copy: &ServerCopy) -> Option<Loan> {
        let node = self.roll.look_up(node).await.ok()??;
        let response = self.peers.send(&self.roll, &node, request_for(copy, true)).await.ok()?;
        loan(node, response).await.ok()
    }

    /// Frees a copy that this node has no such server for.
    pub async fn give_up_home(&self, copy: &ServerCopy) -> Result<()> {
        const GIVE_UP: &str = "DELETE FROM homes WHERE key = ?1 AND node = ?2";
        let own_id = self.roll.own_id();
        Ok(self.store.execute(GIVE_UP, params![copy.key(), &*own_id]).await.map(drop)?)
    }

    pub(crate) async fn give_up_homes(&self) {
        self.leaving.cancel();
        let own_id = self.roll.own_id();
        // If this fails, they are free once this node has gone.
        let _ = self.store.execute("DELETE FROM homes WHERE node = ?1", params![&*own_id]).await;
    }

    pub(crate) async fn lend(&self, mut request: Request<Incoming>, lender: &dyn Lender) -> Response {
        let Some((copy, resumes)) = terms(request.headers()).and_then(|terms| terms.decode().ok()) else {
            return text(400, "the request names no server");
        };
        // A drain waits for a loan whose server is still starting, too.
        let _preparing = self.loans.token();
        let lent = match (self.leaving.is_cancelled(), resumes) {
            // A claim that was on its way as this node began to leave may have outlasted the others.
            (true, false) => self.give_up_home(&copy).await.map(|()| None),
            _ => lender.lend(&copy).await,
        };
        let Lent { host, about } = match lent {
            Ok(Some(lent)) => lent,
            Ok(None) => return text(421, "the server does not run on this node"),
            Err(error) => return text(502, pack_failure(error).to_object().to_json().to_string()),
        };
        let (opening, closing) = (hyper::upgrade::on(&mut request), self.closing.clone());
        self.loans.spawn(async move {
            let Ok(stream) = opening.await else { return };
            let (reader, writer) = tokio::io::split(TokioIo::new(stream));
            let _ = serve_stream(host.into(), User::named(copy.user).into(), reader, writer, &closing).await;
        });
        let mut response = text(200, "");
        response.headers_mut().extend(headers::encode(about.text()).parse().map(|about| (TERMS, about)));
        response
    }

    /// Tells the other nodes. That a copy has diverged is kept too, for nodes that join later.
    pub async fn tell(&self, news: &News) -> Result<()> {
        if let News::Diverged(copy) = news {
            const FOLLOW: &str = "UPDATE homes SET followed = ?2 WHERE key = ?1";
            self.store.execute(FOLLOW, params![copy.key(), Json::of(news).to_string()]).await?;
        }
        Ok(self.store.announce(TOPIC, Json::of(&(&*self.roll.own_id(), news)).text()).await?)
    }

    /// What the other nodes tell, beginning with the copies that have diverged so far.
    pub fn news(self: &Arc<Self>) -> Newsfeed {
        Newsfeed { fleet: self.clone(), hearer: self.store.hear(TOPIC), is_behind: true }
    }
}

impl Newsfeed {
    /// Waits for news. Some may come twice.
    pub async fn next(&mut self) -> Vec<News> {
        const FOLLOWED: &str = "SELECT followed FROM homes WHERE followed IS NOT NULL AND node <> ?1";
        loop {
            let own_id = self.fleet.roll.own_id();
            if self.is_behind
                && let Ok(rows) = self.fleet.store.query(FOLLOWED, params![&*own_id]).await
            {
                self.is_behind = false;
                return rows.iter().filter_map(|row| read(&row.get::<String>(0).ok()?)).collect();
            }
            match self.hearer.next().await {
                Heard::Missed => self.is_behind = true,
                Heard::Text(text) => match read::<(String, News)>(&text) {
                    Some((teller, news)) if *teller != *own_id => return vec![news],
                    _ => {}
                },
            }
        }
    }
}

/// A later version may tell what this one does not know.
fn read<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    Json::parse(text).ok()?.decode().ok()
}

fn terms(all: &http::HeaderMap) -> Option<Json> {
    Json::parse(&headers::decode(all.get(TERMS)?.as_bytes())?).ok()
}

fn request_for(copy: &ServerCopy, resumes: bool) -> Request<Full<bytes::Bytes>> {
    let request =
        Request::connect("server:0").header(TERMS, &*headers::encode(Json::of(&(copy, resumes)).text()));
    request.body(Full::default()).expect("the header is encoded")
}

async fn loan(node: Node, response: http::Response<Incoming>) -> Result<Loan> {
    let broken =
        |error| RpcError::fault(Fault::NotSent, format_args!("the node at {}: {error}", node.address));
    if response.status() != StatusCode::OK {
        let body = response.into_body().collect().await.map_err(broken)?.to_bytes();
        let said = String::from_utf8_lossy(&body);
        return Err(unpack_failure(RpcError::from_json(&Json::parse(&said).unwrap_or(Json::string(&said)))));
    }
    let about = terms(response.headers()).unwrap_or(Json::NULL);
    let stream = TokioIo::new(hyper::upgrade::on(response).await.map_err(broken)?);
    Ok(Loan { node: node.id, address: node.address, about, stream })
}
