//! Records as they are stored, and a call as it is shown.
//!
//! ```text
//! ["start", id, time, user, key, client, kind, server, name, rule, approver, argument bytes, arguments]
//! ["end", id, the start's batch or 0 for this one, outcome, microseconds, detail]
//! ["prune", last batch deleted, its hash]
//! ```

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use trunkline_proto::types::ResultType;
use trunkline_proto::{Fault, Json, Reply};

use crate::mask::Masker;
use crate::text::clip;

const MAX_NAME_BYTES: usize = 2048;
const MAX_CLIENT_BYTES: usize = 200;
const MAX_DETAIL_BYTES: usize = 500;

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It gave a result.
    Ok,
    /// The tool or its server reported a failure, or could not be reached.
    Error,
    /// A rule, a block or a person refused it.
    Denied,
    /// A limit refused it.
    Limited,
    /// It returned questions. The round that brings the answers has a line of its own.
    Asked,
    /// It went on as a task.
    Task,
    /// Its caller gave up, or a block stopped it.
    Cancelled,
    /// It is still running, or its gateway died.
    Unknown,
}

impl Outcome {
    pub(crate) fn of(reply: &Reply) -> Self {
        match reply {
            Ok(result) => match ResultType::of(result) {
                ResultType::InputRequired => Self::Asked,
                ResultType::Task => Self::Task,
                _ if result.is_true("isError") => Self::Error,
                _ => Self::Ok,
            },
            Err(error) if error.fault == Some(Fault::Cancelled) => Self::Cancelled,
            Err(_) => Self::Error,
        }
    }
}

/// One call: its start and its outcome together.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    /// What `trunkline undo` takes.
    pub id: String,
    /// When it came, in milliseconds since 1970.
    pub time: i64,
    /// Who made it.
    pub user: String,
    /// The key or OAuth client that they used.
    pub key: Option<String>,
    /// The client's own word on its name and version.
    pub client: Option<Json>,
    /// `tool`, `prompt`, `resource`, `method` or `admin`.
    pub kind: String,
    /// The server.
    pub server: String,
    /// The offered name of the tool, prompt, resource or method.
    pub tool: String,
    /// The rule that decided, or `block`.
    pub rule: Option<String>,
    /// Who approved it.
    pub approved_by: Option<String>,
    /// With secrets masked. If they were too long, a string that holds their beginning.
    pub arguments: Json,
    /// How long they were.
    pub argument_bytes: u64,
    /// How it ended.
    pub outcome: Outcome,
    /// How long it took, any wait for approval included.
    pub duration_ms: Option<f64>,
    /// The message of a refusal or failure.
    pub detail: Option<String>,
}

/// A call's start, to be written.
pub(crate) struct Start<'a> {
    pub time: i64,
    pub user: &'a trunkline_core::User,
    pub client: Option<&'a Json>,
    pub kind: &'static str,
    pub server: &'a str,
    pub name: &'a str,
    pub rule: Option<&'a str>,
    pub approved_by: Option<&'a str>,
    pub arguments: &'a Json,
    pub max_argument_bytes: usize,
    pub masker: &'a Masker,
}

/// A call's outcome, to be written.
pub(crate) struct End<'a> {
    pub outcome: Outcome,
    pub micros: u64,
    pub detail: Option<&'a str>,
}

fn field(out: &mut Vec<u8>, value: impl Serialize) {
    out.push(b',');
    serde_json::to_writer(out, &value).expect("writing to memory cannot fail");
}

fn raw_field(out: &mut Vec<u8>, json: &[u8]) {
    out.push(b',');
    out.extend_from_slice(json);
}

/// A call's id as text: 16 hex digits.
pub(crate) fn id_digits(id: u64) -> [u8; 16] {
    std::array::from_fn(|place| b"0123456789abcdef"[(id >> (60 - 4 * place)) as usize & 15])
}

fn open(out: &mut Vec<u8>, head: &[u8], id: u64) {
    out.extend_from_slice(head);
    out.extend_from_slice(&id_digits(id));
    out.push(b'"');
}

