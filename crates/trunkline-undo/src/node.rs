//! What is known of one path.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A file, folder or link, as undo restores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Node {
    File {
        /// `None` if it could not be read.
        hash: Option<String>,
        access: Access,
        /// Its inode, if it has other names.
        shared: Option<u64>,
    },
    Folder(Access),
    Link(Vec<u8>),
}

/// A new name for a file does not change the file.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { hash: a, access: x, .. }, Self::File { hash: b, access: y, .. }) => {
                a == b && x == y
            }
            (Self::Folder(a), Self::Folder(b)) => a == b,
            (Self::Link(a), Self::Link(b)) => a == b,
            _ => false,
        }
    }
}

pub fn hash_of(node: Option<&Node>) -> Option<&str> {
    if let Some(Node::File { hash, .. }) = node { hash.as_deref() } else { None }
}

pub fn is_folder(node: Option<&Node>) -> bool {
    matches!(node, Some(Node::Folder(_)))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

/// While this is the same, the path is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    /// The time of the last change, in nanoseconds. On Unix no program can set it back.
    pub changed: i64,
}

impl Stamp {
    /// Whether a further change would give another stamp, though the file system's clock is coarse.
    pub fn is_settled(&self) -> bool {
        const SECOND: i64 = 1_000_000_000;
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64);
        now.saturating_sub(self.changed) > tick
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub node: Node,
    pub stamp: Stamp,
    /// If not, the next scan looks again whatever the stamp says.
    pub is_sure: bool,
}

pub fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("nodes are plain data")
}

pub fn decode<T: serde::de::DeserializeOwned>(text: &str) -> trunkline_store::Result<T> {
    serde_json::from_str(text).map_err(|error| trunkline_store::Error::Database(format!("undo.db: {error}")))
}
