//! The program, as its users run it.

mod auth;
mod chat;
mod configs;
mod conformance;
mod eras;
mod fleet;
mod gateway;
mod guards;
mod help;
mod inspector;
mod interop;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod manual;
mod safety;
mod servers;
mod store;
