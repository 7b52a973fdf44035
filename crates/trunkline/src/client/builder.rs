use std::process::Command;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trunkline_core::connect::{Connection, Dial, Options};
use trunkline_core::process::{Spawn, clean_command};
use trunkline_core::{Context, Limits, Service, User};
use trunkline_proto::types::{ElicitResult, Elicitation, Implementation, Root, Sampled, Sampling};
use trunkline_proto::{Json, Method, Object, Request, Revision, RpcError};

use super::answers::{Answers, with_defaults};
use crate::{Client, Result};

type OnLine = dyn Fn(&str) + Send + Sync;

/// Sets up a [`Client`]. Its capabilities follow from the questions that it is given answers for.
///
/// ```no_run
/// # use trunkline::{prelude::*, types::ElicitResult};
/// # async fn run() -> Result<()> {
/// let client = Client::builder()
///     .on_elicit(|_question| async { Ok(ElicitResult::decline()) })
///     .connect("https://mcp.example.com/mcp")
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ClientBuilder {
    options: Options,
    capabilities: Object,
    answers: Answers,
    user: Option<Arc<User>>,
    env: Vec<(String, String)>,
    on_stderr: Option<Arc<OnLine>>,
    #[cfg(feature = "http")]
    remote: trunkline_http::client::Remote,
}

trunkline_core::opaque_debug!(ClientBuilder);

impl ClientBuilder {
    /// Sets the name and version that servers see.
    pub fn info(mut self, info: Implementation) -> Self {
        self.options.client_info = info;
        self
    }

    /// Asks for this revision, and does not probe for the newest.
    pub fn revision(mut self, revision: Revision) -> Self {
        self.options.revision = Some(revision);
        self
    }

    /// Replaces the default limits, the timeouts among them.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = limits;
        self
    }

    /// Declares a capability, such as `extensions`, or narrows one that an answer has implied.
    pub fn capability(mut self, name: &str, settings: serde_json::Value) -> Self {
        self.capabilities.set(name.to_owned(), settings);
        self
    }

    /// Answers questions for the person: forms, and pages to visit.
    pub fn on_elicit<Fut>(self, ask: impl Fn(Elicitation) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<ElicitResult>> + Send + 'static,
    {
        self.answering(
            Method::Elicit,
            ("elicitation", r#"{"form":{},"url":{}}"#),
            move |question: Elicitation| {
                let asking = ask(question.clone());
                async move { Ok(with_defaults(&question, asking.await?)) }
            },
        )
    }

    /// Answers questions for the model, with tools too.
    pub fn on_sample<Fut>(self, sample: impl Fn(Sampling) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Sampled>> + Send + 'static,
    {
        self.answering(Method::Sample, ("sampling", r#"{"tools":{}}"#), sample)
    }

    /// Names the folders that the client is working in.
    pub fn roots(self, roots: Vec<Root>) -> Self {
        let listed = Object::new().with("roots", Json::of(&roots));
        self.answering(Method::ListRoots, ("roots", "{}"), move |_: Object| {
            std::future::ready(Ok(listed.clone()))
        })
    }

    /// Adds to a child's environment, which otherwise has only the basics, such as PATH and HOME.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Gets each line of a child's standard error, which otherwise goes to ours.
    pub fn on_stderr(mut self, take_line: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_stderr = Some(Arc::new(take_line));
        self
    }

    /// Adds a header to each HTTP request.
    #[cfg(feature = "http")]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.remote.headers.push((name.into(), value.into()));
        self
    }

    /// Gets bearer tokens from `credentials`, as for OAuth.
    #[cfg(feature = "http")]
    pub fn credentials(mut self, credentials: Arc<dyn trunkline_core::Credentials>) -> Self {
        self.remote.credentials = Some(credentials);
        self
    }

    /// Sets who is calling a service in this process.
    pub fn user(mut self, user: User) -> Self {
        self.user = Some(Arc::new(user));
        self
    }

    /// Connects to a URL, or starts a command line and talks to it on stdio.
    pub async fn connect(self, target: &str) -> Result<Client, RpcError> {
        if target.starts_with("http://") || target.starts_with("https://") {
            #[cfg(feature = "http")]
            return self
                .dial(&trunkline_http::client::Remote { url: target.into(), ..self.remote.clone() })
                .await;
            #[cfg(not(feature = "http"))]
            return Err(RpcError::internal("connecting to a URL needs the `http` feature"));
        }
        let words = shlex::split(target).filter(|words| !words.is_empty());
        let words = words
            .ok_or_else(|| RpcError::invalid_params("the command line is empty, or has an open quote"))?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        self.start(command).await
    }

    /// Starts the program of `command` with its arguments, folder and variables, and talks to it on stdio.
    ///
    /// Of our own environment the child gets only the basics, such as PATH and HOME.
    pub async fn start(self, command: Command) -> Result<Client, RpcError> {
        let (env, on_stderr) = (self.env.clone(), self.on_stderr.clone());
        // Finding the revision may take more than one start.
        let prepare = move || {
            let mut child = clean_command(command.get_program(), env.clone());
            child.args(command.get_args());
            for (name, value) in command.get_envs() {
                match value {
                    Some(value) => child.env(name, value),
                    None => child.env_remove(name),
                };
            }
            if let Some(folder) = command.get_current_dir() {
                child.current_dir(folder);
            }
            Ok((child, Box::new(()) as _))
        };
        let take_line = move |line: &str| match &on_stderr {
            Some(take_line) => take_line(line),
            None => eprintln!("{line}"),
        };
        self.dial(&Spawn::new(prepare, take_line)).await
    }

    /// Connects by any means.
    pub async fn dial(&self, dial: &dyn Dial) -> Result<Client, RpcError> {
        let (capabilities, roots) =
            (self.capabilities.clone().into(), Some(Arc::new(self.answers.clone()) as _));
        let connection =
            Connection::open(dial, Options { capabilities, roots, ..self.options.clone() }).await?;
        Ok(Client { connection: Some(connection.clone()), ..self.clone().attach(connection) })
    }

    /// Calls a service in this process.
    pub fn attach(self, service: impl Service) -> Client {
        let mut cx = Context::new(self.user.unwrap_or_else(User::local));
        cx.capabilities = self.capabilities.into();
        cx.client_info = Some(Json::of(&self.options.client_info));
        cx.answerer = Some(Arc::new(self.answers));
        Client { service: Arc::new(service), connection: None, cx, limits: self.options.limits }
    }

    fn answering<Q: DeserializeOwned, A: Serialize, Fut>(
        mut self,
        method: Method,
        (capability, settings): (&'static str, &'static str),
        answer: impl Fn(Q) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<A>> + Send + 'static,
    {
        self.capabilities.set_default(capability, Json::literal(settings));
        let respond = move |question: Request| -> trunkline_core::BoxFuture<'static, _> {
            let answering = question.params.decode().map(&answer);
            Box::pin(async { Ok(Object::of(&answering?.await.map_err(crate::Error::into_rpc)?)) })
        };
        self.answers.0.push((method, Arc::new(respond)));
        self
    }
}
