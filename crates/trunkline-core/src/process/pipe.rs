//! Pipes that make room for long messages.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// What a new pipe holds. Each time that it fills, both processes wait for each other.
const FIRST_SIZE: usize = 64 << 10;
/// The most that Linux grants by default.
const WIDE_SIZE: usize = 1 << 20;

/// One end of a pipe, which is widened when it first fills. Not before, since a user's pipes share a quota.
pub(crate) struct Widening<T> {
    end: T,
    is_wide: bool,
}

impl<T: AsFd> Widening<T> {
    pub fn new(end: T) -> Self {
        Self { end, is_wide: false }
    }

    fn make_room(&mut self, bytes: usize) {
        if bytes >= FIRST_SIZE && !std::mem::replace(&mut self.is_wide, true) {
            // Past the quota it is refused, and the pipe works as before.
            let _ = rustix::pipe::fcntl_setpipe_size(&self.end, WIDE_SIZE);
        }
    }
}

impl<T: AsFd + AsyncRead + Unpin> AsyncRead for Widening<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut self.end).poll_read(cx, buffer);
        self.make_room(buffer.filled().len() - before);
        outcome
    }
}

impl<T: AsFd + AsyncWrite + Unpin> AsyncWrite for Widening<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.make_room(bytes.len());
        Pin::new(&mut self.end).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use rustix::pipe::fcntl_getpipe_size;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::unix::pipe::pipe;

    use super::*;

    #[tokio::test]
    async fn only_a_long_message_widens_a_pipe() {
        let (writer, mut reader) = pipe().unwrap();
        let (mut writer, first) = (Widening::new(writer), fcntl_getpipe_size(&reader).unwrap());
        for (length, size) in [(100, first), (3 * WIDE_SIZE, WIDE_SIZE)] {
            let (sent, mut received) = (vec![7; length], vec![0; length]);
            tokio::try_join!(writer.write_all(&sent), reader.read_exact(&mut received)).unwrap();
            assert!(received == sent);
            assert_eq!(fcntl_getpipe_size(&reader).unwrap(), size);
        }
    }
}
