//! The part of an entry that says how to reach the server.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::env_file;
use super::variables::{Mode, Usage, Variables, is_variable_name};
use crate::environment::resolve;
use crate::error::Result;
use crate::files::read_text;
use crate::model::Launch;
use crate::node::Node;
use crate::target::{locate_program, parse_url, split_command};

pub(super) const URL_KEYS: [&str; 4] = ["httpUrl", "url", "serverUrl", "baseUrl"];

#[derive(PartialEq)]
enum Transport {
    Stdio,
    Http,
    Sse,
}

pub(super) fn read(entry: &Node, variables: &mut Variables) -> Result<Launch> {
    // Forms such as Cherry Studio's save the fields of the other transport as empty strings.
    let filled = |node: &Node| node.value != "";
    let command = entry.get("command").filter(filled);
    let url = entry.any(&URL_KEYS).find(filled);
    match (transport(entry)?, command, url) {
        (Some(Transport::Stdio), Some(command), _) | (None, Some(command), None) => {
            child(entry, &command, variables)
        }
        (Some(Transport::Stdio), None, _) => Err(entry.error("a stdio server needs a `command`")),
        (None, Some(_), Some(url)) => {
            Err(url.error("the entry has a `command` too. Keep one, or set `type`."))
        }
        (transport, _, Some(url)) => remote(entry, &url, transport == Some(Transport::Sse), variables),
        (Some(_), _, None) => Err(entry.error("a remote server needs a `url`")),
        (None, None, None) if entry.any(&["settings", "source"]).next().is_some() => {
            Err(entry.error("a Zed extension provides this server. Give it a `command` or a `url`."))
        }
        (None, None, None) => Err(entry.error("the entry needs a `command` or a `url`")),
    }
}

fn transport(entry: &Node) -> Result<Option<Transport>> {
    let Some(node) = entry.any(&["type", "transport", "transportType"]).next() else { return Ok(None) };
    match node.text()?.to_lowercase().replace(['-', '_'], "").as_str() {
        "stdio" | "local" => Ok(Some(Transport::Stdio)),
        "http" | "streamablehttp" | "remote" => Ok(Some(Transport::Http)),
        "sse" => Ok(Some(Transport::Sse)),
        _ => Err(node.error("unknown transport. Use `stdio`, `http` or `sse`.")),
    }
}

fn child(entry: &Node, command: &Node, variables: &mut Variables) -> Result<Launch> {
    // Older Zed files nest the command as `{path, args, env}`.
    let (holder, command) = match command.get("path") {
        Some(path) => (command, path),
        None => (entry, command.clone()),
    };
    let env = environment(entry, holder, variables)?;
    let cwd = match entry.get("cwd") {
        Some(cwd) => path(&cwd, variables)?,
        None => variables.file.source.base.clone(),
    };
    let mut program = variables.fill(&command, Usage::Other)?.trim().to_owned();
    let items = holder.get("args").map_or(Ok(Vec::new()), |args| args.items())?;
    let mut args: Vec<_> =
        items.iter().map(|arg| variables.fill(arg, Usage::Argument)).collect::<Result<_>>()?;
    // Cursor takes a whole command line as the command.
    let is_path = |text: &str| cwd.join(text).parent().is_some_and(|folder| folder.is_dir() && folder != cwd);
    if args.is_empty() && program.contains(' ') && !cwd.join(&program).exists() {
        let words = split_command(&program).ok_or_else(|| command.error("it has an unclosed quote"))?;
        if let [first, rest @ ..] = &words[..]
            && (!first.contains(std::path::is_separator) || !is_path(&program) || cwd.join(first).is_file())
        {
            (program, args) = (first.clone(), rest.to_vec());
        }
    }
    if program.is_empty() {
        return Err(command.error("the command is empty"));
    }
    if !variables.is_open(&program) {
        program = locate_program(program, &cwd);
    }
    Ok(Launch::Command { program, args, env, cwd })
}

