//! The part of a rule that depends on the target alone.

use percent_encoding::percent_decode_str;
use trunkline_config::settings::{Patterns, Rule};
use trunkline_core::{Target, TargetKind};

use crate::text::Fit;

/// A target with every name that a rule may know it by.
pub struct Spellings<'a> {
    target: &'a Target,
    /// For a resource, its URIs in both ways that a server is likely to read them.
    normal: Vec<[String; 2]>,
}

impl<'a> Spellings<'a> {
    pub fn of(target: &'a Target) -> Self {
        let uris = target.names().filter(|_| target.kind == TargetKind::Resource);
        Self { target, normal: uris.map(|uri| normal_uris(uri)).collect() }
    }

    /// Any spelling is enough to restrict a resource, and only both normal ones to allow it.
    fn fit(&self, pattern: &str) -> Fit {
        let as_given = Fit::of_names(pattern, self.target.names());
        if self.target.kind != TargetKind::Resource {
            return as_given;
        }
        let patterns = normal_uris(pattern);
        let fits =
            self.normal.iter().map(|uris| [0, 1].map(|way| Fit::of_names(&patterns[way], [&uris[way]])));
        let as_read = Fit::best(fits.map(|fits| Fit::of(fits == [Fit::Yes; 2], || fits != [Fit::No; 2])));
        as_read.max(as_given.min(Fit::Maybe))
    }
}

/// With its query and fragment left alone, and with them taken as more of the path, as `{+path}` takes them.
fn normal_uris(uri: &str) -> [String; 2] {
    let (path, query) = uri.split_at(uri.find(['?', '#']).unwrap_or(uri.len()));
    [normal_uri(path) + query, normal_uri(uri)]
}

/// Without escapes, dot segments or doubled slashes, and with scheme and host in lower case.
fn normal_uri(uri: &str) -> String {
    let decoded = percent_decode_str(uri).decode_utf8_lossy().replace('\\', "/");
    let Some((scheme, rest)) = decoded.split_once(":/") else { return decoded };
    let (host, path) =
        rest.strip_prefix('/').map_or(("", rest), |rest| rest.split_once('/').unwrap_or((rest, "")));
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    let origin = format!("{scheme}://{host}").to_lowercase();
    let origin = if origin == "file://localhost" { "file://" } else { &origin };
    segments.iter().fold(origin.to_owned(), |uri, segment| uri + "/" + segment)
}

fn by_kind(rule: &Rule) -> [(TargetKind, Option<&Patterns>); 4] {
    [
        (TargetKind::Tool, rule.tools.as_ref()),
        (TargetKind::Prompt, rule.prompts.as_ref()),
        (TargetKind::Resource, rule.resources.as_ref()),
        (TargetKind::Extension, rule.methods.as_ref()),
    ]
}

pub fn selects(rule: &Rule, spellings: &Spellings) -> Fit {
    let (target, kinds) = (spellings.target, by_kind(rule));
    let own = kinds.iter().filter(|(kind, _)| *kind == target.kind).flat_map(|(_, names)| list(*names));
    let by_name = match kinds.iter().all(|(_, names)| names.is_none()) {
        true => Fit::Yes,
        false => Fit::best(own.map(|name| spellings.fit(name))),
    };
    let by_server = fit_any(rule.servers.as_ref(), |name| Fit::of_names(name, target.servers()));

    // A hint that is missing has the specification's default, which assumes the worst.
    let hints = &target.annotations;
    let read_only = hints.read_only_hint.unwrap_or(false);
    let wanted_and_found = [
        (rule.read_only, read_only),
        (rule.destructive, !read_only && hints.destructive_hint.unwrap_or(true)),
        (rule.idempotent, read_only || hints.idempotent_hint.unwrap_or(false)),
        (rule.open_world, hints.open_world_hint.unwrap_or(true)),
    ];
    let is_tool = target.kind == TargetKind::Tool;
    let has_hints =
        wanted_and_found.iter().all(|(wanted, found)| wanted.is_none_or(|it| is_tool && it == *found));
    if has_hints { by_name.min(by_server) } else { Fit::No }
}

pub fn list(patterns: Option<&Patterns>) -> &[String] {
    patterns.map_or(&[], Patterns::as_slice)
}

/// How the best of a key's patterns fits. A rule that lacks the key is not narrowed by it.
pub fn fit_any(patterns: Option<&Patterns>, fit: impl Fn(&str) -> Fit) -> Fit {
    patterns.map_or(Fit::Yes, |patterns| Fit::best(patterns.as_slice().iter().map(|pattern| fit(pattern))))
}
