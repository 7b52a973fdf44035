//! The crate through its public interface, on files in a temporary home.

mod entries;
mod formats;
mod home;
mod section;
mod targets;
mod variables;
