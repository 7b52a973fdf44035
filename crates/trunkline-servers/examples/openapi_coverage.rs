//! Says how many of a description's operations become tools: `openapi_coverage FILE...`. It calls none.

use trunkline::{Client, Result};
use trunkline_servers::openapi::{Api, Options, load};

#[tokio::main]
async fn main() -> Result<()> {
    let files: Vec<_> = std::env::args().skip(1).collect();
    if files.is_empty() {
        return Err("usage: openapi_coverage FILE...".into());
    }
    for file in files {
        let Api { server, offered, skipped } =
            load(&file, Options { write: true, ..Options::default() }).await?;
        let all = offered + skipped.len();
        let tools = Client::new(server).tools().await?;
        let largest = tools.iter().map(|tool| tool.input_schema.to_string().len()).max().unwrap_or(0);
        let share = 100.0 * tools.len() as f64 / all as f64;
        println!(
            "{file}: {} of {all} operations ({share:.1}%); the largest schema has {largest} bytes",
            tools.len()
        );
        skipped.iter().for_each(|skipped| println!("  {}: {}", skipped.name, skipped.reason));
    }
    Ok(())
}
