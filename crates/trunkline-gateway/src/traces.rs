//! OpenTelemetry spans for calls. Each continues its caller's trace, and the server continues ours.

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use trunkline_core::{BoxFuture, Context, Layer, Next, TargetKind};
use trunkline_proto::{Reply, Request};

use crate::SetupError;
use crate::metrics::outcome_of;

const CONTEXT_KEYS: [&str; 2] = ["traceparent", "tracestate"];

pub(crate) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    /// Tracing is on when the standard variables name a receiver, and do not turn it off.
    pub fn from_environment() -> Result<Option<Arc<Self>>, SetupError> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let lists = |list: &str, word: &str| list.split(',').any(|it| it.trim().eq_ignore_ascii_case(word));
        let receiver =
            variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"));
        if receiver.is_none()
            || variable("OTEL_SDK_DISABLED").is_some_and(|it| lists(&it, "true"))
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|it| !lists(&it, "otlp"))
        {
            return Ok(None);
        }
        trunkline_tls::install_provider();
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
        let exporter = exporter.map_err(|error| SetupError(format!("traces cannot be exported: {error}")))?;
        let mut resource = Resource::builder();
        let listed_name = EnvResourceDetector::new().detect().get(&"service.name".into());
        if variable("OTEL_SERVICE_NAME").is_none() && listed_name.is_none() {
            resource = resource.with_service_name("trunkline");
        }
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource.build())
            .build();
        Ok(Some(Arc::new(Self { tracer: provider.tracer("trunkline"), provider })))
    }

    /// Sends the spans that are still waiting.
    pub async fn close(&self) {
        let provider = self.provider.clone();
        let _ = tokio::task::spawn_blocking(move || provider.shutdown()).await;
    }
}

impl Layer for Traces {
    fn call<'a>(&'a self, mut request: Request, cx: Context, next: Next<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            let (propagator, target, method) =
                (TraceContextPropagator::new(), next.target, request.method.to_string());
            let carried = CONTEXT_KEYS
                .into_iter()
                .filter_map(|key| Some((key.to_owned(), request.meta.remove(key)?.as_str()?.into_owned())));
            let parent = propagator.extract(&carried.collect::<HashMap<_, _>>());
            // Arguments, URIs and error texts may hold secrets, so no span has them.
            let (name, named) = match target.kind {
                TargetKind::Tool => (format!("{method} {}", target.name), Some("gen_ai.tool.name")),
                TargetKind::Prompt => (format!("{method} {}", target.name), Some("gen_ai.prompt.name")),
                _ => (method.clone(), None),
            };
            let attributes = [
                KeyValue::new("mcp.method.name", method),
                KeyValue::new("mcp.protocol.version", cx.revision.as_str()),
                KeyValue::new("trunkline.server", target.server.clone()),
            ];
            let operation = (target.kind == TargetKind::Tool)
                .then(|| KeyValue::new("gen_ai.operation.name", "execute_tool"));
            let attributes = attributes
                .into_iter()
                .chain(named.map(|key| KeyValue::new(key, target.name.clone())))
                .chain(operation);
            let span = self.tracer.span_builder(name).with_kind(SpanKind::Server).with_attributes(attributes);
            let (traced, mut onward) =
                (parent.with_span(span.start_with_context(&self.tracer, &parent)), HashMap::new());
            propagator.inject_context(&traced, &mut onward);
            onward
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .for_each(|(key, value)| request.meta.set(key, value));

            let reply = next.call(request, cx).await;
            let failure = match &reply {
                Ok(result) => result.is_true("isError").then(|| "tool_error".to_owned()),
                Err(error) => {
                    traced
                        .span()
                        .set_attribute(KeyValue::new("rpc.response.status_code", error.code.to_string()));
                    Some(error.code.to_string())
                }
            };
            if let Some(failure) = failure {
                traced.span().set_attribute(KeyValue::new("error.type", failure));
                traced.span().set_status(Status::error(outcome_of(&reply)));
            }
            traced.span().end();
            reply
        })
    }
}
