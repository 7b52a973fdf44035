//! Servers on loopback, and plain HTTP with them. They end with the test's runtime.

use std::sync::Arc;

use axum::http::{HeaderMap, Request};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use trunkline::http::server::{Body, Options, Site};
use trunkline::{CancellationToken, Server};
use trunkline_proto::sse::Decoder;

use crate::lines::initialize;
use crate::way::soon;

pub type Headers<'a> = &'a [(&'a str, &'a str)];

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Gives the application's origin.
pub async fn serve_axum(application: axum::Router) -> String {
    let (listener, address) = listen().await;
    tokio::spawn(async { axum::serve(listener, application).await });
    format!("http://{address}")
}

pub struct Web {
    pub address: String,
    pub url: String,
    pub stop: CancellationToken,
    pub serving: JoinHandle<()>,
}

impl Web {
    pub async fn of(server: Server) -> Self {
        Self::with(server, Options::default()).await
    }

    pub async fn with(server: Server, options: Options) -> Self {
        Self::at(Site::new(server.into_endpoint(options).unwrap())).await
    }

    pub async fn at(site: Site) -> Self {
        let ((listener, address), stop) = (listen().await, CancellationToken::new());
        let serving = tokio::spawn(site.serve(listener, stop.clone().cancelled_owned()));
        Self { url: format!("http://{address}/mcp"), address, stop, serving }
    }

    /// Sends what a proper client would, but for `headers`. One with an empty value is left out.
    pub async fn send(&self, method: &str, path: &str, headers: Headers<'_>, body: String) -> Answer {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .body(body)
            .unwrap();
        let usual = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
        for (name, value) in usual.iter().chain(headers) {
            let name: axum::http::HeaderName = name.parse().unwrap();
            match *value {
                "" => request.headers_mut().remove(name),
                value => request.headers_mut().insert(name, value.parse().unwrap()),
            };
        }
        let response =
            soon(Client::builder(TokioExecutor::new()).build_http().request(request)).await.unwrap();
        let (head, body) = response.into_parts();
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body: Body::wrap(body),
            events: Decoder::default(),
        }
    }

    /// Posts a message, with the headers that mirror it if it is modern.
    pub async fn post(&self, headers: Headers<'_>, message: &Value) -> Answer {
        let version = message["params"]["_meta"][trunkline_proto::keys::PROTOCOL_VERSION].as_str();
        let text = |value| Value::as_str(value).filter(|_| version.is_some()).unwrap_or_default();
        let mirrored = [
            ("mcp-protocol-version", version.unwrap_or_default()),
            ("mcp-method", text(&message["method"])),
            ("mcp-name", text(&message["params"]["name"])),
        ];
        self.send("POST", "/mcp", &[&mirrored, headers].concat(), message.to_string()).await
    }

    pub async fn get(&self, path: &str, headers: Headers<'_>) -> Answer {
        self.send("GET", path, headers, String::new()).await
    }

    /// Gives the new session's id.
    pub async fn open_session(&self, headers: Headers<'_>, revision: &str) -> String {
        self.post(headers, &initialize(revision)).await.header("mcp-session-id").into()
    }
}

pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    body: Body,
    pub events: Decoder,
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub async fn json(self) -> Value {
        serde_json::from_slice(&soon(self.body.collect()).await.unwrap().to_bytes()).unwrap()
    }

    pub async fn next_bytes(&mut self) -> Option<Vec<u8>> {
        Some(soon(self.body.frame()).await?.ok()?.into_data().unwrap().into())
    }

    /// The next event's data: as JSON if it is that, and `null` at the end of the stream.
    pub async fn next(&mut self) -> Value {
        loop {
            if let Some(event) = self.events.next_event().unwrap() {
                return serde_json::from_slice(&event.data)
                    .unwrap_or_else(|_| str::from_utf8(&event.data).unwrap().into());
            }
            let Some(bytes) = self.next_bytes().await else { return Value::Null };
            self.events.push(&bytes);
        }
    }
}

/// Stands between a client and a server, and can break the connections that pass it.
pub struct Relay {
    pub url: String,
    pub cut: Arc<Notify>,
}

impl Relay {
    pub async fn to(web: &Web) -> Self {
        Self::start(web, "/mcp").await
    }

    /// Makes the server look like one of 2024-11-05, which takes no POST at the URL of its stream.
    pub async fn old_sse_only(web: &Web) -> Self {
        Self::start(web, "/sse").await
    }

    async fn start(web: &Web, path: &str) -> Self {
        let ((listener, address), cut) = (listen().await, Arc::new(Notify::new()));
        let (server, signal) = (web.address.clone(), cut.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (server, cut) = (TcpStream::connect(&server).await.unwrap(), signal.clone());
                tokio::spawn(async move {
                    tokio::select! { () = relay(client, server) => {}, () = cut.notified() => {} }
                });
            }
        });
        Self { url: format!("http://{address}{path}"), cut }
    }
}

async fn relay(mut client: TcpStream, mut server: TcpStream) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let requests = async {
        let mut bytes = Vec::new();
        while from_client.read_buf(&mut bytes).await.is_ok_and(|read| read > 0) {
            if bytes.starts_with(b"POST /sse ") {
                bytes[6] = b'_';
            }
            let _ = to_server.write_all(&std::mem::take(&mut bytes)).await;
        }
    };
    tokio::select! { () = requests => {}, _ = tokio::io::copy(&mut from_server, &mut to_client) => {} }
}