/// A path in an entry, made absolute.
pub(super) fn path(node: &Node, variables: &mut Variables) -> Result<PathBuf> {
    let text = variables.fill(node, Usage::Other)?;
    let starts_open = variables.is_open(&text) && text.starts_with('$');
    Ok(if starts_open { text.into() } else { resolve(&variables.file.source.base, text) })
}

/// `envFile`, then the variables that Codex passes on by name, then `env`. The later prevails.
fn environment(entry: &Node, holder: &Node, variables: &mut Variables) -> Result<Vec<(String, String)>> {
    let mut env = IndexMap::new();
    if let Some(node) = entry.get("envFile").filter(|_| variables.mode == Mode::Fill) {
        let path = path(&node, variables)?;
        variables.notes.files.push(path.clone());
        let text = read_text(&path).map_err(|error| node.error(error))?;
        let skipped;
        (variables.own, skipped) = env_file::parse(&text);
        // The line itself is not quoted: it may hold a secret.
        let warning = |line| format!("{}, line {line}: skipped, since it is not NAME=value", path.display());
        variables.notes.warnings.extend(skipped.into_iter().map(warning));
        env.extend(variables.own.clone());
    }
    for item in entry.get("env_vars").map_or(Ok(Vec::new()), |names| names.items())? {
        let name = item.get("name").unwrap_or(item).text()?;
        env.extend(variables.optional_variable(&name)?.map(|value| (name, value)));
    }
    for member in holder.get("env").map_or(Ok(Vec::new()), |env| env.members())? {
        if member.key().is_empty() || member.key().contains(['=', '\0']) {
            return Err(member.error("this cannot be the name of a variable"));
        }
        env.insert(member.key().into(), named_value(&member, variables)?);
    }
    variables.own = env.into_iter().collect();
    Ok(variables.own.clone())
}

/// An `env` or header value.
fn named_value(member: &Node, variables: &mut Variables) -> Result<String> {
    let written = member.text()?;
    let bare = written.rsplit(' ').next().and_then(|word| word.strip_prefix('$'));
    if !variables.file.dialect.bare_variables
        && bare.is_some_and(|name| is_variable_name(name) && name == name.to_uppercase())
    {
        let warning = member.error("`$NAME` is passed on as it is. For a variable, write `${NAME}`.");
        variables.notes.warnings.push(warning.0);
    }
    variables.fill(member, Usage::PerUser)
}

fn remote(entry: &Node, url: &Node, sse: bool, variables: &mut Variables) -> Result<Launch> {
    let address = variables.fill(url, Usage::Other)?.trim().to_owned();
    if !variables.is_open(&address) {
        parse_url(&address).map_err(|message| url.error(message))?;
    }

    let mut headers: Vec<(String, String)> = Vec::new();
    let mut add = |node: &Node, name: &str, value: String| {
        if http::HeaderName::try_from(name).is_err() {
            return Err(node.error("this cannot be the name of a header"));
        }
        if http::HeaderValue::try_from(value.trim()).is_err() {
            return Err(node.error("a header cannot hold a line break or a control character"));
        }
        headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        headers.push((name.into(), value.trim().into()));
        Ok(())
    };
    for map in entry.any(&["headers", "http_headers"]) {
        for member in map.members()? {
            add(&member, member.key(), named_value(&member, variables)?)?;
        }
    }
    for member in entry.get("env_http_headers").map_or(Ok(Vec::new()), |map| map.members())? {
        let value = variables.variable(&member.text()?).map_err(|error| member.error(error))?;
        add(&member, member.key(), value)?;
    }
    if let Some(node) = entry.get("bearer_token_env_var") {
        let token = variables.variable(&node.text()?).map_err(|error| node.error(error))?;
        add(&node, "Authorization", format!("Bearer {token}"))?;
    }
    Ok(Launch::Url { url: address, headers, sse })
}
