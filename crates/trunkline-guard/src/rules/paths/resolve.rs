//! Where a path leads. Unlike `canonicalize`, it also reads one that does not exist yet.

use std::path::{Component, Path, PathBuf};

/// No system follows more links than this in one path.
const MAX_LINKS: usize = 64;

pub fn with_home(text: &str) -> PathBuf {
    match (Path::new(text).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => text.into(),
    }
}

/// As a server reads it that tidies a path before it opens it.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match (part, tidy.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = tidy.pop(),
            _ => tidy.push(part),
        }
    }
    tidy
}

/// As the system reads an absolute path. A link counts also if what it points to is missing.
pub fn without_links(path: &Path) -> PathBuf {
    below(Path::new(""), path)
}

/// As [`without_links`], from a folder that has none.
pub fn below(folder: &Path, path: &Path) -> PathBuf {
    let (mut real, mut links_left) = (folder.into(), MAX_LINKS);
    follow(&mut real, path, &mut links_left);
    real
}

fn follow(real: &mut PathBuf, path: &Path, links_left: &mut usize) {
    // How many of the last components do not exist. None of them is a link.
    let mut missing = 0_usize;
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                real.pop();
                missing = missing.saturating_sub(1);
            }
            Component::Prefix(_) | Component::RootDir => real.push(part),
            Component::Normal(name) => {
                real.push(name);
                match (missing == 0).then(|| real.symlink_metadata().ok()).flatten() {
                    None => missing += 1,
                    Some(found) if found.is_symlink() && *links_left > 0 => {
                        *links_left -= 1;
                        let target = real.read_link().unwrap_or_default();
                        real.pop();
                        follow(real, &target, links_left);
                    }
                    Some(_) => {}
                }
            }
        }
    }
}
