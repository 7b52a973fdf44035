//! A loopback relay to a test's database, which fails on demand.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::Place;

/// What a [`Relay`] does with the bytes that reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Passes them on.
    Open,
    /// Holds them, as a paused server would.
    Held,
    /// Closes their connection.
    Cut,
    /// Passes them on. The reply to the request that holds this text is lost with its connection, and the
    /// flow is then as given.
    LoseReplyTo(&'static str, &'static Flow),
}

/// Stands between a node and its PostgreSQL.
#[derive(Clone, Debug)]
pub struct Relay(Arc<Mutex<Flow>>);

impl Relay {
    /// A relay to the database at `place`, and the place of a node that goes through it.
    pub fn to(place: &Place) -> (Self, Place) {
        let url = place.location().expect("a PostgreSQL store").0;
        let address = url.split(['@', '/']).nth(3).expect("the URL has a host").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let place =
            Place::at(url.replace(&address, &listener.local_addr().expect("its address").to_string()));
        let relay = Self(Arc::new(Flow::Open.into()));
        let own = relay.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|near| drop(own.join(near, &address))));
        (relay, place)
    }

    /// Changes what happens to bytes from now on.
    pub fn set(&self, flow: Flow) {
        *self.0.lock().expect("no holder panics") = flow;
    }

    fn flow(&self) -> Flow {
        *self.0.lock().expect("no holder panics")
    }

    fn join(&self, near: TcpStream, address: &str) -> std::io::Result<()> {
        let (far, is_doomed) = (TcpStream::connect(address)?, Arc::new(AtomicBool::new(false)));
        for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
            to.set_nodelay(true)?;
            let (relay, is_doomed) = (self.clone(), is_doomed.clone());
            thread::spawn(move || relay.pump(from, to, &is_doomed));
        }
        Ok(())
    }

    fn pump(&self, mut from: TcpStream, mut to: TcpStream, is_doomed: &AtomicBool) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            while self.flow() == Flow::Held {
                thread::sleep(Duration::from_millis(5));
            }
            if is_doomed.load(Ordering::SeqCst) {
                break;
            }
            match self.flow() {
                Flow::Cut => break,
                Flow::LoseReplyTo(text, then)
                    if String::from_utf8_lossy(&buffer[..length]).contains(text) =>
                {
                    is_doomed.store(true, Ordering::SeqCst);
                    self.set(*then);
                }
                _ => {}
            }
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    }
}
