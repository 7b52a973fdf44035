//! Gateways that share PostgreSQL.
//!
//! Some things live in one process: a legacy session, and a copy of a server that keeps state. A row in the
//! database says which node holds each, and the other nodes reach it there, over HTTP/2 with mutual TLS.
//! The database alone decides: nodes hold no election, and tell each other nothing about who is alive.

mod door;
mod failure;
mod homes;
mod peers;
mod questions;
mod roll;
mod sessions;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;
use trunkline_core::CancellationToken;
use trunkline_proto::RpcError;
use trunkline_store::Store;

pub use crate::failure::{pack_failure, unpack_failure};
pub use crate::homes::{Home, Lender, Lent, Loan, News, Newsfeed, ServerCopy};
pub use crate::questions::OpenQuestions;
pub use crate::roll::{Tenure, nodes_without_first_secret};

type Result<T, E = RpcError> = std::result::Result<T, E>;

/// How long the last responses to other nodes have to go out.
const CLOSE_TIME: Duration = Duration::from_secs(2);

/// How a node takes part.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where it listens for the other nodes.
    pub listen: SocketAddr,
    /// The `HOST:PORT` that they reach it by, if not that. For a listener on all interfaces the default is
    /// the address that the database sees.
    pub address: Option<String>,
    /// How long a session is kept once its node has gone.
    pub session_idle: Duration,
}

/// One node's part in a fleet.
pub struct Fleet {
    store: Store,
    roll: roll::Roll,
    peers: peers::Peers,
    listener: Mutex<Option<TcpListener>>,
    holders: sessions::Holders,
    /// The questions of this node's servers that callers have yet to answer.
    pub questions: OpenQuestions,
    leaving: CancellationToken,
    closing: CancellationToken,
    /// The servers that other nodes have on loan, and their connections to this one.
    loans: TaskTracker,
    visitors: TaskTracker,
}

impl Fleet {
    /// Joins the nodes that use `store`. They are answered from [`Fleet::serve`] on.
    pub async fn join(store: &Store, options: Options) -> Result<Arc<Self>> {
        let Options { listen, address, session_idle } = options;
        let cannot = |error| RpcError::internal(format_args!("cannot listen for nodes on {listen}: {error}"));
        let listener = TcpListener::bind(listen).await.map_err(cannot)?;
        let address = match address {
            Some(given) => given,
            None => roll::own_address(store, listener.local_addr().map_err(cannot)?).await?,
        };
        let (holders, questions, leaving, closing, loans, visitors) = Default::default();
        let fleet = Arc::new(Self {
            store: store.clone(),
            roll: roll::Roll::enter(store, address, session_idle).await?,
            peers: peers::Peers::new(store.sealer().clone()),
            listener: Mutex::new(Some(listener)),
            holders,
            questions,
            leaving,
            closing,
            loans,
            visitors,
        });
        let own = fleet.clone();
        let upkeep = async move { tokio::join!(own.roll.keep_beating(), own.holders.keep_forgetting()) };
        tokio::spawn(fleet.closing.clone().run_until_cancelled_owned(upkeep));
        Ok(fleet)
    }

    /// Where the other nodes reach this one.
    pub fn address(&self) -> &str {
        &self.roll.address
    }

    /// This node's present term in the fleet.
    pub fn tenure(&self) -> Tenure {
        self.roll.tenure()
    }

    /// Whether the database has answered lately.
    pub fn is_in_touch(&self) -> bool {
        self.roll.is_in_touch()
    }

    /// Fires when this node has begun to drain, and new calls should go to another.
    pub fn leaving(&self) -> &CancellationToken {
        &self.leaving
    }

    /// Gives up the servers that live here, and waits for the calls that are with them, in all their rounds.
    async fn drain(&self) {
        self.give_up_homes().await;
        self.loans.close();
        while !self.loans.is_empty() || self.questions.are_open() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Leaves the fleet. Whatever this node still holds is free for the others at once.
    pub async fn close(&self) {
        self.closing.cancel();
        self.visitors.close();
        let _ =
            tokio::time::timeout(CLOSE_TIME, async { tokio::join!(self.roll.exit(), self.visitors.wait()) })
                .await;
    }
}
