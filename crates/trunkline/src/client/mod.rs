mod answers;
mod builder;
mod notices;

use std::sync::Arc;

pub use builder::ClientBuilder;
pub use notices::Notices;
use serde::Serialize;
use serde::de::DeserializeOwned;
use trunkline_core::connect::Connection;
use trunkline_core::{
    CancellationToken, Context, Limits, Service, await_task, drive, drive_to_end, list_all,
};
use trunkline_proto::types::{
    Completion, Content, Filter, Level, LogMessage, ProgressReport, Prompt, PromptResult, Resource,
    ResourceResult, ResourceTemplate, ResultType, Task, TaskStatus, Tool, ToolResult,
};
use trunkline_proto::{Json, Method, Notification, Object, Reply, Request, Revision, RpcError, keys};

/// A typed client for a server of any revision, or for any [`Service`]. A clone shares the connection.
///
/// ```no_run
/// use trunkline::prelude::*;
///
/// #[tokio::main]
/// async fn main() -> Result<()> {
///     let client = Client::connect("uvx mcp-server-time").await?;
///     println!("{}", client.call("get_current_time", json!({ "timezone": "UTC" })).await?.text());
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Client {
    service: Arc<dyn Service>,
    connection: Option<Connection>,
    /// What each call starts from.
    cx: Context,
    limits: Limits,
}

trunkline_core::opaque_debug!(Client);

impl Client {
    /// A client for a service in this process, such as a [`Server`](crate::Server) under test.
    pub fn new(service: impl Service) -> Self {
        Self::builder().attach(service)
    }

    /// Connects to a URL, or starts a command line and talks to it on stdio.
    pub async fn connect(target: &str) -> Result<Self, RpcError> {
        Self::builder().connect(target).await
    }

    /// Begins a client that answers questions, signs in or has other limits.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The revision in use.
    pub fn revision(&self) -> Revision {
        self.connection.as_ref().map_or(Revision::LATEST, Connection::revision)
    }

    /// What the server says of itself: `capabilities`, `instructions`, and its name in `_meta`.
    pub async fn discover(&self) -> Reply {
        self.request(Request::bare(Method::Discover)).await
    }

    /// Every tool, from all pages.
    pub async fn tools(&self) -> Result<Vec<Tool>, RpcError> {
        self.list(Method::ListTools).await
    }

    /// Every resource, from all pages.
    pub async fn resources(&self) -> Result<Vec<Resource>, RpcError> {
        self.list(Method::ListResources).await
    }

    /// Every resource template, from all pages.
    pub async fn templates(&self) -> Result<Vec<ResourceTemplate>, RpcError> {
        self.list(Method::ListTemplates).await
    }

    /// Every prompt, from all pages.
    pub async fn prompts(&self) -> Result<Vec<Prompt>, RpcError> {
        self.list(Method::ListPrompts).await
    }

    /// Every item of a list that reads as a `T`. As [`RawJson`](crate::RawJson), they are as they came.
    /// Each other item is logged as a warning; [`Self::list_each`] gives those too.
    pub async fn list<T: DeserializeOwned>(&self, method: Method) -> Result<Vec<T>, RpcError> {
        let items = self.list_each(method).await?.into_iter();
        Ok(items.filter_map(|item| item.inspect_err(|error| tracing::warn!("{error}")).ok()).collect())
    }

    /// Every item of a list: as a `T`, or else as an error that has the item as its `data`.
    pub async fn list_each<T: DeserializeOwned>(
        &self,
        method: Method,
    ) -> Result<Vec<Result<T, RpcError>>, RpcError> {
        let mut items = Vec::new();
        list_all(&*self.service, method.clone(), &self.cx, &mut items).await?;
        let read = |(index, item): (usize, trunkline_proto::Json)| {
            item.decode().map_err(|fault| {
                let name =
                    item.at(&["name"]).map_or(format!("number {}", index + 1), |name| name.to_string());
                RpcError::internal(format_args!("{method}: the item {name} cannot be read: {fault}"))
                    .with_data(item.clone())
            })
        };
        Ok(items.into_iter().enumerate().map(read).collect())
    }

    /// Calls a tool, answers its questions, and waits for its result. A tool's own failure is in the result.
    pub async fn call(&self, tool: &str, arguments: impl Serialize) -> Result<ToolResult, RpcError> {
        ToolResult::from_result(self.request(with_arguments(Method::CallTool, tool, &arguments)?).await?)
            .map_err(unreadable)
    }

    /// Reads a resource.
    pub async fn read(&self, uri: &str) -> Result<ResourceResult, RpcError> {
        self.request(Request::new(Method::ReadResource, Object::new().with("uri", uri)))
            .await?
            .decode()
            .map_err(unreadable)
    }

    /// Gets a prompt. Its arguments are all strings.
    pub async fn prompt(&self, name: &str, arguments: impl Serialize) -> Result<PromptResult, RpcError> {
        self.request(with_arguments(Method::GetPrompt, name, &arguments)?).await?.decode().map_err(unreadable)
    }

