//! The layer that checks arguments and results against their schemas, masks secrets and fences text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::Validator;
use parking_lot::Mutex;
use trunkline_config::settings::UntrustedSettings;
use trunkline_core::{BoxFuture, Context, Layer, Next, Sink, Target, TargetKind};
use trunkline_proto::types::ResultType;
use trunkline_proto::{Json, Notification, Object, Reply, Request, RpcError, code};

use crate::mask::{Masker, Treatment};
use crate::rules::{arguments_of, check_unambiguous};
use crate::text::fence;

const MAX_VALIDATORS: usize = 4096;
const MAX_FAULTS_NAMED: usize = 5;
/// Members of a content block that are syntax or Base64, where a secret could occur only by chance.
const NOT_TEXT: [&str; 5] = ["type", "role", "mimeType", "data", "blob"];

pub struct Untrusted {
    general: UntrustedSettings,
    by_server: HashMap<String, UntrustedSettings>,
    masker: Arc<Masker>,
    validators: Mutex<HashMap<Json, Arc<Validator>>>,
}

fn touches_results(settings: &UntrustedSettings) -> bool {
    settings.validate_results || settings.fence || settings.mask_secrets || !settings.secrets.is_empty()
}

impl Untrusted {
    /// The layer, if any setting needs it.
    pub fn new(
        general: UntrustedSettings,
        by_server: HashMap<String, UntrustedSettings>,
        masker: Masker,
    ) -> Option<Self> {
        let is_needed =
            by_server.values().chain([&general]).any(|it| it.validate_arguments || touches_results(it));
        is_needed.then(|| Self { general, by_server, masker: Arc::new(masker), validators: Mutex::default() })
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
        if touches_results(settings) {
            // A task's result is fetched later, by a request that passes no layer.
            cx.capabilities = cx.capabilities.with_tasks(false);
        }
        let masks = settings.mask_secrets || !settings.secrets.is_empty();
        if masks && let Some(sink) = cx.sink.take() {
            cx.sink = Some(Arc::new(MaskedSink { sink, masker: self.masker.clone() }));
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
        if masks {
            reply = reply
                .map(|result| mask_members(&self.masker, result))
                .map_err(|error| mask_error(&self.masker, error));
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

fn mask_value(masker: &Masker, value: Json, holds_blocks: bool) -> Json {
    let treat =
        |key: &str| if holds_blocks && NOT_TEXT.contains(&key) { Treatment::Keep } else { Treatment::Search };
    match masker.json(value.text(), treat) {
        Cow::Owned(masked) => Json::parse(&masked).unwrap_or(Json::NULL),
        Cow::Borrowed(_) => value,
    }
}

fn mask_members(masker: &Masker, object: Object) -> Object {
    let masked = object.into_iter().map(|(key, value)| {
        let value = match &*key {
            "resultType" | "requestState" | "isError" | "ttlMs" | "cacheScope" | "progress" | "total" => {
                value
            }
            key => mask_value(masker, value, matches!(key, "content" | "contents" | "messages")),
        };
        (key, value)
    });
    masked.collect()
}

fn mask_error(masker: &Masker, mut error: RpcError) -> RpcError {
    error.message = masker.text(&error.message).into_owned();
    error.data = error.data.map(|data| mask_value(masker, data, false));
    error
}

/// Masks a call's progress and log messages.
struct MaskedSink {
    sink: Arc<dyn Sink>,
    masker: Arc<Masker>,
}

impl Sink for MaskedSink {
    fn notify(&self, Notification { method, params, meta }: Notification) {
        let (params, meta) = (mask_members(&self.masker, params), mask_members(&self.masker, meta));
        self.sink.notify(Notification { method, params, meta });
    }

    fn ready(&self) -> BoxFuture<'_, ()> {
        self.sink.ready()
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
