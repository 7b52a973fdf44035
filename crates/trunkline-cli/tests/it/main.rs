//! The program, as its users run it.

mod auth;
mod chat;
mod configs;
mod conformance;
mod eras;
mod fleet;
mod gateway;
mod guards;
mod inspector;
mod interop;
mod servers;
