//! An HTTP API, from its OpenAPI 3.0 or 3.1 description. Each operation becomes a tool.

mod auth;
mod body;
mod document;
mod operation;
mod parameter;
mod request;
mod response;
mod schema;
mod style;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use reqwest::redirect::Policy;
use serde_json::Value;
use trunkline::{Result, Server};

use self::auth::Auth;
use self::document::Document;
use self::operation::Source;

const MAX_REDIRECTS: usize = 5;
const MAX_INSTRUCTIONS: usize = 1000;

/// Which operations to offer, and how to call them.
#[derive(Clone)]
pub struct Options {
    /// Whether methods other than GET, HEAD and OPTIONS are offered.
    pub write: bool,
    /// Where the API is, in place of the description's `servers`.
    pub base_url: Option<String>,
    /// Only operations with one of these tags are offered. If there are none, all are.
    pub tags: Vec<String>,
    /// The environment, for credentials: `OPENAPI_TOKEN`, or `OPENAPI_` and a security scheme's name.
    pub env: HashMap<String, String>,
    /// How long one request may take.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        let timeout = Duration::from_secs(60);
        Self { write: false, base_url: None, tags: Vec::new(), env: HashMap::new(), timeout }
    }
}

/// A description that has been turned into tools.
pub struct Api {
    /// The server that offers them.
    pub server: Server,
    /// How many operations it offers.
    pub offered: usize,
    /// The operations that were asked for, and cannot be offered.
    pub skipped: Vec<Skipped>,
}

/// An operation that cannot be offered.
#[derive(Debug)]
pub struct Skipped {
    /// Its method and path.
    pub name: String,
    /// What is in the way.
    pub reason: String,
}

/// Reads the description at a path or URL, in JSON or YAML. This calls no operation.
pub async fn load(location: &str, options: Options) -> Result<Api> {
    let http = client(options.timeout)?;
    let document = Document::read(location, &http).await?;
    let auth = Auth::new(&options.env);
    let (mut sources, mut skipped) = operation::find_all(&document);
    let mut names = HashSet::new();
    // Named before any is left out, so that an option renames nothing.
    sources.iter_mut().for_each(|source| source.name = unique(&source.name, &mut names));
    check_tags(&sources, &options.tags)?;
    sources.retain(|source| {
        (options.write || source.method.is_safe())
            && (options.tags.is_empty()
                || source.tags().any(|tag| options.tags.iter().any(|wanted| wanted == tag)))
    });
    let shared = Arc::new(request::Shared { http, auth });
    let mut server =
        Server::new("openapi").version(env!("CARGO_PKG_VERSION")).instructions(instructions(&document));
    let mut offered = 0;
    for source in sources {
        match source.tool(&document, options.base_url.as_deref(), &shared) {
            Ok(tool) => (server, offered) = (server.tool(tool), offered + 1),
            Err(reason) => skipped.push(Skipped { name: source.to_string(), reason }),
        }
    }
    match (offered, skipped.first()) {
        (1.., _) => Ok(Api { server, offered, skipped }),
        (_, Some(first)) => {
            Err(format!("no operation can be offered. {}: {}", first.name, first.reason).into())
        }
        _ if options.write => Err("the description has no operations".into()),
        _ => Err("the description has no read-only operations. Add --write to offer the others".into()),
    }
}

fn client(timeout: Duration) -> Result<reqwest::Client> {
    // Credentials in a header of the API's own naming would follow a redirect anywhere.
    let within_origin = Policy::custom(|attempt| {
        let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        match (stays, attempt.previous().len() > MAX_REDIRECTS) {
            (false, _) => attempt.stop(),
            (true, true) => attempt.error(format!("it redirects more than {MAX_REDIRECTS} times")),
            (true, false) => attempt.follow(),
        }
    });
    let builder = reqwest::Client::builder().user_agent(concat!("trunkline/", env!("CARGO_PKG_VERSION")));
    let builder = builder.redirect(within_origin).referer(false).timeout(timeout);
    Ok(builder.tls_backend_preconfigured(trunkline_tls::config(Vec::new())?).build()?)
}

fn check_tags(sources: &[Source<'_>], wanted: &[String]) -> Result<()> {
    let known: BTreeSet<_> = sources.iter().flat_map(Source::tags).collect();
    match wanted.iter().find(|tag| !known.contains(tag.as_str())) {
        Some(tag) => Err(format!("no operation has the tag `{tag}`. The tags are: {known:?}").into()),
        None => Ok(()),
    }
}

fn instructions(document: &Document) -> String {
    let info = &document.root["info"];
    let about =
        format!("{}. {}", info["title"].as_str().unwrap_or("An HTTP API"), text(&info["description"]));
    shortened(about.trim(), MAX_INSTRUCTIONS)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn shortened(text: &str, most: usize) -> String {
    if text.len() <= most { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(most)]) }
}

/// `name` in snake case, short enough for any model API, and not yet `taken`.
fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    const MAX_STEM: usize = 60;
    let ascii = name.replace(|character: char| !character.is_ascii(), "_");
    let mut stem = heck::ToSnakeCase::to_snake_case(&*ascii);
    stem.truncate(MAX_STEM);
    let stem = Some(stem.trim_end_matches('_')).filter(|stem| !stem.is_empty()).unwrap_or("unnamed");
    let mut candidates =
        std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}_{number}")));
    candidates.find(|candidate| taken.insert(candidate.clone())).expect("the candidates never end")
}
