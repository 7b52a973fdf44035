//! Offline search for MCP tools, in English and Chinese, with no model.
//!
//! Ranking is BM25F over a tool's name, server, description and arguments. Identifiers are split and words
//! stemmed. A small lexicon adds English synonyms, and the English of common Chinese words, so that a query
//! in either language finds a tool described in the other.
//!
//! ```
//! use trunkline_search::{Document, Index};
//!
//! let index = Index::new([
//!     Document { name: "get_forecast", description: "查询城市的天气", ..Document::default() },
//!     Document { name: "createDirectory", ..Document::default() },
//! ]);
//! assert_eq!(index.search("make a folder", 5, |_| true), [1]);
//! assert_eq!(index.search("weather", 5, |_| true), [0]);
//! ```

mod fields;
mod index;
mod lexicon;
mod query;
mod words;

pub use fields::Document;
pub use index::Index;
