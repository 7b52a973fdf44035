//! The layer that checks arguments and results against their schemas, and fences text.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::Validator;
use parking_lot::Mutex;
use trunkline_config::settings::UntrustedSettings;
use trunkline_core::{BoxFuture, Context, Layer, Next, Target, TargetKind};
use trunkline_proto::types::ResultType;
use trunkline_proto::{Json, Object, Reply, Request, code};

use crate::rules::{arguments_of, check_unambiguous};
use crate::text::fence;

const MAX_VALIDATORS: usize = 4096;
const MAX_FAULTS_NAMED: usize = 5;

pub struct Untrusted {
    general: UntrustedSettings,
    by_server: HashMap<String, UntrustedSettings>,
    validators: Mutex<HashMap<Json, Arc<Validator>>>,
}

impl Untrusted {
    /// The layer, if any setting needs it.
    pub fn new(general: UntrustedSettings, by_server: HashMap<String, UntrustedSettings>) -> Option<Self> {
        let is_needed =
            by_server.values().chain([&general]).any(|it| it.validate_arguments || it.inspects_results());
        is_needed.then(|| Self { general, by_server, validators: Mutex::default() })
    }

    /// Checks `value` against the schema under `key` in a tool's definition, if there is one.
    fn validate(&self, target: &Target, key: &str, value: Option<&Json>) -> Result<(), String> {
        let schema = target.definition.as_ref().filter(|_| target.kind == TargetKind::Tool);
        let Some(schema) = schema.and_then(|tool| tool.at(&[key])).filter(|schema| !schema.is_null()) else {
            return Ok(());
        };
        let known = self.validators.lock().get(&schema).cloned();
        let validator = match known {
            Some(validator) => validator,
            None => {
                let built = jsonschema::validator_for(&schema.to_value());
                let built =
                    Arc::new(built.map_err(|error| format!("the server's `{key}` is not valid: {error}"))?);
                let mut validators = self.validators.lock();
                if validators.len() >= MAX_VALIDATORS {
                    validators.clear();
                }
                validators.insert(schema.detached(), built.clone());
                built
            }
        };
        let value = value.ok_or("there is none")?.to_value();
        let faults = validator.iter_errors(&value).take(MAX_FAULTS_NAMED);
        let faults: Vec<_> =
            faults.map(|fault| format!("at `{}`, {}", fault.instance_path(), fault.masked())).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }

    async fn guarded(&self, request: Request, mut cx: Context, next: Next<'_>) -> Reply {
        let target = next.target;
        let settings = self.by_server.get(&target.server).unwrap_or(&self.general);
        if settings.validate_arguments && target.kind == TargetKind::Tool {
            let arguments = arguments_of(&request, target);
            if let Err(why) = check_unambiguous(&arguments)
                .and_then(|()| self.validate(target, "inputSchema", Some(&arguments)))
            {
                return Ok(Object::tool_error(&format!(
                    "The arguments do not fit the schema of {}: {why}",
                    target.name
                )));
            }
        }
        if settings.inspects_results() {
            // A task's result is fetched later, by a request that passes no layer.
            cx.capabilities = cx.capabilities.with_tasks(false);
        }
        let mut reply = next.call(request, cx).await;
        if let Ok(result) = &mut reply
            && settings.validate_results
            && ResultType::of(result) == ResultType::Complete
            && !result.is_true("isError")
            && let Err(why) = self.validate(target, "outputSchema", result.get("structuredContent"))
        {
            *result = Object::tool_error(&format!(
                "{} ran, but its structured result does not fit its schema: {why}",
                target.name
            ));
        }
        if settings.fence && target.kind != TargetKind::Prompt {
            fence_reply(&mut reply);
        }
        reply
    }
}

impl Layer for Untrusted {
    fn call<'a>(&'a self, request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(self.guarded(request, cx, next))
    }
}

fn fence_reply(reply: &mut Reply) {
    fn fence_text(block: &mut Object) {
        if let Some(text) = block.get_str("text").map(|text| fence(&text)) {
            block.set("text", text);
        }
    }
    match reply {
        Ok(result) => {
            result.edit_each("contents", fence_text);
            result.edit_each("content", |block| {
                fence_text(block);
                block.edit("resource", fence_text);
            });
        }
        // These two kinds are our own words.
        Err(error) if error.fault.is_some() || error.code == code::MISSING_CAPABILITY => {}
        Err(error) => error.message = fence(&error.message),
    }
}
