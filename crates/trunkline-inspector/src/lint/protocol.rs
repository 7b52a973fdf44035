//! Breaches of the protocol: on the wire while connecting, and in the shape of definitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trunkline_core::connect::Tap;
use trunkline_proto::{Json, Message, Method, Object, Request, Revision, RpcError, code};

use super::{Finding, Kind, Rule, Subject};

/// The first fault of each kind that each server has shown on the wire.
#[derive(Clone, Default)]
pub struct Faults(Arc<Mutex<BTreeMap<(String, Rule), Finding>>>);

impl Faults {
    /// A tap for one connection to `server`.
    pub fn tap(&self, server: &str) -> Arc<dyn Tap> {
        Arc::new(Watcher { faults: self.clone(), server: server.into(), open: Mutex::default() })
    }

    /// The faults, by server.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.lock().values().cloned().collect()
    }
}

struct Watcher {
    faults: Faults,
    server: String,
    /// The latest handshake and the latest request for each list, with their ids, until they are answered.
    open: Mutex<Vec<(Json, Request)>>,
}

impl Watcher {
    fn report(&self, rule: Rule, message: std::fmt::Arguments) {
        let mut faults = self.faults.0.lock();
        faults
            .entry((self.server.clone(), rule))
            .or_insert_with(|| Finding::of_server(rule, &self.server, message));
    }

    fn check_version(&self, request: &Request, result: &Object) {
        let asked = request.params.get_str("protocolVersion").and_then(|name| Revision::parse(&name));
        let asked = asked.unwrap_or(Revision::LATEST_LEGACY);
        let answered = result.get_str("protocolVersion").unwrap_or("no revision".into());
        if Revision::parse(&answered).is_none_or(|answered| answered > asked) {
            self.report(Rule::WrongVersion, format_args!("asked for {asked}, it answered with {answered}"));
        }
    }
}

impl Tap for Watcher {
    fn message(&self, sent: bool, message: &Message) {
        match (sent, message) {
            (true, Message::Request(id, request))
                if request.method == Method::Initialize || request.method.list_key().is_some() =>
            {
                let mut open = self.open.lock();
                open.retain(|(_, earlier)| earlier.method != request.method);
                open.push((id.clone(), request.clone()));
            }
            // Our own ids are all numbers.
            (false, Message::Reply(Some(id), Ok(_))) if !id.is_number() => {
                self.report(
                    Rule::WrongId,
                    format_args!("it answered a request whose id was a number with the id {id}"),
                );
            }
            (false, Message::Reply(Some(id), reply)) => {
                for (_, request) in self.open.lock().extract_if(.., |(open, _)| open == id) {
                    match (reply, request.method == Method::Initialize) {
                        (Ok(result), true) => self.check_version(&request, result),
                        // Its own words stay in its log, where secrets are masked.
                        (Err(error), false) if error.code != code::METHOD_NOT_FOUND => {
                            self.report(
                                Rule::ListFailed,
                                format_args!("{} failed with code {}", request.method, error.code),
                            );
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn noise(&self, text: &str, _cause: &RpcError) {
        self.report(Rule::StdoutNoise, format_args!("it sent \"{}\"", text.trim()));
    }
}

pub fn check_shape(subject: &Subject, out: &mut Vec<Finding>) {
    let mut expect = |pointer: &str, required: bool, what: &str, fits: fn(&Value) -> bool| {
        let found = subject.value.pointer(pointer).filter(|value| !value.is_null());
        if found.map_or(required, |value| !fits(value)) {
            let message = format!("`{}` must be {what}", &pointer[1..]);
            out.push(subject.finding(Rule::InvalidDefinition, pointer, message));
        }
    };
    let is_text = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    expect("/name", true, "a string that is not empty", is_text);
    expect("/description", false, "a string", Value::is_string);
    expect("/annotations", false, "an object", Value::is_object);
    match subject.kind {
        Kind::Tool => {
            for hint in ["readOnly", "destructive", "idempotent", "openWorld"] {
                expect(&format!("/annotations/{hint}Hint"), false, "true or false", Value::is_boolean);
            }
        }
        Kind::Prompt => expect("/arguments", false, "an array", Value::is_array),
        Kind::Resource => expect("/uri", true, "a URI", is_text),
        Kind::Template => expect("/uriTemplate", true, "a URI template", is_text),
        Kind::Server => {}
    }
}
