//! The fixtures that the official conformance suite describes, on stdio or with `--listen ADDRESS`.

mod content;
mod protocol;
mod questions;
mod tasks;

use trunkline::prelude::*;

#[tokio::main]
async fn main() -> Result<()> {
    let groups = [content::register, protocol::register, questions::register, tasks::register];
    groups
        .iter()
        .fold(Server::new("conformance").version("1.0.0"), |server, register| register(server))
        .serve()
        .await
}