    /// Suggestions for an argument of a prompt, or of a resource template if `subject` has a `{variable}`.
    pub async fn complete(&self, subject: &str, argument: &str, typed: &str) -> Result<Completion, RpcError> {
        let (kind, key) =
            if subject.contains('{') { ("ref/resource", "uri") } else { ("ref/prompt", "name") };
        let params = Object::new()
            .with("ref", Object::new().with("type", kind).with(key, subject))
            .with("argument", Object::new().with("name", argument).with("value", typed));
        self.request(Request::new(Method::Complete, params))
            .await?
            .get_object("completion")
            .decode()
            .map_err(unreadable)
    }

    /// Starts a tool as a task. If the server just ran it, the task is complete and has no id.
    pub async fn start_task(&self, tool: &str, arguments: impl Serialize) -> Result<Task, RpcError> {
        let request = with_arguments(Method::CallTool, tool, &arguments)?;
        let result = drive(&*self.service, &request, &self.cx.clone().with_tasks(), &self.limits).await?;
        match ResultType::of(&result) {
            ResultType::Task => result.decode().map_err(unreadable),
            _ => Ok(Task { status: TaskStatus::Completed, result: Some(result), ..Task::default() }),
        }
    }

    /// Where a task stands.
    pub async fn task(&self, id: &str) -> Result<Task, RpcError> {
        self.service
            .call(Request::about_task(Method::GetTask, id), self.cx.clone().with_tasks())
            .await?
            .decode()
            .map_err(unreadable)
    }

    /// Waits for a task's result, and answers its questions meanwhile.
    pub async fn finish_task(&self, id: &str) -> Result<ToolResult, RpcError> {
        ToolResult::from_result(await_task(&*self.service, id, &self.cx.clone().with_tasks()).await?)
            .map_err(unreadable)
    }

    /// Asks the server to stop a task.
    pub async fn cancel_task(&self, id: &str) -> Result<(), RpcError> {
        self.service
            .call(Request::about_task(Method::CancelTask, id), self.cx.clone().with_tasks())
            .await
            .map(drop)
    }

    /// Listens for change notices until the stream is dropped.
    pub async fn listen(&self, filter: Filter) -> Result<Notices, RpcError> {
        Notices::open(self.service.clone(), &filter, &self.cx).await
    }

    /// Sends any request, answers its questions, and gives its result as it came.
    pub async fn request(&self, request: Request) -> Reply {
        drive_to_end(&*self.service, &request, &self.cx, &self.limits).await
    }

    /// A client whose calls report their progress to `report`.
    #[must_use]
    pub fn on_progress(&self, report: impl Fn(ProgressReport) + Send + Sync + 'static) -> Self {
        self.observing(Method::Progress, move |notice| notice.params.decode().into_iter().for_each(&report))
    }

    /// A client whose calls hand `take` each piece of output that a tool sends early.
    #[must_use]
    pub fn on_chunk(&self, take: impl Fn(Content) + Send + Sync + 'static) -> Self {
        self.observing(Method::Progress, move |notice| {
            notice.meta.get(keys::CHUNK).and_then(|chunk| chunk.decode().ok()).into_iter().for_each(&take)
        })
    }

    /// A client whose calls hand `log` the server's messages of `level` and above.
    #[must_use]
    pub fn on_log(&self, level: Level, log: impl Fn(LogMessage) + Send + Sync + 'static) -> Self {
        let wanted = move |message: &LogMessage| message.level >= level;
        let mut client = self.observing(Method::Log, move |notice| {
            notice.params.decode().into_iter().filter(wanted).for_each(&log)
        });
        client.cx.log_level = Some(level);
        client
    }

    /// A client whose calls are cancelled when `cancel` fires. Dropping a call's future cancels it too.
    #[must_use]
    pub fn cancelled_by(&self, cancel: CancellationToken) -> Self {
        let mut client = self.clone();
        client.cx.cancel = cancel;
        client
    }

    /// Ends the connection, and waits until a child has gone.
    pub async fn close(&self) {
        if let Some(connection) = &self.connection {
            connection.close().await;
        }
    }

    fn observing(&self, method: Method, observe: impl Fn(&Notification) + Send + Sync + 'static) -> Self {
        let mut client = self.clone();
        client.cx.wants_progress |= method == Method::Progress;
        let earlier = client.cx.sink.take();
        client.cx.sink = Some(Arc::new(move |notice: Notification| {
            if notice.method == method {
                observe(&notice);
            }
            earlier.iter().for_each(|sink| sink.notify(notice.clone()));
        }));
        client
    }
}

fn with_arguments(method: Method, name: &str, arguments: &impl Serialize) -> Result<Request, RpcError> {
    let arguments = Some(Json::encode(arguments)?).filter(|arguments| !arguments.is_null());
    Ok(Request::new(
        method,
        Object::new().with("name", name).with("arguments", arguments.unwrap_or(Json::EMPTY_OBJECT)),
    ))
}

fn unreadable(error: trunkline_proto::JsonError) -> RpcError {
    RpcError::internal(format_args!("the server's result has the wrong shape: {error}"))
}
