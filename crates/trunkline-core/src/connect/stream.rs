use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;
use trunkline_proto::{Fault, Message, RpcError};

use super::{Dial, Headers, Inbox, Transport};
use crate::BoxFuture;
use crate::outbox::{Outbox, read_lines};
use crate::sync::Mutex;

/// Newline-delimited messages on a pair of byte streams.
pub(crate) struct StreamTransport {
    outbox: Arc<Outbox>,
    writing: JoinHandle<std::io::Result<()>>,
}

impl StreamTransport {
    /// Starts writing. The future reads into `inbox` until the server's output ends.
    pub(crate) fn start(
        inbox: Arc<Inbox>,
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: impl AsyncWrite + Unpin + Send + 'static,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let outbox = Arc::new(Outbox::new(inbox.limits().max_queue_bytes));
        let queue = outbox.clone();
        let writing = tokio::spawn(async move { queue.write_to(writer).await });
        let reading = async move {
            let take = |line| match line {
                Ok(line) => inbox.receive(&line, None),
                Err(overlong) => inbox.skip(overlong, b""),
            };
            let _ = read_lines(reader, inbox.limits().message, take).await;
        };
        (Self { outbox, writing }, reading)
    }

    /// Waits until the server's input has closed, from either end.
    pub(crate) fn input_closed(&self) -> impl Future<Output = ()> + use<> {
        self.outbox.closed.clone().cancelled_owned()
    }
}

impl Transport for StreamTransport {
    fn send<'a>(&'a self, message: &'a Message, _: Headers) -> BoxFuture<'a, Result<(), RpcError>> {
        // If the input has closed, the server is going, and the inbox will say why in a moment.
        let full = !self.outbox.push(message) && !self.outbox.closed.is_cancelled();
        let refusal = full
            .then(|| RpcError::fault(Fault::NotSent, "the server is not reading its input (maxQueueBytes)"));
        Box::pin(std::future::ready(refusal.map_or(Ok(()), Err)))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.outbox.closed.cancel();
        Box::pin(std::future::ready(()))
    }
}

impl Drop for StreamTransport {
    fn drop(&mut self) {
        self.writing.abort();
    }
}

/// A server at the other end of an open stream, such as a socket. It can be dialled once.
pub fn over_stream(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> impl Dial {
    OpenStream(Mutex::new(Some(stream)))
}

struct OpenStream<S>(Mutex<Option<S>>);

impl<S: AsyncRead + AsyncWrite + Send + 'static> Dial for OpenStream<S> {
    fn dial(&self, inbox: Arc<Inbox>) -> Result<Arc<dyn Transport>, RpcError> {
        let hung_up = || RpcError::fault(Fault::Lost, "the server closed the connection");
        let (reader, writer) = tokio::io::split(self.0.lock().take().ok_or_else(hung_up)?);
        let (transport, reading) = StreamTransport::start(inbox.clone(), reader, writer);
        tokio::spawn(async move {
            inbox.closed.run_until_cancelled(reading).await;
            inbox.end(hung_up());
        });
        Ok(Arc::new(transport))
    }
}
