//! The builders that the attributes expand to. Use them directly for what is only known at run time.

use std::collections::HashMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trunkline_core::BoxFuture;
use trunkline_proto::template::Template;
use trunkline_proto::types::{
    Execution, Icon, Prompt, PromptArgument, Resource, TaskSupport, Tool, ToolAnnotations,
};
use trunkline_proto::{Object, RpcError};

use super::arguments::Checker;
use super::call::Handler;
use super::schema;
use crate::{Call, FromCall, PromptOutput, ResourceOutput, Result, Server, ToolOutput};

type Completer = Arc<dyn Fn(String, Call) -> BoxFuture<'static, Result<Vec<String>>> + Send + Sync>;
type Watcher = Arc<dyn Fn(&str, Call) -> Result<Box<dyn Send>> + Send + Sync>;
type Lister = Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Vec<Resource>>> + Send + Sync>;

/// A tool, resource or prompt: what clients are shown of it, and its handler.
#[derive(Clone)]
#[must_use]
pub struct Definition<T> {
    /// What clients are shown. Set here whatever has no method.
    pub listed: T,
    pub(super) handler: Handler,
    pub(super) checker: Arc<Checker>,
    pub(super) needs: Vec<fn(&Server) -> Result<()>>,
    pub(super) completers: HashMap<String, Completer>,
    pub(super) lister: Option<Lister>,
    pub(super) watcher: Option<Watcher>,
    pub(super) asks_first: bool,
}

trunkline_core::opaque_debug!(Definition<T>);

/// A tool.
///
/// ```
/// # use trunkline::{ToolDef, prelude::*};
/// let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
/// let double = ToolDef::with_schema("double", schema, |given, _call| async move { given["n"].as_i64().unwrap_or(0) * 2 });
/// let server = Server::new("sums").tool(double.description("Doubles a number.").read_only());
/// ```
pub type ToolDef = Definition<Tool>;
/// A resource, or a template if its URI has `{variables}`.
pub type ResourceDef = Definition<Resource>;
/// A prompt.
pub type PromptDef = Definition<Prompt>;

/// A definition, or a function under `#[tool]`, `#[resource]` or `#[prompt]`.
#[diagnostic::on_unimplemented(
    note = "put `#[tool]`, `#[resource(\"...\")]` or `#[prompt]` on the function, to match"
)]
pub trait IntoDefinition<D> {
    /// The definition.
    fn into_definition(self) -> D;
}

impl<T> IntoDefinition<Definition<T>> for Definition<T> {
    fn into_definition(self) -> Self {
        self
    }
}

impl<T, F: FnOnce() -> Definition<T>> IntoDefinition<Definition<T>> for F {
    fn into_definition(self) -> Definition<T> {
        self()
    }
}

impl<T> Definition<T> {
    /// `begin` decodes the arguments and starts the handler.
    fn assemble<Fut: Future<Output = Result<Object>> + Send + 'static>(
        listed: T,
        checker: Checker,
        begin: impl Fn(&Checker, Call) -> Result<Fut> + Send + Sync + 'static,
    ) -> Self {
        let checker = Arc::new(checker);
        let own = checker.clone();
        let handler: Handler = Arc::new(move |call| {
            let begun = begin(&own, call);
            Box::pin(async { begun?.await })
        });
        Self {
            listed,
            handler,
            checker,
            needs: Vec::new(),
            completers: HashMap::new(),
            lister: None,
            watcher: None,
            asks_first: false,
        }
    }

    /// Has the server check at start-up that it can give the handler an `X`.
    pub fn needs<X: FromCall>(mut self) -> Self {
        self.needs.push(X::check);
        self
    }
}

macro_rules! naming {
    ($($kind:ty),*) => {$(
        impl Definition<$kind> {
            /// Sets the name for programs.
            pub fn name(mut self, name: impl Into<String>) -> Self {
                self.listed.name = name.into();
                self
            }

            /// Sets the name for people.
            pub fn title(mut self, title: impl Into<String>) -> Self {
                self.listed.title = Some(title.into());
                self
            }

            /// Says what it is for, and when to use it.
            pub fn description(mut self, description: impl Into<String>) -> Self {
                self.listed.description = Some(description.into()).filter(|text| !text.is_empty());
                self
            }

            /// Adds an icon, by its `https:` or `data:` URI.
            pub fn icon(mut self, source: impl Into<String>) -> Self {
                self.listed.icons.get_or_insert_default().push(Icon { src: source.into(), ..Icon::default() });
                self
            }
        }
    )*};
}
naming!(Tool, Resource, Prompt);

