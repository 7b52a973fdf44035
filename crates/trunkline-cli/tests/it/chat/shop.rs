//! The server that the model uses, on HTTP in the test's own process.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::Barrier;
use trunkline::http::server::Site;
use trunkline::prelude::*;
use trunkline::{Call, ToolDef};

type Orders = Arc<Mutex<Vec<String>>>;

/// The price of an item.
#[tool(read_only)]
async fn price(item: String) -> String {
    format!("{item} costs 7 coins")
}

/// Orders an item.
#[tool(additive)]
async fn order(orders: State<Orders>, item: String) -> String {
    orders.lock().unwrap().push(item.clone());
    format!("ordered {item}")
}

/// Empties the order book, after asking.
#[tool(destructive)]
async fn close_books(mut input: Input) -> Result<String> {
    Ok(if input.confirm("sure", "Really close the books?")? { "books closed" } else { "books left open" }
        .into())
}

/// Returns once a second call is running too.
#[tool(read_only)]
async fn meet(door: State<Barrier>) -> String {
    door.wait().await;
    "met".into()
}

/// Runs until it is cancelled.
#[tool(read_only)]
async fn stocktake(progress: Progress, cancel: Cancel) -> String {
    progress.report_with(1.0, 4.0, "counting shelves").await;
    cancel.cancelled().await;
    "stopped".into()
}

/// A long text.
#[tool(read_only)]
async fn ledger() -> String {
    (0..50_000).map(|line| format!("entry {line}\n")).collect()
}

/// Asks the client's model for a slogan.
#[tool(read_only)]
async fn slogan(mut input: Input) -> Result<String> {
    Ok(input.sample("slogan", &Sampling::new("Write a slogan.", 50))?.text())
}

/// The client's first root.
#[tool(read_only)]
async fn workplace(mut input: Input) -> Result<String> {
    Ok(input.roots("roots")?.remove(0).uri)
}

/// A picture that is larger than a page of a result.
#[tool(read_only)]
async fn photo() -> Content {
    Content::image(vec![0; 100_000], "image/png")
}

/// The opening hours.
#[resource("shop://hours")]
async fn hours() -> String {
    "nine to five".into()
}

/// Haggles for an item.
#[prompt]
async fn haggle(item: String, limit: Option<String>) -> String {
    format!("Haggle for {item} up to {}.", limit.as_deref().unwrap_or("any price"))
}

pub struct Shop {
    pub url: String,
    server: Server,
    orders: Orders,
    _runtime: Runtime,
}

impl Shop {
    pub fn open() -> Self {
        let orders = Orders::default();
        let server = Server::new("shop").instructions("Prices are in coins.");
        let server = server.state(orders.clone()).state(Barrier::new(2)).resource(hours).prompt(haggle);
        let server = server.tool(price).tool(order).tool(close_books).tool(meet).tool(stocktake);
        let server = server.tool(ledger).tool(photo).tool(slogan).tool(workplace);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let _inside = runtime.enter();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let site = Site::new(server.clone().into_endpoint(Default::default()).unwrap());
        runtime.spawn(site.serve(listener, std::future::pending()));
        Self { url, server, orders, _runtime: runtime }
    }

    /// Adds a read-only tool that returns its arguments as they came.
    pub fn add_mirror(&self, name: &str, schema: Value) {
        let mirror =
            |_, call: Call| async move { call.request().params.get("arguments").unwrap().text().to_owned() };
        self.server.add_tool(ToolDef::with_schema(name, schema, mirror).read_only());
    }

    pub fn orders(&self) -> Vec<String> {
        self.orders.lock().unwrap().clone()
    }
}
