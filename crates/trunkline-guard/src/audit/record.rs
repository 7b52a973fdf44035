//! Records as they are stored, and a call as it is shown.
//!
//! ```text
//! ["start", id, time, user, key, client, kind, server, name, rule, approver, argument bytes, arguments]
//! ["end", id, the start's batch or 0 for this one, outcome, microseconds, detail]
//! ["prune", last batch deleted, a hash of it and all before]
//! ["link", writer, that writer's batch before this one, its hash]
//! ```

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Instant;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use trunkline_proto::types::ResultType;
use trunkline_proto::{Fault, Json, Reply};

use trunkline_secrets::Masker;

use super::HiddenKeys;
use super::chain::Mark;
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
    /// It went on as a task, which still runs or has outlasted its gateway.
    Task,
    /// Its caller gave up, or a block stopped it.
    Cancelled,
    /// It is still running, or its gateway died.
    Unknown,
}

impl Outcome {
    /// How a call that gave `reply` is recorded.
    pub fn of(reply: &Reply) -> Self {
        match reply {
            Ok(result) => match ResultType::of(result) {
                ResultType::InputRequired => Self::Asked,
                ResultType::Task => Self::Task,
                _ if result.is_true("isError") => Self::Error,
                _ => Self::Ok,
            },
            Err(error) if error.fault == Some(Fault::Cancelled) => Self::Cancelled,
            // Only a layer of ours sets a status, so a server cannot pass its failure off as a refusal.
            Err(error) if error.status == Some(403) && error.fault.is_none() => Self::Denied,
            Err(error) if error.status == Some(429) && error.fault.is_none() => Self::Limited,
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
    pub hidden_keys: &'a HiddenKeys,
}

/// A call's outcome, to be written.
pub(crate) struct End<'a> {
    pub outcome: Outcome,
    pub micros: u64,
    pub detail: Option<Cow<'a, str>>,
}

impl<'a> End<'a> {
    pub fn of(reply: &'a Reply, outcome: Outcome, began: Instant, masker: &Masker) -> Self {
        let detail = reply.as_ref().err().map(|error| masker.text(&error.message));
        Self { outcome, micros: began.elapsed().as_micros() as u64, detail }
    }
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
        let masked = self.masker.json(kept, &|key| self.hidden_keys.treatment(key));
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
        field(out, self.detail.as_ref().map(|detail| clip(detail, MAX_DETAIL_BYTES)));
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

/// The first record of a batch in a writer's own chain.
pub(super) struct Link {
    pub writer: i64,
    pub previous: Mark,
}

const START: &str = "[\"start\"";
const END: &str = "[\"end\"";

fn texts<'a>(records: &'a str, head: &'a str) -> impl Iterator<Item = &'a str> {
    records.split('\n').filter(move |line| line.starts_with(head))
}

fn lines<'a>(records: &'a str, head: &'a str) -> impl Iterator<Item = Json> {
    texts(records, head).filter_map(|line| Json::parse(line).ok())
}

/// The JSON texts of a record's first fields. The rest, which may be long, is not looked at.
fn leading<const N: usize>(mut line: &str) -> Option<[&str; N]> {
    let mut fields = [""; N];
    for field in &mut fields {
        line = line.get(1..)?;
        let mut reader = serde_json::Deserializer::from_str(line);
        *field = <&RawValue>::deserialize(&mut reader).ok()?.get();
        line = line.get(field.len()..)?;
    }
    Some(fields)
}

pub(super) fn count_starts(records: &str) -> u64 {
    texts(records, START).count() as u64
}

/// The time of each call that starts in a batch, and its user, server and name as JSON.
pub(super) fn names(records: &str) -> impl Iterator<Item = (i64, [&str; 3])> {
    texts(records, START).filter_map(|line| {
        let [_, _, time, user, _, _, _, server, name] = leading(line)?;
        Some((time.parse().ok()?, [user, server, name]))
    })
}

/// Each outcome in a batch as JSON, with the batch in which its call started.
pub(super) fn outcomes(batch: i64, records: &str) -> impl Iterator<Item = (i64, &str)> {
    texts(records, END).filter_map(move |line| {
        let [_, _, started, outcome] = leading(line)?;
        Some((if started == "0" { batch } else { started.parse().ok()? }, outcome))
    })
}

/// The ids of the calls that start in a batch, and do not end there.
pub(super) fn unended(records: &str) -> Vec<u64> {
    let ids = |head| {
        let id = |line| u64::from_str_radix(leading::<2>(line)?[1].trim_matches('"'), 16).ok();
        texts(records, head).filter_map(id).collect::<BTreeSet<_>>()
    };
    ids(START).difference(&ids(END)).copied().collect()
}

/// The calls that start in a batch, without their outcomes. A damaged line is left to `verify`.
pub(super) fn starts(records: &str) -> impl Iterator<Item = AuditEntry> {
    lines(records, START).filter_map(|line| {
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
    lines(records, END).filter_map(move |line| {
        let (IgnoredAny, id, started, outcome, micros, detail) = line.decode().ok()?;
        Some(Ended { id, started: if started == 0 { batch } else { started }, outcome, micros, detail })
    })
}

pub(super) fn prune_record(Mark { id, hash }: &Mark) -> String {
    format!("[\"prune\",{id},\"{hash}\"]\n")
}

/// Where each prune that is recorded in this batch ended.
pub(super) fn pruned(records: &str) -> impl Iterator<Item = Mark> {
    lines(records, "[\"prune\"")
        .filter_map(|line| line.decode().ok())
        .map(|(IgnoredAny, id, hash)| Mark { id, hash })
}

pub(super) fn link(records: &str) -> Option<Link> {
    let (IgnoredAny, writer, id, hash) = lines(records.lines().next()?, "[\"link\"").next()?.decode().ok()?;
    Some(Link { writer, previous: Mark { id, hash } })
}

impl Link {
    pub fn to_record(&self) -> String {
        format!("[\"link\",{},{},\"{}\"]\n", self.writer, self.previous.id, self.previous.hash)
    }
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
