//! CEL conditions, and the facts of a call as CEL sees them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use cel::{Env, ExecutionError, Program, RuntimeOptions, Value};
use trunkline_core::{Target, TargetKind, User};
use trunkline_proto::{Json, Object, Request};

const VARIABLES: [&str; 5] = ["args", "user", "groups", "server", "name"];
const TYPE_NAMES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
/// Bounds the loops of one condition, whose length the caller's arguments decide.
const MAX_ITERATIONS: u64 = 100_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

pub struct Condition {
    program: Program,
    /// Indexes into [`VARIABLES`].
    reads: Vec<usize>,
}

impl Condition {
    pub fn new(source: &str) -> Result<Self, String> {
        let program = ENV.compile(source).map_err(|error| format!("`when` is not valid CEL: {error}"))?;
        let index = |name: &str| {
            let found = VARIABLES.iter().position(|known| *known == name);
            found.ok_or_else(|| format!("`when` uses `{name}`, which is not one of {}", VARIABLES.join(", ")))
        };
        let references = program.references();
        let names = references.variables().into_iter().filter(|name| !TYPE_NAMES.contains(name));
        let reads = names.map(index).collect::<Result<_, _>>()?;
        Ok(Self { program, reads })
    }
}

/// One call. Each variable is made when a condition first reads it.
pub struct Facts<'a> {
    user: &'a User,
    target: &'a Target,
    request: &'a Request,
    context: cel::Context<'static, 'static>,
    is_made: [bool; VARIABLES.len()],
}

impl<'a> Facts<'a> {
    pub fn new(user: &'a User, target: &'a Target, request: &'a Request) -> Self {
        Self {
            user,
            target,
            request,
            context: cel::Context::with_env(ENV.clone()),
            is_made: Default::default(),
        }
    }

    pub fn test(&mut self, condition: &Condition) -> Result<bool, String> {
        for &index in &condition.reads {
            if !std::mem::replace(&mut self.is_made[index], true) {
                let value = match VARIABLES[index] {
                    "args" => arguments(&arguments_of(self.request, self.target))?,
                    "user" => self.user.name.as_str().into(),
                    "groups" => self.user.groups.clone().into(),
                    "server" => self.target.server.as_str().into(),
                    _ => self.target.name.as_str().into(),
                };
                self.context.add_variable_from_value(VARIABLES[index], value);
            }
        }
        match condition.program.execute(&self.context) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it gave neither true nor false".into()),
            Err(
                error @ (ExecutionError::NoSuchOverload(_)
                | ExecutionError::UndeclaredReference(_)
                | ExecutionError::IterationBudgetExceeded { .. }),
            ) => Err(error.to_string()),
            Err(ExecutionError::NoSuchKey(_)) => Err("it reads an argument that is missing".into()),
            // The other errors quote values, which may be secret.
            Err(_) => Err("an argument has a type or value that it cannot handle".into()),
        }
    }
}

/// What a call is made with: a tool's or prompt's arguments, or an extension's parameters.
pub fn arguments_of(request: &Request, target: &Target) -> Json {
    match target.kind {
        TargetKind::Extension => request.params.to_json(),
        _ => request
            .params
            .get("arguments")
            .filter(|given| !given.is_null())
            .cloned()
            .unwrap_or(Json::EMPTY_OBJECT),
    }
}

/// Checks that the server cannot read other arguments than we do.
pub fn check_unambiguous(json: &Json) -> Result<(), String> {
    arguments(json).map(drop)
}

fn arguments(json: &Json) -> Result<Value, String> {
    let members = members(json)?;
    // Go's decoder, for one, ignores the case of a field's name.
    let mut folded = HashSet::new();
    let fold = |key: &str| key.to_uppercase().to_lowercase();
    if members.len() > 1 && !members.iter().all(|(key, _)| folded.insert(fold(key))) {
        return Err("two arguments have the same name, but for its case".into());
    }
    map(&members)
}

fn members(json: &Json) -> Result<Object, String> {
    let members = Object::parse_with_repeats(json).map_err(|_| "the arguments are not an object")?;
    if members.repeated_key().is_some() {
        Err("a key occurs twice in the arguments".into())
    } else {
        Ok(members)
    }
}

fn map(members: &Object) -> Result<Value, String> {
    let members = members.iter().map(|(key, json)| Ok((key, value(json)?)));
    members.collect::<Result<HashMap<_, _>, String>>().map(Into::into)
}

fn value(json: &Json) -> Result<Value, String> {
    Ok(match json.as_bytes().first() {
        Some(b'{') => map(&members(json)?)?,
        Some(b'[') => json.items().map(|item| value(&item)).collect::<Result<Vec<_>, _>>()?.into(),
        Some(b'"') => json.as_str().ok_or("a string in the arguments cannot be read")?.into_owned().into(),
        Some(b't' | b'f') => Value::Bool(json.is_true()),
        Some(b'n') => Value::Null,
        _ => number(json.text()),
    })
}

/// An integer beyond 64 bits becomes a double, kept clear of every integer that CEL can write.
fn number(text: &str) -> Value {
    let exact = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::UInt));
    exact.unwrap_or_else(|_| {
        let near: f64 = text.parse().unwrap_or(f64::NAN);
        match (text.contains(['.', 'e', 'E']), near < 0.0) {
            (true, _) => Value::Float(near),
            (false, true) => Value::Float(near.min((i64::MIN as f64).next_down())),
            (false, false) => Value::Float(near.max((u64::MAX as f64).next_up())),
        }
    })
}
