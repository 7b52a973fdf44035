//! A child's stdio, shared by all the callers.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

use super::{Link, Outgoing};

/// A caller's handle on the child. Each has one message under way, which bounds the channels.
#[derive(Clone)]
pub struct StdioLink {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    waiters: mpsc::UnboundedSender<(u64, oneshot::Sender<Bytes>)>,
}

impl StdioLink {
    pub fn spawn(command: Command) -> Result<(Self, Child)> {
        let mut command = tokio::process::Command::from(command);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (lines, to_write) = mpsc::unbounded_channel();
        let (waiters, waiting) = mpsc::unbounded_channel();
        tokio::spawn(write_lines(child.stdin.take().expect("stdin is piped"), to_write));
        let reading = read_responses(child.stdout.take().expect("stdout is piped"), waiting);
        tokio::spawn(async { reading.await.inspect_err(|error| eprintln!("bad output: {error:#}")) });
        Ok((Self { lines, waiters }, child))
    }
}

impl Link for StdioLink {
    async fn exchange(&mut self, message: Outgoing) -> Result<Bytes> {
        let Some(id) = message.id else {
            self.lines.send(message.json)?;
            return Ok(Bytes::new());
        };
        let (waiter, response) = oneshot::channel();
        self.waiters.send((id, waiter))?;
        self.lines.send(message.json)?;
        response.await.context("the server's output ended")
    }
}

/// Writes together the lines that are ready together.
async fn write_lines(mut stdin: ChildStdin, mut lines: mpsc::UnboundedReceiver<Vec<u8>>) -> Result<()> {
    while let Some(mut batch) = lines.recv().await {
        batch.push(b'\n');
        while let Ok(line) = lines.try_recv() {
            batch.extend(line);
            batch.push(b'\n');
        }
        stdin.write_all(&batch).await?;
    }
    Ok(())
}

async fn read_responses(
    stdout: ChildStdout,
    mut new_waiters: mpsc::UnboundedReceiver<(u64, oneshot::Sender<Bytes>)>,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Envelope {
        id: u64,
    }

    let (mut stdout, mut waiters) = (BufReader::with_capacity(1 << 16, stdout), HashMap::new());
    let mut line = Vec::new();
    while stdout.read_until(b'\n', &mut line).await? > 0 {
        waiters.extend(std::iter::from_fn(|| new_waiters.try_recv().ok()));
        let Envelope { id } = serde_json::from_slice(&line)?;
        let waiter = waiters.remove(&id).with_context(|| format!("no request has the id {id}"))?;
        waiter.send(std::mem::take(&mut line).into()).ok();
    }
    Ok(())
}
