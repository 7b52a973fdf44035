//! The streams that a server writes without hyper, byte by byte.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use trunkline::http::server::{Options, Site};

use crate::lines::*;
use crate::server::fixture;
use crate::way::soon;
use crate::web::Web;

const OPENED: &str = "\r\n\r\n3\r\n:\n\n\r\n";
const LAST_CHUNK: &str = "0\r\n\r\n";
const CHANGED: &str = "id: 0-1\nevent: message\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/resources/list_changed\"}\n\n";

/// One that soon fills.
async fn socket(web: &Web) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    socket.connect(web.address.parse().unwrap()).await.unwrap()
}

async fn get(stream: &mut (impl AsyncWrite + Unpin), line: &str, headers: &str) {
    stream.write_all(format!("GET {line}\r\nHost: localhost\r\n{headers}\r\n").as_bytes()).await.unwrap();
}

async fn read_until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        assert_ne!(soon(stream.read_buf(&mut bytes)).await.unwrap(), 0, "it ended before {end:?}");
    }
    String::from_utf8(bytes).unwrap()
}

async fn rest_of(mut stream: TcpStream) -> String {
    let mut rest = String::new();
    soon(stream.read_to_string(&mut rest)).await.unwrap();
    rest
}

/// Gives the id of the new session whose stream it is.
async fn open_stream(web: &Web, stream: &mut TcpStream, version: &str, headers: &str) -> String {
    let session = web.open_session(&[], "2025-06-18").await;
    get(stream, &format!("/mcp HTTP/{version}"), &format!("Mcp-Session-Id: {session}\r\n{headers}")).await;
    session
}

async fn end(web: &Web, session: &str) {
    assert_eq!(web.send("DELETE", "/mcp", &[("mcp-session-id", session)], String::new()).await.status, 200);
}

#[tokio::test]
async fn events_are_chunks_and_the_connection_serves_on_after_the_last() {
    let server = fixture();
    let web = Web::of(server.clone()).await;
    let mut stream = socket(&web).await;
    for headers in ["", "Connection: Keep-Alive\r\n"] {
        let session = open_stream(&web, &mut stream, "1.1", headers).await;
        let opening = read_until(&mut stream, OPENED).await;
        assert!(opening.contains("transfer-encoding: chunked") && !opening.contains("close"), "{opening}");
        server.resources_changed();
        assert_eq!(
            read_until(&mut stream, "\n\n\r\n").await,
            format!("{:x}\r\n{CHANGED}\r\n", CHANGED.len())
        );
        end(&web, &session).await;
        assert_eq!(read_until(&mut stream, LAST_CHUNK).await, LAST_CHUNK);
    }
    get(&mut stream, "/healthz HTTP/1.1", "Connection: close\r\n").await;
    assert!(rest_of(stream).await.ends_with("\r\n\r\nok\n"));
}

#[tokio::test]
async fn a_connection_that_cannot_serve_on_closes_after_the_last_chunk() {
    let web = Web::of(fixture()).await;
    let pipelined = "\r\nGET /healthz HTTP/1.1\r\nHost: localhost\r\n";
    for (headers, meanwhile) in
        [("Connection: close\r\n", ""), ("Content-Length: 9\r\n", ""), ("", "GET /"), (pipelined, "")]
    {
        let mut stream = socket(&web).await;
        let session = open_stream(&web, &mut stream, "1.1", headers).await;
        read_until(&mut stream, OPENED).await;
        stream.write_all(meanwhile.as_bytes()).await.unwrap();
        end(&web, &session).await;
        assert_eq!(rest_of(stream).await, LAST_CHUNK, "{headers}{meanwhile}");
    }
}

#[tokio::test]
async fn a_proxy_that_speaks_http_1_0_gets_no_chunks() {
    let server = fixture();
    let web = Web::of(server.clone()).await;
    let mut stream = socket(&web).await;
    let session = open_stream(&web, &mut stream, "1.0", "").await;
    read_until(&mut stream, "\r\n\r\n:\n\n").await;
    server.resources_changed();
    assert_eq!(read_until(&mut stream, "}\n\n").await, CHANGED);
    end(&web, &session).await;
    assert_eq!(rest_of(stream).await, "");
}

#[tokio::test]
async fn a_first_event_that_fills_the_socket_arrives_whole_with_and_without_tls() {
    async fn read_late(mut stream: impl AsyncRead + AsyncWrite + Unpin, path: &str) {
        get(&mut stream, "/sse HTTP/1.1", "").await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        let opening = read_until(&mut stream, "\n\n\r\n").await;
        assert!(
            opening
                .split_once("data: ")
                .unwrap()
                .1
                .strip_prefix(path)
                .unwrap()
                .starts_with("/sse?sessionId=")
        );
    }

    let path = "p".repeat(16 << 20);
    // No heartbeat comes to push out what was left behind.
    let options =
        Options { public_path: path.clone(), heartbeat: Duration::from_secs(600), ..Options::default() };
    let site = Site::new(fixture().into_endpoint(options).unwrap());
    read_late(socket(&Web::at(site.clone()).await).await, &path).await;

    let (tls, connector) = crate::tls::both_ends();
    let socket = socket(&Web::at(site.with_tls(Some(tls))).await).await;
    read_late(connector.connect("127.0.0.1".try_into().unwrap(), socket).await.unwrap(), &path).await;
}

#[tokio::test]
async fn long_and_short_events_reach_a_late_reader_whole_and_in_order() {
    let web = Web::of(fixture()).await;
    let mut stream = web.get("/sse", &[]).await;
    let path = stream.next().await;
    let messages = [1, 6 << 20, 8150, 2, 8192, 3].map(|length| "m".repeat(length));
    let calls = (1..).zip(&messages).map(|(id, message)| echo(id, message));
    for message in [initialize("2024-11-05")].into_iter().chain(calls) {
        assert_eq!(web.send("POST", path.as_str().unwrap(), &[], message.to_string()).await.status, 202);
    }
    assert_eq!(stream.next().await["result"]["protocolVersion"], "2024-11-05");
    for message in &messages {
        assert!(text_of(&stream.next().await) == message);
    }
}
