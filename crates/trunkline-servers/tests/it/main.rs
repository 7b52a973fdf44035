//! The servers, through the typed client.

mod files;
