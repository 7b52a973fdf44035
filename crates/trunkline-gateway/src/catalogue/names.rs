//! The names that tools and prompts are offered by. Each depends on the config and on its own
//! server's list alone, so the order in which servers start changes none.

use std::collections::HashMap;

use trunkline_core::Binding;

/// Model APIs take 64 characters, and a client may put 16 of its own in front, as in `mcp__trunkline__`.
const MAX_LENGTH: usize = 48;
const MARK_LENGTH: usize = 6;
pub(crate) const SEPARATOR: &str = "__";

/// A prefix for each server, from its name and the prefix that it asks for. No two that are not empty are equal.
pub(crate) fn prefixes(servers: &[(&str, Option<&str>)]) -> Vec<String> {
    // Without the separator inside a prefix, two servers can never spell the same name.
    let plain =
        |text: &str| plain(text).split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let wished: Vec<_> = servers.iter().map(|(name, prefix)| prefix.unwrap_or(name)).collect();
    let choose = |(index, (name, _)): (usize, &(&str, Option<&str>))| {
        let (wish, prefix) = (wished[index], plain(wished[index]));
        let has_better_claim = |(other, rival): (usize, &&str)| {
            other != index && plain(rival) == prefix && (wish != prefix || (*rival == wish && other < index))
        };
        let lost_words = !wish.is_ascii() || prefix.is_empty();
        match !wish.is_empty() && (lost_words || wished.iter().enumerate().any(has_better_claim)) {
            true => format!("{}-{}", if prefix.is_empty() { "server" } else { &prefix }, mark(name)),
            false => prefix,
        }
    };
    servers.iter().enumerate().map(choose).collect()
}

/// The offered name for each of one server's `names`.
pub(crate) fn offered(prefix: &str, names: &[&str]) -> Vec<String> {
    let mut spellings: HashMap<String, usize> = HashMap::new();
    names.iter().for_each(|name| *spellings.entry(plain(name)).or_default() += 1);
    let offer = |name: &&str| {
        let spelled = plain(name);
        let is_ambiguous = spelled != *name && (!name.is_ascii() || spellings[&spelled] > 1);
        fit(
            prefix,
            if is_ambiguous || spelled.is_empty() { format!("{spelled}-{}", mark(name)) } else { spelled },
        )
    };
    names.iter().map(offer).collect()
}

/// A model chooses by the tool's own name, so the prefix is shortened first.
fn fit(prefix: &str, name: String) -> String {
    let whole = join(prefix, &name);
    let room_for_prefix = MAX_LENGTH.saturating_sub(name.len() + SEPARATOR.len() + MARK_LENGTH + 1);
    match (whole.len() <= MAX_LENGTH, room_for_prefix) {
        (true, _) => whole,
        (_, 3..) => join(&format!("{}-{}", &prefix[..room_for_prefix], mark(prefix)), &name),
        _ => {
            let start = join(&prefix[..prefix.len().min(12)], &name);
            format!("{}-{}", &start[..start.len().min(MAX_LENGTH - MARK_LENGTH - 1)], mark(&whole))
        }
    }
}

pub(crate) fn join(prefix: &str, name: &str) -> String {
    if prefix.is_empty() { name.into() } else { format!("{prefix}{SEPARATOR}{name}") }
}

/// Whether `offered` could be a name of the server with this prefix, shortened or not.
pub(crate) fn may_belong(prefix: &str, offered: &str) -> bool {
    let start = offered.split_once(SEPARATOR).map(|(start, _)| start);
    let shortened = |start: &str| {
        start.ends_with(&mark(prefix)) || (offered.len() > MAX_LENGTH / 2 && prefix.get(..12) == Some(start))
    };
    prefix.is_empty() || start.is_some_and(|start| start == prefix || shortened(start))
}

fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

fn mark(text: &str) -> String {
    let digest = Binding::new(&[text]).to_text();
    digest.chars().filter(char::is_ascii_alphanumeric).take(MARK_LENGTH).collect::<String>().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefixes_of(names: &[&str]) -> Vec<String> {
        prefixes(&names.iter().map(|name| (*name, None)).collect::<Vec<_>>())
    }

    #[test]
    fn a_plain_server_name_is_its_prefix_whatever_its_neighbours() {
        let found = prefixes_of(&["my server", "my_server", "git", "a__b", "天气", "文件"]);
        assert_eq!(found[1..4], ["my_server", "git", "a_b"]);
        assert_eq!(found[0], format!("my_server-{}", mark("my server")));
        assert!(found[4].starts_with("server-") && found[4] != found[5]);
        assert_eq!(prefixes(&[("a", Some("")), ("b", Some(""))]), ["", ""]);
    }

    #[test]
    fn long_and_odd_names_become_short_and_stay_apart() {
        let long = "x".repeat(64);
        let names = [
            &format!("{long}a")[..],
            &format!("{long}b"),
            "a.b",
            "a_b",
            "查",
            "找",
            "list_directory_with_sizes",
        ];
        for prefix in ["", "fs", "a-server-with-a-very-long-name-indeed"] {
            let found = offered(prefix, &names);
            assert_eq!(
                found.iter().collect::<std::collections::HashSet<_>>().len(),
                names.len(),
                "{found:?}"
            );
            for name in &found {
                assert!(
                    name.len() <= MAX_LENGTH && plain(name) == *name && may_belong(prefix, name),
                    "{name}"
                );
            }
            assert!(found[3].ends_with("a_b") && found[6].ends_with("list_directory_with_sizes"));
        }
    }
}