impl Start<'_> {
    pub(super) fn write(&self, id: u64, out: &mut Vec<u8>) {
        open(out, b"[\"start\",\"", id);
        field(out, self.time);
        field(out, &self.user.name);
        field(out, &self.user.credential);
        match self.client {
            Some(client) if client.as_bytes().len() <= MAX_CLIENT_BYTES => raw_field(out, client.as_bytes()),
            Some(client) => {
                let part = |key| Some(clip(&client.at(&[key])?.as_str()?, MAX_CLIENT_BYTES / 2).to_owned());
                field(out, serde_json::json!({ "name": part("name"), "version": part("version") }));
            }
            None => raw_field(out, b"null"),
        }
        field(out, self.kind);
        field(out, self.server);
        field(out, clip(&self.masker.text(self.name), MAX_NAME_BYTES));
        field(out, self.rule);
        field(out, self.approved_by);

        // Only the part that is kept is ever looked at.
        let all = self.arguments.as_bytes();
        let kept = &all[..all.len().min(self.max_argument_bytes)];
        let kept = str::from_utf8(kept)
            .or_else(|cut| str::from_utf8(&kept[..cut.valid_up_to()]))
            .unwrap_or_default();
        let masked = self.masker.json(kept, |key| self.masker.by_name(key));
        field(out, all.len());
        if kept.len() == all.len() {
            raw_field(out, masked.as_bytes())
        } else {
            field(out, masked)
        }
        out.extend_from_slice(b"]\n");
    }
}

impl End<'_> {
    pub(super) fn write(&self, id: u64, started: i64, out: &mut Vec<u8>) {
        open(out, b"[\"end\",\"", id);
        field(out, started);
        field(out, self.outcome);
        field(out, self.micros);
        field(out, self.detail.map(|detail| clip(detail, MAX_DETAIL_BYTES)));
        out.extend_from_slice(b"]\n");
    }
}

/// A call's outcome, as it was read.
pub(super) struct Ended {
    pub id: String,
    pub started: i64,
    pub outcome: Outcome,
    micros: u64,
    detail: Option<String>,
}

fn lines<'a>(records: &'a str, head: &'a str) -> impl Iterator<Item = Json> {
    records.split('\n').filter(move |line| line.starts_with(head)).filter_map(|line| Json::parse(line).ok())
}

/// The calls that start in a batch, without their outcomes. A damaged line is left to `verify`.
pub(super) fn starts(records: &str) -> impl Iterator<Item = AuditEntry> {
    lines(records, "[\"start\"").filter_map(|line| {
        let (
            IgnoredAny,
            id,
            time,
            user,
            key,
            client,
            kind,
            server,
            tool,
            rule,
            approved_by,
            argument_bytes,
            arguments,
        ) = line.decode().ok()?;
        let (outcome, duration_ms, detail) = (Outcome::Unknown, None, None);
        Some(AuditEntry {
            id,
            time,
            user,
            key,
            client,
            kind,
            server,
            tool,
            rule,
            approved_by,
            arguments,
            argument_bytes,
            outcome,
            duration_ms,
            detail,
        })
    })
}

pub(super) fn ends(batch: i64, records: &str) -> impl Iterator<Item = Ended> {
    lines(records, "[\"end\"").filter_map(move |line| {
        let (IgnoredAny, id, started, outcome, micros, detail) = line.decode().ok()?;
        Some(Ended { id, started: if started == 0 { batch } else { started }, outcome, micros, detail })
    })
}

pub(super) fn prune_record(through: i64, hash: &str) -> String {
    format!("[\"prune\",{through},\"{hash}\"]\n")
}

/// The last batch that a prune in this batch deleted, and its hash.
pub(super) fn pruned(records: &str) -> Option<(i64, String)> {
    let (IgnoredAny, through, hash) = lines(records, "[\"prune\"").next()?.decode().ok()?;
    Some((through, hash))
}

impl AuditEntry {
    pub(super) fn ended(self, end: Ended) -> Self {
        Self {
            outcome: end.outcome,
            duration_ms: Some(end.micros as f64 / 1000.0),
            detail: end.detail,
            ..self
        }
    }
}
