//! A server as a service: each method, and the way through the layers to a handler.

use std::sync::Arc;

use serde_json::Value;
use trunkline_core::{
    BoxFuture, Context, Next, Service, Target, TargetKind, catch_panic, page, wanted_notices,
};
use trunkline_proto::types::{Completion, Prompt, Resource, TaskSupport, Tool};
use trunkline_proto::{Capabilities, Json, Method, Object, Reply, Request, RpcError, keys, translate};

use super::call::{Call, Outcome, Running};
use super::registry::{Entry, Listed, Shelf};
use crate::{Error, Server};

const MAX_SUGGESTIONS: usize = 100;

impl Service for Server {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        if request.method == Method::CallTool {
            return self
                .call_tool(request, cx)
                .unwrap_or_else(|error| Box::pin(std::future::ready(Err(error))));
        }
        Box::pin(catch_panic(async move {
            let method = request.method.clone();
            Ok(translate::result_up(&method, self.answer(request, cx).await?))
        }))
    }
}

/// The last step of a call, after the layers.
pub(super) struct Invoke<T> {
    pub server: Server,
    pub entry: Arc<Entry<T>>,
    pub in_task: bool,
}

impl Service for Invoke<Tool> {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        run_tool(&self.server, self.entry.clone(), self.in_task, request, cx)
    }
}

fn run_tool(
    server: &Server,
    entry: Arc<Entry<Tool>>,
    in_task: bool,
    request: Request,
    cx: Context,
) -> BoxFuture<'_, Reply> {
    let support =
        entry.definition.listed.execution.as_ref().map_or(TaskSupport::Forbidden, |how| how.task_support);
    let may_detach = support != TaskSupport::Forbidden && !in_task;
    let as_task = may_detach && cx.capabilities.has_tasks();
    if as_task && !entry.definition.asks_first {
        return Box::pin(server.start_task(entry, request, cx.aside()));
    }
    let call = match may_detach && !as_task && support == TaskSupport::Required {
        true => Err(RpcError::missing_capability(&["extensions", keys::TASKS])),
        false => Call::begin(server, request, cx, in_task),
    };
    let call = match call {
        Ok(call) => call,
        Err(error) => return Box::pin(std::future::ready(Err(error))),
    };
    Box::pin(catch_panic(async move {
        let returned = (entry.definition.handler)(call.clone()).await;
        let detached = match call.conclude(returned, |words| Ok(Object::tool_error(words)))? {
            Outcome::Reply(result) => return Ok(translate::result_up(&Method::CallTool, result)),
            Outcome::Detached(request) if as_task => {
                Box::pin(server.start_task(entry, request, call.0.cx.aside()))
            }
            Outcome::Detached(_) => {
                return Err(RpcError::internal("only a tool marked `asks_first` can detach"));
            }
        };
        detached.await
    }))
}

impl Service for Invoke<Prompt> {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(self.run(request, cx))
    }
}

impl Service for Invoke<Resource> {
    fn call(&self, request: Request, cx: Context) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let mut result = self.run(request, cx).await?;
            if let Some(mime_type) = &self.entry.definition.listed.mime_type {
                result.edit_each("contents", |contents| {
                    contents.set_default("mimeType", Json::string(mime_type))
                });
            }
            Ok(result)
        })
    }
}

impl<T> Invoke<T> {
    async fn run(&self, request: Request, cx: Context) -> Reply {
        let call = Call::begin(&self.server, request, cx, false)?;
        catch_panic(async {
            let returned = (self.entry.definition.handler)(call.clone()).await;
            match call.conclude(returned, |words| Err(RpcError::internal(words)))? {
                Outcome::Reply(result) => Ok(result),
                Outcome::Detached(_) => Err(RpcError::internal("only a tool can become a task")),
            }
        })
        .await
    }
}

