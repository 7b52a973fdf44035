//! Calls `echo` on a server, given by its URL or its command line.

use trunkline::prelude::*;

#[tokio::main]
async fn main() -> Result<()> {
    let client = Client::connect(&std::env::args().nth(1).ok_or("give a URL or a command line")?).await?;
    println!("{}", client.call("echo", json!({ "message": "hello" })).await?.text());
    Ok(())
}
