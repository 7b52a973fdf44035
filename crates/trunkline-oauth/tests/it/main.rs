//! Both directions against a provider that can be told to misbehave.
//! The program's tests meet a real provider, and the conformance suite covers discovery.

mod client;
mod provider;
mod server;
