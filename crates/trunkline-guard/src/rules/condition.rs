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
/// Bounds the memory that arguments take as CEL's values, which is dozens of bytes each.
const MAX_VALUES: usize = 1_000_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

pub struct Condition {
    program: Program,
    /// Indexes into [`VARIABLES`].
    reads: Vec<usize>,
    source: String,
    folded_source: String,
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
        Ok(Self { program, reads, source: source.into(), folded_source: fold(source) })
    }

    pub fn reads_arguments(&self) -> bool {
        self.reads.iter().any(|index| VARIABLES[*index] == "args")
    }

    /// Whether it may mean the argument `name`, but writes that in another case.
    fn spells_otherwise(&self, (name, folded): &(String, String)) -> bool {
        self.folded_source.matches(folded).count() > self.source.matches(name).count()
    }
}

/// One call. Each variable is made when a condition first reads it.
pub struct Facts<'a> {
    user: &'a User,
    target: &'a Target,
    request: &'a Request,
    context: cel::Context<'static, 'static>,
    is_made: [bool; VARIABLES.len()],
    /// The arguments' names, as given and folded, once `args` is made.
    names: Vec<(String, String)>,
}

impl<'a> Facts<'a> {
    pub fn new(user: &'a User, target: &'a Target, request: &'a Request) -> Self {
        Self {
            user,
            target,
            request,
            context: cel::Context::with_env(ENV.clone()),
            is_made: Default::default(),
            names: Vec::new(),
        }
    }

    pub fn test(&mut self, condition: &Condition) -> Result<bool, String> {
        for &index in &condition.reads {
            if !std::mem::replace(&mut self.is_made[index], true) {
                let value = match VARIABLES[index] {
                    "args" => {
                        let value;
                        (value, self.names) = arguments(&arguments_of(self.request, self.target))?;
                        value
                    }
                    "user" => self.user.name.as_str().into(),
                    "groups" if self.user.has_unknown_groups => {
                        return Err("the caller's token does not list all their groups".into());
                    }
                    "groups" => self.user.groups.clone().into(),
                    "server" => self.target.server.as_str().into(),
                    _ => self.target.name.as_str().into(),
                };
                self.context.add_variable_from_value(VARIABLES[index], value);
            }
        }
        self.check_case(condition)?;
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

    /// A server that ignores case reads `Path` as its `path`, where the condition would find none.
    fn check_case(&self, condition: &Condition) -> Result<(), String> {
        let mut suspects = self.names.iter().filter(|name| condition.spells_otherwise(name)).peekable();
        let definition = suspects.peek().and(self.target.definition.as_ref());
        let Some(declared) = definition.and_then(|tool| tool.at(&["inputSchema", "properties"])?.to_object())
        else {
            return Ok(());
        };
        let folded: HashSet<_> = declared.iter().map(|(name, _)| fold(name)).collect();
        if suspects.any(|(name, its_fold)| folded.contains(its_fold) && !declared.has(name)) {
            return Err("an argument is named as in the tool's schema, but for its case".into());
        }
        Ok(())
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

/// Go's decoder, for one, ignores the case of a field's name.
fn fold(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_uppercase().to_lowercase() }
}

/// The arguments, and their names as given and folded.
fn arguments(json: &Json) -> Result<(Value, Vec<(String, String)>), String> {
    let mut reader = Reader { left: MAX_VALUES };
    let members = reader.members(json)?;
    let names: Vec<_> = members.iter().map(|(name, _)| (name.to_owned(), fold(name))).collect();
    let mut seen = HashSet::new();
    if names.len() > 1 && !names.iter().all(|(_, folded)| seen.insert(folded)) {
        return Err("two arguments have the same name, but for its case".into());
    }
    Ok((reader.map(&members)?, names))
}

/// Makes CEL's values from JSON, up to a limit.
struct Reader {
    left: usize,
}

impl Reader {
    fn count(&mut self, values: usize) -> Result<(), String> {
        let over = || format!("the arguments have over {MAX_VALUES} values");
        self.left.checked_sub(values).map(|left| self.left = left).ok_or_else(over)
    }

    fn members(&mut self, json: &Json) -> Result<Object, String> {
        let members = Object::parse_with_repeats(json).map_err(|_| "the arguments are not an object")?;
        self.count(members.iter().count())?;
        if members.repeated_key().is_some() {
            return Err("a key occurs twice in the arguments".into());
        }
        Ok(members)
    }

    fn map(&mut self, members: &Object) -> Result<Value, String> {
        let members = members.iter().map(|(key, json)| Ok((key, self.value(json)?)));
        members.collect::<Result<HashMap<_, _>, String>>().map(Into::into)
    }

    fn value(&mut self, json: &Json) -> Result<Value, String> {
        Ok(match json.as_bytes().first() {
            Some(b'{') => self.members(json).and_then(|members| self.map(&members))?,
            Some(b'[') => {
                let items = json.items().map(|item| self.count(1).and_then(|()| self.value(&item)));
                items.collect::<Result<Vec<_>, _>>()?.into()
            }
            Some(b'"') => {
                json.as_str().ok_or("a string in the arguments cannot be read")?.into_owned().into()
            }
            Some(b't' | b'f') => Value::Bool(json.is_true()),
            Some(b'n') => Value::Null,
            _ => number(json.text()),
        })
    }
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
