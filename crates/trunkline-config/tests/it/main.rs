//! The crate through its public interface, on files in a temporary home.

mod editing;
mod entries;
mod formats;
mod home;
mod import;
mod install;
mod section;
mod targets;
mod variables;