impl Server {
    fn call_tool(&self, request: Request, cx: Context) -> Result<BoxFuture<'_, Reply>, RpcError> {
        let entry = named(&self.0.registry.tools, &request)?;
        if let Some(received) = cx.mirrored.as_ref().filter(|_| !entry.mirrored.is_empty()) {
            entry.mirrored.check(request.params.get("arguments"), received)?;
        }
        if self.0.layers.is_empty() {
            return Ok(run_tool(self, entry, false, request, cx));
        }
        Ok(Box::pin(async move {
            let invoke = Invoke { server: self.clone(), entry, in_task: false };
            let result = Next::new(&invoke.entry.target, &self.0.layers, &invoke).call(request, cx).await?;
            Ok(translate::result_up(&Method::CallTool, result))
        }))
    }

    async fn answer(&self, request: Request, cx: Context) -> Reply {
        let (registry, layers, server) = (&self.0.registry, &self.0.layers, self.clone());
        match request.method {
            Method::Discover => Ok(self.discovery().uncached().with("_meta", self.0.signature.clone())),
            Method::ListTools => self.list(&request, self.offered(&registry.tools, &cx, |_| true)),
            Method::ListPrompts => self.list(&request, self.offered(&registry.prompts, &cx, |_| true)),
            Method::ListTemplates => {
                self.list(&request, self.offered(&registry.resources, &cx, |entry| entry.template.is_some()))
            }
            Method::ListResources => self.list(&request, self.resources(&request, &cx).await?),
            Method::GetPrompt => {
                let invoke = Invoke { server, entry: named(&registry.prompts, &request)?, in_task: false };
                Next::new(&invoke.entry.target, layers, &invoke).call(request, cx).await
            }
            Method::ReadResource => {
                let uri = request.require_str("uri")?;
                let entry = self.resource_at(&uri).ok_or_else(|| RpcError::resource_not_found(&uri))?;
                let target = Target { name: uri.into_owned(), ..entry.target.clone() };
                Next::new(&target, layers, &Invoke { server, entry, in_task: false }).call(request, cx).await
            }
            Method::Complete => self.complete(request, cx).await,
            Method::Listen => self.listen(request, cx).await,
            Method::GetTask | Method::UpdateTask | Method::CancelTask => self.manage_task(request, cx).await,
            _ => {
                let fallback =
                    self.0.fallback.as_ref().ok_or_else(|| RpcError::method_not_found(&request.method))?;
                let (kind, name) = (TargetKind::Extension, request.method.to_string());
                let target = Target { kind, name, server: self.0.info.name.clone(), ..Target::default() };
                Next::new(&target, layers, &**fallback).call(request, cx).await
            }
        }
    }

    fn discovery(&self) -> Object {
        let (registry, mut all) = (&self.0.registry, self.0.declared.clone());
        let changes = || Json::literal(r#"{"listChanged":true}"#);
        let (has_prompts, has_resources) = (!registry.prompts.is_empty(), !registry.resources.is_empty());
        let implied = [
            ("tools", !registry.tools.is_empty(), changes()),
            ("prompts", has_prompts, changes()),
            ("resources", has_resources, Json::literal(r#"{"subscribe":true,"listChanged":true}"#)),
            ("completions", has_prompts || has_resources, Json::EMPTY_OBJECT),
            ("logging", true, Json::EMPTY_OBJECT),
        ];
        implied
            .into_iter()
            .filter(|(_, has, _)| *has)
            .for_each(|(name, _, settings)| all.set_default(name, settings));
        let has_tasks = registry.tools.find(|tool| tool.definition.listed.execution.is_some()).is_some();
        let capabilities = Capabilities::from(all).with_tasks(has_tasks);
        Object::complete()
            .with("capabilities", capabilities.as_json().clone())
            .with_some("instructions", self.0.instructions.as_deref())
    }

    fn offers(&self, cx: &Context, target: &Target) -> bool {
        self.0.layers.iter().all(|layer| layer.offers(&cx.user, target))
    }

    fn offers_resource(&self, cx: &Context, entry: &Entry<Resource>, uri: &str) -> bool {
        self.0.layers.is_empty() || self.offers(cx, &Target { name: uri.into(), ..entry.target.clone() })
    }

    fn offered<T: Listed>(
        &self,
        shelf: &Shelf<T>,
        cx: &Context,
        belongs: impl Fn(&Entry<T>) -> bool,
    ) -> Vec<Json> {
        let all = shelf.all();
        all.iter()
            .filter(|entry| belongs(entry) && self.offers(cx, &entry.target))
            .map(|entry| entry.listing.clone())
            .collect()
    }

    fn list(&self, request: &Request, items: Vec<Json>) -> Reply {
        page(request, items.iter(), self.0.limits.page_size)
    }

    async fn resources(&self, request: &Request, cx: &Context) -> Result<Vec<Json>, RpcError> {
        let shelf = &self.0.registry.resources;
        let mut listed = self.offered(shelf, cx, |entry| entry.template.is_none());
        for entry in shelf.all() {
            let Some(list) = &entry.definition.lister else { continue };
            let found = list(self.side_call(request, cx)).await.map_err(Error::into_rpc)?;
            listed.extend(
                found.iter().filter(|resource| self.offers_resource(cx, &entry, &resource.uri)).map(Json::of),
            );
        }
        Ok(listed)
    }

    fn resource_at(&self, uri: &str) -> Option<Arc<Entry<Resource>>> {
        let shelf = &self.0.registry.resources;
        let fits = |entry: &Entry<Resource>| {
            entry.template.as_ref().is_some_and(|template| template.matches(uri).is_some())
        };
        shelf.get(uri).filter(|entry| entry.template.is_none()).or_else(|| shelf.find(fits))
    }

    fn side_call(&self, request: &Request, cx: &Context) -> Call {
        Call(Arc::new(Running {
            server: self.clone(),
            request: request.clone(),
            cx: cx.clone(),
            round: Default::default(),
        }))
    }

    async fn complete(&self, request: Request, cx: Context) -> Reply {
        let (reference, registry) = (request.params.get_object("ref"), &self.0.registry);
        let values = match (reference.get_str("uri"), reference.get_str("name")) {
            (Some(uri), _) => self.suggest(registry.resources.get(&uri), &request, &cx).await?,
            (_, name) => self.suggest(registry.prompts.get(&name.unwrap_or_default()), &request, &cx).await?,
        };
        let (total, has_more) = (Some(values.len() as u64), Some(values.len() > MAX_SUGGESTIONS));
        let completion =
            Completion { values: values.into_iter().take(MAX_SUGGESTIONS).collect(), total, has_more };
        Ok(Object::complete().with("completion", Json::of(&completion)))
    }

    async fn suggest<T>(
        &self,
        entry: Option<Arc<Entry<T>>>,
        request: &Request,
        cx: &Context,
    ) -> Result<Vec<String>, RpcError> {
        let entry = entry.filter(|entry| self.offers(cx, &entry.target));
        let entry =
            entry.ok_or_else(|| RpcError::invalid_params("`ref` names no prompt or resource template"))?;
        let argument = request.params.get_object("argument");
        let (name, typed) =
            (argument.get_str("name").unwrap_or_default(), argument.get_str("value").unwrap_or_default());
        if let Some(suggest) = entry.definition.completers.get(&*name) {
            return suggest(typed.into_owned(), self.side_call(request, cx)).await.map_err(Error::into_rpc);
        }
        let property = &entry.definition.checker.schema["properties"][&*name];
        Ok(choices(property).into_iter().filter(|choice| choice.starts_with(&*typed)).collect())
    }

    async fn listen(&self, request: Request, cx: Context) -> Reply {
        let mut filter = wanted_notices(&request, &cx)?;
        let mut guards = Vec::new();
        filter.resource_subscriptions.retain(|uri| {
            let entry = self.resource_at(uri).filter(|entry| self.offers_resource(&cx, entry, uri));
            entry.is_some_and(|entry| match &entry.definition.watcher {
                Some(start) => start(uri, self.side_call(&request, &cx)).map(|one| guards.push(one)).is_ok(),
                None => true,
            })
        });
        let _listening = self.0.registry.hub.join(filter, &cx);
        cx.cancel.cancelled().await;
        Ok(Object::complete())
    }
}

fn named<T: Listed>(shelf: &Shelf<T>, request: &Request) -> Result<Arc<Entry<T>>, RpcError> {
    let name = request.require_str("name")?;
    let kind = if T::KIND == TargetKind::Tool { "tool" } else { "prompt" };
    shelf.get(&name).ok_or_else(|| RpcError::invalid_params(format_args!("unknown {kind}: {name}")))
}

/// The strings that a schema lists as its only values.
fn choices(schema: &Value) -> Vec<String> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let own = list("enum").chain(schema.get("const")).filter_map(Value::as_str).map(Into::into);
    own.chain(list("anyOf").chain(list("oneOf")).flat_map(choices)).collect()
}
