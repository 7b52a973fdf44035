//! The SDK, with the crates under it, as its users and their peers see it.

#[path = "../fixture/checks.rs"]
mod checks;
#[path = "../fixture/server.rs"]
mod server;
#[path = "../fixture/way.rs"]
mod way;

mod children;
mod everywhere;
mod faulty_http_servers;
mod faulty_servers;
mod golden;
mod handlers;
mod http_refusals;
mod http_streams;
mod lines;
mod lost_sessions;
mod manual;
mod questions;
mod roaming;
mod standing_streams;
mod stdio;
mod tls;
mod web;
