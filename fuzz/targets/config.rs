//! A config is read without a panic, and adding or removing a server changes nothing else in it.

#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions};
use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr};
use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use trunkline_config::{Config, Environment, Launch, NewServer, load_in, remove};

const ADDED: &str = "added by the fuzzer";
/// Where applications keep their servers, as JSON pointers.
const MAPS: [&str; 5] = ["/mcpServers", "/servers", "/mcp_servers", "/context_servers", "/mcp/servers"];

fuzz_target!(init: confine(), |bytes: &[u8]| {
    for name in ["mcp.jsonc", "mcp.toml"] {
        check(&home().join(name), bytes);
    }
});

fn home() -> PathBuf {
    std::env::temp_dir().join("trunkline-fuzz-home")
}

/// A config can name any file, as in `${file:...}`, so the kernel keeps us to our own folders.
fn confine() {
    fs::create_dir_all(home()).unwrap();
    fs::write(home().join(".env"), "A=1\nTOKEN='from a file'\n").unwrap();
    let fuzz = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["artifacts", "corpus", "dictionaries", "seeds"].map(|name| fuzz.join(name));
    let folders = folders.into_iter().chain([home()]);
    let all = AccessFs::from_all(ABI::V1);
    (Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all))
        .and_then(Ruleset::create)
        .and_then(|rules| rules.add_rules(landlock::path_beneath_rules(folders, all)))
        .and_then(|rules| rules.restrict_self())
        .expect("this target needs Landlock");
}

fn check(path: &Path, bytes: &[u8]) {
    let (home, target) = (home(), path.to_str().unwrap());
    let vars = [("HOME", home.to_str().unwrap()), ("TRUNKLINE_HOME", "state"), ("SET", "a value")];
    let environment =
        Environment { vars: BTreeMap::from(vars.map(|(k, v)| (k.into(), v.into()))), cwd: home };
    fs::write(path, bytes).unwrap();
    let config = match load_in(target, &environment) {
        Ok(config) => config,
        Err(error) => return assert!(error.to_string().contains(target), "no file is named: {error}"),
    };
    let Some(before) = Content::of(path) else { return };

    let (program, args) = ("x".to_owned(), vec!["a \"b\"".to_owned()]);
    let launch = Launch::Command { program, args, env: Vec::new(), cwd: environment.cwd.clone() };
    // An error is a fair answer here, if it leaves the file alone.
    if NewServer::prepare(target, ADDED, &launch, &environment).and_then(NewServer::save).is_ok() {
        let after = Content::of(path).expect("adding keeps the syntax");
        assert_eq!(after.comments, before.comments);
        assert_eq!(after.without(ADDED), before.without(ADDED));
        let grown = load_in(target, &environment).expect("adding keeps the config readable");
        assert!(names(&grown).contains(&ADDED));
        remove(target, ADDED, &environment).expect("what was added can be removed");
        let after = Content::of(path).expect("removing keeps the syntax");
        assert_eq!(after.comments, before.comments);
        assert_eq!(after.without(ADDED), before.without(ADDED));
        assert_eq!(names(&load_in(target, &environment).unwrap()), names(&config));
    } else {
        assert_eq!(fs::read(path).unwrap(), bytes);
    }

    let Some(first) = config.servers.first().map(|server| &server.name) else { return };
    fs::write(path, bytes).unwrap();
    remove(target, first, &environment).expect("a listed server can be removed");
    let after = Content::of(path).expect("removing keeps the syntax");
    assert_eq!(after.without(first), before.without(first));
    assert_ne!(after.tree, before.tree);
}

fn names(config: &Config) -> Vec<&str> {
    let mut names: Vec<_> = config.servers.iter().map(|server| server.name.as_str()).collect();
    names.sort_unstable();
    names
}

/// A file as the libraries' plain readers see it.
struct Content {
    tree: Value,
    comments: Vec<String>,
}

impl Content {
    /// `None` for bad syntax, and for what a `Value` cannot hold, such as `1e999`.
    fn of(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).unwrap();
        // An edit gives all lines the same end.
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        if path.ends_with("mcp.toml") {
            let tokens = toml_parser::Source::new(&text).lex();
            let comments = tokens.filter(|token| token.kind() == toml_parser::lexer::TokenKind::Comment);
            let comments = comments.map(|token| &text[token.span().start()..token.span().end()]);
            let tree = serde_json::to_value(text.parse::<toml::Table>().ok()?).ok()?;
            return Some(Self::new(tree, comments));
        }
        let options = ParseOptions::default();
        let collect = CollectOptions { tokens: true, comments: CommentCollectionStrategy::AsTokens };
        let parsed = jsonc_parser::parse_to_ast(&text, &collect, &options).ok()?;
        let comments = parsed.tokens.iter().flatten().filter_map(|token| match token.token {
            Token::CommentLine(text) | Token::CommentBlock(text) => Some(text),
            _ => None,
        });
        Some(Self::new(parsed.value.map_or_else(|| serde_json::json!({}), Value::from), comments))
    }

    fn new<'a>(tree: Value, comments: impl Iterator<Item = &'a str>) -> Self {
        let mut comments: Vec<_> = comments.map(|comment| comment.trim_end().to_owned()).collect();
        comments.sort();
        Self { tree, comments }
    }

    /// The tree without a server, its settings and its place in profiles.
    fn without(&self, server: &str) -> Value {
        let mut tree = self.tree.clone();
        let project = format!("/projects/{}/mcpServers", home().to_str().unwrap().replace('/', "~1"));
        for map in MAPS.iter().chain(&["/trunkline/servers", &project, "/projects/./mcpServers"]) {
            tree.pointer_mut(map).and_then(Value::as_object_mut).map(|map| map.remove(server));
        }
        let profiles = tree.pointer_mut("/trunkline/profiles").and_then(Value::as_object_mut);
        for members in profiles.into_iter().flat_map(|all| all.values_mut()).filter_map(Value::as_array_mut) {
            members.retain(|member| member != server);
        }
        drop_hollow_tables(&mut tree, 3);
        tree
    }
}

/// An edit may make or drop the tables on the way to a server.
fn drop_hollow_tables(value: &mut Value, depth: usize) {
    let Some(members) = value.as_object_mut().filter(|_| depth > 0) else { return };
    members.retain(|_, member| {
        drop_hollow_tables(member, depth - 1);
        !member.is_null() && member.as_object().is_none_or(|table| !table.is_empty())
    });
}