macro_rules! completing {
    ($($kind:ty),*) => {$(
        impl Definition<$kind> {
            /// Suggests values for an argument, given what has been typed. An enum's need no function.
            pub fn complete<Fut>(mut self, argument: &str, suggest: impl Fn(String, Call) -> Fut + Send + Sync + 'static) -> Self
            where
                Fut: Future<Output = Result<Vec<String>>> + Send + 'static,
            {
                self.completers.insert(argument.into(), Arc::new(move |typed, call| Box::pin(suggest(typed, call))));
                self
            }
        }
    )*};
}
completing!(Resource, Prompt);

impl ToolDef {
    /// A tool whose arguments are the fields of `A`.
    pub fn new<A, Fut>(
        name: impl Into<String>,
        handler: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        Fut: Future<Output: ToolOutput> + Send + 'static,
    {
        let exact = schema::accepted_by::<A>();
        Self::checked_by(
            name.into(),
            schema::advertised(exact.clone()),
            Checker::of_type(exact.to_value()),
            handler,
        )
    }

    /// A tool with a schema of your own, which its arguments are checked against.
    pub fn with_schema<Fut>(
        name: impl Into<String>,
        schema: Value,
        handler: impl Fn(Value, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output: ToolOutput> + Send + 'static,
    {
        Self::checked_by(name.into(), schema.clone(), Checker::of_schema(schema), handler)
    }

    fn checked_by<A: DeserializeOwned, Fut>(
        name: String,
        input_schema: Value,
        checker: Checker,
        handler: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output: ToolOutput> + Send + 'static,
    {
        let listed =
            Tool { name, input_schema, output_schema: Fut::Output::output_schema(), ..Tool::default() };
        Self::assemble(listed, checker, move |checker, call| {
            let arguments = checker.decode(call.request().params.get("arguments"));
            let running = handler(arguments.map_err(|fault| format!("Invalid arguments: {fault}"))?, call);
            Ok(async { running.await.into_tool_result() })
        })
    }

    fn hint(mut self, set: impl FnOnce(&mut ToolAnnotations)) -> Self {
        set(self.listed.annotations.get_or_insert_default());
        self
    }

    /// It changes nothing.
    pub fn read_only(self) -> Self {
        self.hint(|hints| hints.read_only_hint = Some(true))
    }

    /// It may delete or overwrite.
    pub fn destructive(self) -> Self {
        self.hint(|hints| (hints.read_only_hint, hints.destructive_hint) = (Some(false), Some(true)))
    }

    /// It changes things, but only by adding.
    pub fn additive(self) -> Self {
        self.hint(|hints| (hints.read_only_hint, hints.destructive_hint) = (Some(false), Some(false)))
    }

    /// A second call with the same arguments changes nothing more.
    pub fn idempotent(self) -> Self {
        self.hint(|hints| hints.idempotent_hint = Some(true))
    }

    /// It reaches nothing outside the server's own data.
    pub fn closed_world(self) -> Self {
        self.hint(|hints| hints.open_world_hint = Some(false))
    }

    /// It runs as a task for clients that take tasks, and as a plain call for the others.
    pub fn task(mut self) -> Self {
        self.listed.execution = Some(Execution { task_support: TaskSupport::Optional });
        self
    }

    /// It runs only as a task.
    pub fn task_required(mut self) -> Self {
        self.listed.execution = Some(Execution { task_support: TaskSupport::Required });
        self
    }

    /// It begins as a plain call, and becomes a task at [`Input::detach`](crate::Input::detach).
    pub fn asks_first(mut self) -> Self {
        self.asks_first = true;
        if self.listed.execution.is_some() { self } else { self.task() }
    }
}

impl ResourceDef {
    /// A resource. The variables of its URI fill the fields of `A`.
    ///
    /// # Panics
    /// If `uri` is not a valid template.
    pub fn new<A, Fut>(
        uri: impl Into<String>,
        name: impl Into<String>,
        handler: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        Fut: Future<Output: ResourceOutput> + Send + 'static,
    {
        let listed = Resource { uri: uri.into(), name: name.into(), ..Resource::default() };
        let template =
            Template::parse(&listed.uri).unwrap_or_else(|fault| panic!("resource {}: {fault}", listed.name));
        Self::assemble(
            listed,
            Checker::of_type(schema::accepted_by::<A>().to_value()),
            move |checker, call| {
                let uri = call.request().require_str("uri")?.into_owned();
                let variables: Object = template.matches(&uri).into_iter().flatten().collect();
                let arguments = checker.decode_texts(Some(&variables.to_json()));
                let running = handler(
                    arguments.map_err(|fault| RpcError::resource_not_found(&uri).about(fault))?,
                    call,
                );
                Ok(async move { Ok(Object::of(&running.await.into_resource_result(&uri)?)) })
            },
        )
    }

    /// Sets the format of its contents.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.listed.mime_type = Some(mime_type.into());
        self
    }

    /// Has a template list the resources that fit it now.
    pub fn list<Fut>(mut self, list: impl Fn(Call) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Vec<Resource>>> + Send + 'static,
    {
        self.lister = Some(Arc::new(move |call| Box::pin(list(call))));
        self
    }

    /// Runs `start` with each URI that a client subscribes to, and drops what it gives when the
    /// subscription ends. If it fails, that URI is left out of the subscription.
    pub fn watch<Guard: Send + 'static>(
        mut self,
        start: impl Fn(&str, Call) -> Result<Guard> + Send + Sync + 'static,
    ) -> Self {
        self.watcher = Some(Arc::new(move |uri, call| Ok(Box::new(start(uri, call)?))));
        self
    }
}

impl PromptDef {
    /// A prompt whose arguments are the fields of `A`.
    pub fn new<A, Fut>(
        name: impl Into<String>,
        handler: impl Fn(A, Call) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        Fut: Future<Output: PromptOutput> + Send + 'static,
    {
        let schema = schema::accepted_by::<A>().to_value();
        let arguments =
            schema["properties"].as_object().into_iter().flatten().map(|(name, property)| PromptArgument {
                name: name.clone(),
                title: None,
                description: property["description"].as_str().map(Into::into),
                required: Some(
                    schema["required"]
                        .as_array()
                        .is_some_and(|names| names.iter().any(|required| required == name)),
                ),
            });
        let listed = Prompt { name: name.into(), arguments: Some(arguments.collect()), ..Prompt::default() };
        Self::assemble(listed, Checker::of_type(schema), move |checker, call| {
            let arguments = checker.decode_texts(call.request().params.get("arguments"));
            let running = handler(arguments.map_err(RpcError::invalid_params)?, call);
            Ok(async { Ok(Object::of(&running.await.into_prompt_result()?)) })
        })
    }
}
