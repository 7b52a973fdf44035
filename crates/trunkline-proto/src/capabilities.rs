use crate::{Json, Method, Object, Request, RpcError, keys};

/// What a client or a server says that it can do. It stays raw until someone asks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capabilities(Json);

impl Default for Capabilities {
    fn default() -> Self {
        Self(Json::EMPTY_OBJECT)
    }
}

impl From<Object> for Capabilities {
    fn from(object: Object) -> Self {
        Self(object.to_json())
    }
}

impl Capabilities {
    /// Wraps a `capabilities` object.
    pub fn new(json: Json) -> Option<Self> {
        json.is_object().then_some(Self(json))
    }

    /// The object as it came.
    pub fn as_json(&self) -> &Json {
        &self.0
    }

    /// The object's members.
    pub fn to_object(&self) -> Object {
        self.0.to_object().unwrap_or_default()
    }

    /// Whether the capability at `path` is declared, such as `["resources", "subscribe"]`.
    pub fn has(&self, path: &[&str]) -> bool {
        self.0 != Json::EMPTY_OBJECT
            && self.0.at(path).is_some_and(|value| !value.is_null() && value != Json::from(false))
    }

    /// Whether the tasks extension is declared.
    pub fn has_tasks(&self) -> bool {
        self.has(&["extensions", keys::TASKS])
    }

    /// These capabilities with the tasks extension declared, or not.
    #[must_use]
    pub fn with_tasks(&self, declared: bool) -> Self {
        let mut all = self.to_object();
        all.edit("extensions", |extensions| {
            extensions.remove(keys::TASKS);
            if declared {
                extensions.set(keys::TASKS, Json::EMPTY_OBJECT);
            }
        });
        all.into()
    }

    /// Whether a client with these capabilities answers any kind of question.
    pub fn answers_questions(&self) -> bool {
        ["elicitation", "sampling", "roots"].iter().any(|kind| self.has(&[kind]))
    }

    /// Checks that a client with these capabilities may be asked `question`.
    pub fn check(&self, question: &Request) -> Result<(), RpcError> {
        let needed: &[&str] = match question.method {
            Method::ListRoots => &["roots"],
            Method::Sample if question.params.get_items("tools").next().is_some() => &["sampling", "tools"],
            Method::Sample => &["sampling"],
            Method::Elicit if question.params.get_str("mode").as_deref() == Some("url") => {
                &["elicitation", "url"]
            }
            // An `elicitation` that names no mode means forms.
            Method::Elicit if self.has(&["elicitation", "url"]) => &["elicitation", "form"],
            Method::Elicit => &["elicitation"],
            _ => return Err(RpcError::method_not_found(&question.method)),
        };
        if self.has(needed) { Ok(()) } else { Err(RpcError::missing_capability(needed)) }
    }
}
