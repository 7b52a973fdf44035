//! The strings of a call, each read as a path in every way that its server might.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use heck::ToSnakeCase;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use trunkline_config::{Config, Launch};
use trunkline_core::{Target, TargetKind};
use trunkline_proto::{Json, Request};

use super::resolve::{below, with_home, without_dots, without_links};
use crate::rules::{arguments_of, check_unambiguous};

/// Each string costs a few system calls.
const MAX_STRINGS: usize = 100_000;
/// No file system has longer names.
const MAX_NAME_BYTES: usize = 1024;
/// Trying a glob on a path can take the square of its depth.
const MAX_DEPTH: usize = 256;
/// An argument whose name ends in one of these holds no path that a tool would open.
const PROSE_WORDS: &str = "content contents text body message description title comment query pattern encoding string by order mode format type";

/// Where relative paths and globs may start.
pub struct Folders {
    config: PathBuf,
    /// By server: the folder that it starts in, and whatever in its entry may name one.
    by_server: HashMap<String, Vec<PathBuf>>,
}

impl Folders {
    pub fn of(config: &Config) -> Self {
        let named = |launch: &Launch| {
            let Launch::Command { cwd, .. } = launch else { return Vec::new() };
            let words = launch.texts().map(|text| text.rsplit('=').next().unwrap_or(text));
            words.map(|word| cwd.join(word)).chain([cwd.clone()]).collect()
        };
        let launches =
            config.servers.iter().filter_map(|entry| Some((entry.name.clone(), entry.launch.as_ref().ok()?)));
        Self {
            config: std::path::absolute(config.base.join(".")).unwrap_or_default(),
            by_server: launches.map(|(name, launch)| (name, named(launch))).collect(),
        }
    }

    /// The config's folder, and the server's own. None has a link in it.
    fn of_target(&self, target: &Target) -> (PathBuf, Vec<PathBuf>) {
        let named = target.servers().filter_map(|server| self.by_server.get(server)).flatten();
        let mut own: Vec<_> = named.filter(|path| path.is_dir()).map(|path| without_links(path)).collect();
        own.sort();
        own.dedup();
        (without_links(&self.config), own)
    }
}

pub struct Paths {
    /// Where a relative glob may start.
    pub(super) folders: Vec<PathBuf>,
    pub(super) strings: Vec<PathString>,
    pub(super) only_reads: bool,
}

pub(super) struct PathString {
    /// The absolute paths that it may mean.
    pub readings: Vec<PathBuf>,
    /// It is absolute, or climbs out of its folder.
    pub starts_elsewhere: bool,
    /// It is a key, or text such as a file's content. It can get a call refused, but need not fit for it to be allowed.
    pub is_prose: bool,
}

impl Paths {
    pub fn of(request: &Request, target: &Target, folders: &Folders) -> Result<Self, String> {
        let mut found = HashMap::new();
        if target.kind == TargetKind::Resource {
            let uri = target.aliases.first().unwrap_or(&target.name);
            let path =
                uri.split_once("://").filter(|(scheme, _)| *scheme != "file").map_or(&**uri, |(_, it)| it);
            found.insert(path.to_owned(), false);
            found.insert(percent_decode_str(path).decode_utf8_lossy().into(), false);
        } else {
            let arguments = arguments_of(request, target);
            check_unambiguous(&arguments)?;
            collect(&arguments.decode().map_err(|_| "the arguments cannot be read")?, false, &mut found);
        }
        if found.len() > MAX_STRINGS {
            return Err(format!("the arguments have over {MAX_STRINGS} different strings"));
        }
        let (config, mut folders) = folders.of_target(target);
        let starts = if folders.is_empty() { std::slice::from_ref(&config) } else { &folders };
        let strings = found.iter().map(|(text, is_prose)| PathString::of(text, *is_prose, starts));
        let strings = strings.collect::<Result<_, _>>()?;
        folders.push(config);
        Ok(Self { folders, strings, only_reads: target.only_reads() })
    }
}

/// Enters each string, and whether it is prose wherever it stands.
fn collect(value: &Value, is_prose: bool, found: &mut HashMap<String, bool>) {
    match value {
        // Lines of text, such as those of an ignore file, mention paths and are none.
        Value::String(text) if is_prose && text.contains('\n') => {}
        Value::String(text) => {
            // Some servers parse a string where they expect a list or an object.
            let inner = Some(text).filter(|it| !is_prose && it.trim_start().starts_with(['[', '{']));
            let inner = inner.and_then(|it| Json::parse(it).ok()?.decode().ok());
            inner.iter().for_each(|inner| collect(inner, is_prose, found));
            *found.entry(text.clone()).or_insert(true) &= is_prose;
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, is_prose, found)),
        Value::Object(members) => {
            for (key, member) in members {
                // A key is a path where it maps files to their contents.
                if !member.is_boolean() && !member.is_number() {
                    *found.entry(key.clone()).or_insert(true) &= !key.contains(['/', '\\', '.']);
                }
                let words = key.to_snake_case();
                let is_prose = PROSE_WORDS.split(' ').any(|word| words.rsplit('_').next() == Some(word));
                collect(member, is_prose, found);
            }
        }
        _ => {}
    }
}

impl PathString {
    fn of(text: &str, is_prose: bool, folders: &[PathBuf]) -> Result<Self, String> {
        let mut string = Self { readings: Vec::new(), starts_elsewhere: false, is_prose };
        for path in spellings(text) {
            let tidy = without_dots(&path);
            let is_too_deep = tidy.components().count() > MAX_DEPTH;
            if is_too_deep && !is_prose && !text.contains('\n') {
                return Err(format!("a path has over {MAX_DEPTH} folders"));
            }
            if is_too_deep || tidy.components().any(|part| part.as_os_str().len() > MAX_NAME_BYTES) {
                // It is a long text, which names no file and fits no glob.
                string.readings.push(PathBuf::new());
                continue;
            }
            string.starts_elsewhere |= !matches!(tidy.components().next(), Some(Component::Normal(_)) | None);
            for folder in &folders[..if path.is_absolute() { 1 } else { folders.len() }] {
                // Dots are resolved before links by some servers, and after them by the system.
                string.readings.extend([below(folder, &tidy), below(folder, &path)]);
                // A link may have the name that a glob means, and lead anywhere.
                let named = tidy.parent().zip(tidy.file_name());
                string.readings.extend(named.map(|(parent, name)| below(folder, parent).join(name)));
            }
        }
        string.readings.sort();
        string.readings.dedup();
        Ok(string)
    }
}

/// `text` as it is, and as servers read it that trim it, take `\` for `/`, or take `~` and `file:` URLs.
fn spellings(text: &str) -> Vec<PathBuf> {
    let cleaned = text.trim().trim_matches(['"', '\'']).replace('\\', "/");
    let is_url = cleaned.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"));
    let mut all = match is_url {
        true => {
            let path = cleaned[5..].strip_prefix("//localhost").unwrap_or(&cleaned[5..]);
            let bare = path.split(['?', '#']).next().unwrap_or_default();
            [bare, path].map(|it| Path::new(&*percent_decode_str(it).decode_utf8_lossy()).into()).into()
        }
        false => vec![with_home(text), with_home(&cleaned)],
    };
    all.dedup();
    all
}
