//! Answering other nodes. CONNECT asks for a server that lives here; all else is a client's request, passed on.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request};
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use trunkline_http::server::{Response, Site};

use crate::peers::tuned;
use crate::sessions::PassedOn;
use crate::{Fleet, Lender, tls};

const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
const MAX_HANDSHAKES: usize = 1024;

#[derive(Clone)]
struct Door {
    fleet: Arc<Fleet>,
    site: Arc<Site>,
    lender: Arc<dyn Lender>,
}

impl Fleet {
    /// Answers the other nodes until [`Fleet::close`]: from `site` for its sessions, and from `lender` for servers.
    pub fn serve(self: &Arc<Self>, site: Site, lender: Arc<dyn Lender>) {
        let Some(listener) = self.listener.lock().take() else { return };
        let door = Door { fleet: self.clone(), site: site.into(), lender };
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(async move {
            let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
            while let Ok(turn) = handshakes.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, _)) => _ = door.fleet.visitors.spawn(door.clone().receive(stream, turn)),
                    Err(_) => sleep(Duration::from_millis(100)).await,
                }
            }
        }));
    }
}

impl Door {
    async fn receive(self, stream: TcpStream, turn: OwnedSemaphorePermit) {
        let tenure = self.fleet.tenure();
        let greeting = async {
            stream.set_nodelay(true)?;
            let acceptor = tls::acceptor(self.fleet.store.sealer()).map_err(std::io::Error::other)?;
            let mut stream = acceptor.accept(stream).await?;
            let mut visitor = vec![0; tenure.node.len()];
            stream.read_exact(&mut visitor).await?;
            if !self.fleet.roll.has(&String::from_utf8_lossy(&visitor)).await {
                let address = stream.get_ref().0.peer_addr()?.ip();
                tracing::warn!(
                    "a node at {address} was turned away: the database does not list it, or cannot be asked"
                );
                return Err(std::io::ErrorKind::PermissionDenied.into());
            }
            // The visitor may be looking for an earlier node with this address.
            stream.write_all(tenure.node.as_bytes()).await?;
            stream.flush().await.map(|()| stream)
        };
        let Ok(Ok(mut stream)) = timeout(HANDSHAKE_TIME, greeting).await else { return };
        drop(turn);
        let service = service_fn(|request| {
            let door = self.clone();
            async move { Ok::<_, Infallible>(door.answer(request).await) }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        tuned!(builder).max_concurrent_streams(None).auto_date_header(false);
        let mut connection = builder.serve_connection(TokioIo::new(&mut stream), service);
        tokio::select! {
            _ = &mut connection => return,
            () = tenure.ended.cancelled() => return,
            () = self.fleet.closing.cancelled() => std::pin::Pin::new(&mut connection).graceful_shutdown(),
        }
        let _ = connection.await;
        // Closing first would fail a late write of the visitor's, and with it the replies that it has yet to read.
        let _ = tokio::io::copy(stream.get_mut().0, &mut tokio::io::sink()).await;
    }

    async fn answer(&self, mut request: Request<Incoming>) -> Response {
        if request.method() == Method::CONNECT {
            return self.fleet.lend(request, &*self.lender).await;
        }
        request.extensions_mut().insert(PassedOn);
        self.site.route(request).await
    }
}
