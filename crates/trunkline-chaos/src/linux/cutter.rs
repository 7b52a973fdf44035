//! A TCP relay that can cut its connections in mid-message.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

/// Leads to loopback ports, through relays or, where nothing is to be cut, directly.
#[derive(Clone)]
pub struct Cutter(Option<Arc<AtomicU64>>);

impl Cutter {
    pub fn new(relays: bool) -> Self {
        Self(relays.then(Arc::default))
    }

    /// Each open connection passes on half of what it next reads, in either direction, and ends.
    pub fn cut(&self) {
        self.0.iter().for_each(|cuts| _ = cuts.fetch_add(1, Relaxed));
    }

    /// The port by which to reach `port`.
    pub fn before(&self, port: u16) -> io::Result<u16> {
        let Some(cuts) = self.0.clone() else { return Ok(port) };
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (own, listener) = (listener.local_addr()?.port(), TcpListener::from_std(listener)?);
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, port, cuts.clone()));
            }
        });
        Ok(own)
    }
}

async fn relay(mut near: TcpStream, port: u16, cuts: Arc<AtomicU64>) -> io::Result<()> {
    let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let (at_start, (from_near, to_near), (from_far, to_far)) =
        (cuts.load(Relaxed), near.split(), far.split());
    let pass = async |mut from: ReadHalf<'_>, mut to: WriteHalf<'_>| {
        let mut buffer = vec![0; 32 << 10];
        loop {
            let read = from.read(&mut buffer).await?;
            if read == 0 || cuts.load(Relaxed) != at_start {
                return to.write_all(&buffer[..read / 2]).await;
            }
            to.write_all(&buffer[..read]).await?;
        }
    };
    tokio::select! { ended = pass(from_near, to_far) => ended, ended = pass(from_far, to_near) => ended }
}
