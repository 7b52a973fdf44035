//! From a line that the person typed to messages: `/prompt` runs a prompt, and `@resource` attaches one.

use trunkline::types::{Content, Prompt, Resource, Role, SamplingMessage};
use trunkline::{Client, Object, RpcError, code};

use crate::Error;
use crate::content::Untrusted;

const MAX_ATTACHMENTS: usize = 32;

pub(crate) async fn messages(client: &Client, line: &str) -> Result<Vec<SamplingMessage>, Error> {
    if line.trim().is_empty() {
        return Err(Error::Usage("the message is empty".into()));
    }
    if let Some(command) = line.strip_prefix('/') {
        let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        match or_none(client.prompts().await)?.iter().find(|prompt| prompt.name == name) {
            Some(prompt) => return run_prompt(client, prompt, arguments).await,
            // A message may begin with a path.
            None if name.contains(['/', '.']) => {}
            None => return Err(Error::Usage(format!("there is no prompt or command /{name}: see /help"))),
        }
    }
    let mut content = vec![Content::text(line)];
    for uri in mentioned(client, line).await? {
        let read = client.read(&uri).await.map_err(|error| refused(&format!("@{uri}"), error))?;
        content.push(format!("The resource {uri}:").into());
        content.extend(Untrusted::new(read.contents.into_iter().map(Content::embedded)).fenced());
    }
    Ok(vec![SamplingMessage { role: Role::User, content }])
}

/// A server that has no such list has nothing in it.
pub(crate) fn or_none<T>(listed: Result<Vec<T>, RpcError>) -> Result<Vec<T>, RpcError> {
    listed.or_else(|error| if error.code == code::METHOD_NOT_FOUND { Ok(Vec::new()) } else { Err(error) })
}

fn refused(subject: &str, error: RpcError) -> Error {
    if error.fault.is_some() { error.into() } else { Error::Usage(format!("{subject}: {error}")) }
}

/// The URIs after an `@`, and those of the listed resources that are named after one. Any other such
/// word, like a person's handle, is only text.
async fn mentioned(client: &Client, line: &str) -> Result<Vec<String>, Error> {
    let words: Vec<_> = line.split_whitespace().filter_map(|word| word.strip_prefix('@')).collect();
    let listed = if words.is_empty() { Vec::new() } else { or_none(client.resources().await)? };
    let mut uris = Vec::new();
    for word in words {
        let word = word.trim_end_matches(['.', ',', ';', ':', '!', '?']);
        let named: Vec<&Resource> = listed.iter().filter(|it| it.uri == word || it.name == word).collect();
        let uri = match named[..] {
            [] if word.contains("://") => word,
            [] => continue,
            [only] => &only.uri,
            [one, other, ..] => {
                return Err(Error::Usage(format!(
                    "@{word} could be @{} or @{}: give the URI",
                    one.uri, other.uri
                )));
            }
        };
        if !uris.iter().any(|known| known == uri) {
            uris.push(uri.to_owned());
        }
        if uris.len() > MAX_ATTACHMENTS {
            return Err(Error::Usage(format!("a message can attach at most {MAX_ATTACHMENTS} resources")));
        }
    }
    Ok(uris)
}

async fn run_prompt(client: &Client, prompt: &Prompt, typed: &str) -> Result<Vec<SamplingMessage>, Error> {
    let arguments =
        arguments(prompt, typed).map_err(|fault| Error::Usage(format!("{fault}. Use {}", usage(prompt))))?;
    let filled = client.prompt(&prompt.name, arguments).await;
    let filled = filled.map_err(|error| refused(&format!("/{}", prompt.name), error))?;
    if filled.messages.is_empty() {
        return Err(Error::Usage(format!("/{} gave no messages", prompt.name)));
    }
    let messages = filled.messages.into_iter().map(|message| {
        // The person chose the prompt's own words, but not what it quotes.
        let content = match message.content {
            own @ Content::Text(_) => vec![own],
            quoted => Untrusted::new([quoted]).fenced(),
        };
        SamplingMessage { role: message.role, content }
    });
    Ok(messages.collect())
}

/// Reads `name=value` words, and gives other words to the other arguments in order. A prompt with one
/// argument takes the whole line, which then needs no quotes.
fn arguments(prompt: &Prompt, typed: &str) -> Result<Object, String> {
    let declared = prompt.arguments.as_deref().unwrap_or_default();
    let named = |word: &str| {
        let (name, value) = word.split_once('=')?;
        declared.iter().any(|it| it.name == name).then(|| (name.to_owned(), value.to_owned()))
    };
    let words = match (declared, typed.trim()) {
        ([_], whole) if !whole.is_empty() && named(whole).is_none() => vec![whole.to_owned()],
        _ => shlex::split(typed).ok_or("a quote is not closed")?,
    };
    let mut given = Object::new();
    words.iter().filter_map(|word| named(word)).for_each(|(name, value)| given.set(name, value));
    for word in words.into_iter().filter(|word| named(word).is_none()) {
        let free = declared.iter().find(|it| !given.has(&it.name)).ok_or("there are too many arguments")?;
        given.set(free.name.clone(), word);
    }
    match declared.iter().find(|it| it.required == Some(true) && !given.has(&it.name)) {
        Some(missing) => Err(format!("`{}` is missing", missing.name)),
        None => Ok(given),
    }
}

/// How a prompt is typed, such as `/review code=... [style=...]`.
pub fn usage(prompt: &Prompt) -> String {
    prompt.arguments.iter().flatten().fold(format!("/{}", prompt.name), |usage, argument| {
        let (open, close) = if argument.required == Some(true) { ("", "") } else { ("[", "]") };
        format!("{usage} {open}{}=...{close}", argument.name)
    })
}
