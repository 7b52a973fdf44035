//! Printing what servers send. On a terminal it stays text; into a pipe or a file it goes exactly as it came.

use std::io::{self, IsTerminal, Write};

use trunkline_gateway::printable;
use trunkline_proto::types::Content;

/// Prints a line of ours, which may quote a server.
pub fn line(text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

/// Prints JSON on one line, with every digit and field as it came.
pub fn json(value: impl Into<trunkline_proto::Json>) -> io::Result<()> {
    let value = value.into();
    if io::stdout().is_terminal() { line(value) } else { writeln!(io::stdout(), "{value}") }
}

/// Prints blocks of content, with a line end between them. One that is not text is described.
pub fn content(blocks: &[Content]) -> io::Result<()> {
    let mut text = String::new();
    for block in blocks {
        text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        text += &block.as_text().map_or_else(|| describe(block), Into::into);
    }
    let mut out = io::stdout();
    match out.is_terminal() {
        true => line(text.strip_suffix('\n').unwrap_or(&text)),
        false => out.write_all(text.as_bytes()).and_then(|()| out.flush()),
    }
}

/// Says what a block is, in place of showing it.
pub fn describe(block: &Content) -> String {
    let bytes = block.to_bytes().and_then(Result::ok).map_or(0, |bytes| bytes.len());
    let binary = |kind: &str| format!("[{kind}, {bytes} bytes: save it with --output FILE]\n");
    match block {
        Content::Image(media) | Content::Audio(media) => binary(&media.mime_type),
        Content::Resource(embedded) => binary(&embedded.resource.uri),
        Content::ResourceLink(link) => format!("[{}: {}]\n", link.name, link.uri),
        other => format!("{}\n", trunkline_proto::Json::of(other)),
    }
}
