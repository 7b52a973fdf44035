//! Follows one conversation, so that each result is checked by the method that was sent.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::schema::Schema;

/// The requests whose result has no definition of its own.
const EMPTY_RESULTS: [&str; 4] = ["Ping", "SetLevel", "Subscribe", "Unsubscribe"];

/// The state of one transcript.
pub struct Transcript<'a> {
    core: &'a Schema,
    /// The tasks extension, in a revision that has extensions.
    tasks: Option<&'a Schema>,
    /// Requests without an answer yet, by sender and id.
    pending: HashMap<(&'static str, String), Pending<'a>>,
}

struct Pending<'a> {
    schema: &'a Schema,
    /// The name of the request's definition.
    name: &'a str,
    request: Value,
}

impl<'a> Transcript<'a> {
    pub fn new(core: &'a Schema, tasks: &'a Schema) -> Self {
        Self { core, tasks: core.defines("DiscoverRequest").then_some(tasks), pending: HashMap::new() }
    }

    /// Checks a line of the form `{"from": "client" | "server", "message": ...}`.
    pub fn check_line(&mut self, line: &str) -> Result<()> {
        let line: Value = serde_json::from_str(line)?;
        let (sender, receiver) = match line["from"].as_str() {
            Some("client") => ("Client", "Server"),
            Some("server") => ("Server", "Client"),
            _ => bail!("`from` must be \"client\" or \"server\""),
        };
        let frame = &line["message"];
        // Only the revision that has batches lists arrays here.
        self.core.check("JSONRPCMessage", frame)?;
        for message in frame.as_array().map_or(std::slice::from_ref(frame), Vec::as_slice) {
            match message["method"].as_str() {
                Some(method) => self.check_sent(sender, method, message)?,
                None => self.check_response(receiver, message)?,
            }
        }
        Ok(())
    }

    fn check_sent(&mut self, sender: &'static str, method: &str, message: &Value) -> Result<()> {
        let in_core = self.core.message_named(method).map(|name| (self.core, name));
        let in_tasks = || self.tasks.and_then(|tasks| Some((tasks, tasks.message_named(method)?)));
        let (schema, name) =
            in_core.or_else(in_tasks).with_context(|| format!("this revision has no `{method}`"))?;
        let id = message.get("id");
        if let Some(id) = id {
            let earlier = self
                .pending
                .insert((sender, id.to_string()), Pending { schema, name, request: message.clone() });
            ensure!(earlier.is_none(), "the id {id} is already in use");
        }
        let kind = if id.is_some() { "Request" } else { "Notification" };
        ensure!(name.ends_with(kind), "`{method}` is not a {kind}");
        schema.check(name, message)?;
        if in_core.is_some() {
            self.core
                .check(&format!("{sender}{kind}"), message)
                .with_context(|| format!("a {sender} cannot send `{method}`"))?;
        }
        Ok(())
    }

    fn check_response(&mut self, asker: &'static str, response: &Value) -> Result<()> {
        let pending = self.pending.remove(&(asker, response["id"].to_string()));
        // An error is all envelope, and may answer a request whose id could not be read.
        let Some(result) = response.get("result") else { return Ok(()) };
        let Pending { schema, name, request } = pending.context("this result answers no request")?;
        let stem = name.trim_end_matches("Request");
        let legacy_task = self.tasks.is_none() && request["params"].get("task").is_some();
        match (self.tasks, result["resultType"].as_str()) {
            (Some(_), Some("input_required")) => {
                let may_ask = ["CallTool", "GetPrompt", "ReadResource"].contains(&stem);
                ensure!(may_ask, "a {name} cannot be answered with input_required");
                self.core.check("InputRequiredResult", result)
            }
            (Some(tasks), Some("task")) => tasks.check("CreateTaskResult", result),
            // A server that does not offer tasks ignores the wish for one.
            _ if legacy_task && result.get("task").is_some() => self.core.check("CreateTaskResult", result),
            _ if EMPTY_RESULTS.contains(&stem) => self.core.check("EmptyResult", result),
            _ => schema.check(&format!("{stem}Result"), result),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The outcome of a transcript's last line, under a schema with two requests.
    fn last_of(lines: &[(&str, Value)]) -> Result<(), String> {
        let request = |method| json!({ "properties": { "method": { "const": method } } });
        let core = Schema::new(json!({ "$defs": {
            "JSONRPCMessage": { "type": ["object", "array"] },
            "ClientRequest": { "$ref": "#/$defs/ListToolsRequest" },
            "ServerRequest": { "$ref": "#/$defs/ListRootsRequest" },
            "ListToolsRequest": request("tools/list"),
            "ListToolsResult": { "required": ["tools"] },
            "ListRootsRequest": request("roots/list"),
            "ListRootsResult": { "required": ["roots"] },
        }}));
        let mut transcript = Transcript::new(&core, &core);
        let mut outcome = Ok(());
        for (from, message) in lines {
            outcome.expect("only the last line may fail");
            outcome = transcript.check_line(&json!({ "from": from, "message": message }).to_string());
        }
        outcome.map_err(|fault| fault.to_string())
    }

    #[test]
    fn a_result_is_checked_by_what_the_other_side_asked() {
        let answer = |result| {
            last_of(&[
                ("client", json!([{ "id": 1, "method": "tools/list" }])),
                ("server", json!({ "id": 1, "method": "roots/list" })),
                ("server", json!([{ "id": 1, "result": result }])),
            ])
        };
        assert_eq!(answer(json!({ "tools": [] })), Ok(()));
        assert!(answer(json!({ "roots": [] })).unwrap_err().starts_with("not a ListToolsResult"));
    }

    #[test]
    fn messages_out_of_place_are_faults() {
        let fault = |message| last_of(&[("client", message)]).unwrap_err();
        assert_eq!(fault(json!({ "id": 1, "method": "roots/list" })), "a Client cannot send `roots/list`");
        assert_eq!(fault(json!({ "id": 1, "method": "tasks/get" })), "this revision has no `tasks/get`");
        assert_eq!(fault(json!({ "method": "tools/list" })), "`tools/list` is not a Notification");
        assert_eq!(fault(json!({ "id": 1, "result": {} })), "this result answers no request");
    }
}
