//! Going through a tree in order of name, by handles. Links are not followed.
//!
//! The `ignore` crate's own walker opens by path, which a race could lead outside.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use trunkline::Result;

use super::folder::{Place, open_to_read};

/// Each level holds an open folder.
const MAX_DEPTH: usize = 128;
const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];
const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// The plain files at or below some places.
pub struct Walk {
    starts: std::vec::IntoIter<Place>,
    levels: Vec<Level>,
    include_ignored: bool,
    /// How many folders could not be entered.
    pub unreadable: usize,
}

struct Level {
    dir: Arc<Dir>,
    relative: PathBuf,
    rules: Gitignore,
    /// Names and whether they are folders, the next one last.
    pending: Vec<(OsString, bool)>,
}

impl Walk {
    pub fn new(starts: Vec<Place>, include_ignored: bool) -> Result<Self> {
        for start in &starts {
            start.base.metadata(start.path()).map_err(|error| start.fault(error))?;
        }
        Ok(Self { starts: starts.into_iter(), levels: Vec::new(), include_ignored, unreadable: 0 })
    }

    /// Enters `start`, under the rules of the folders above it.
    fn begin(&mut self, start: &Place) -> io::Result<()> {
        let above: Vec<_> = start.rest.ancestors().zip(start.relative.ancestors()).skip(1).collect();
        for (rest, relative) in above.into_iter().rev() {
            let dir = Arc::new(start.base.open_dir(Path::new(".").join(rest))?);
            let rules = self.rules(&dir, relative, |_| true);
            self.levels.push(Level { dir, relative: relative.into(), rules, pending: Vec::new() });
        }
        self.enter(start.base.open_dir(start.path())?, start.relative.clone())
    }

    fn enter(&mut self, dir: Dir, relative: PathBuf) -> io::Result<()> {
        if self.levels.len() >= MAX_DEPTH {
            return Err(io::Error::other("too deep"));
        }
        let mut pending = Vec::new();
        for entry in dir.entries()? {
            let entry = entry?;
            // Some file systems give no kind with the name.
            let known = entry.file_type().ok().filter(|kind| *kind != cap_std::fs::FileType::unknown());
            let kind = known.or_else(|| Some(entry.metadata().ok()?.file_type()));
            if let Some(kind) = kind.filter(|kind| kind.is_file() || kind.is_dir()) {
                pending.push((entry.file_name(), kind.is_dir()));
            }
        }
        pending.sort_unstable_by(|a, b| b.cmp(a));
        let rules = self.rules(&dir, &relative, |file| pending.iter().any(|(name, _)| name == file));
        self.levels.push(Level { dir: Arc::new(dir), relative, rules, pending });
        Ok(())
    }

    fn rules(&self, dir: &Dir, relative: &Path, may_exist: impl Fn(&str) -> bool) -> Gitignore {
        let mut rules = GitignoreBuilder::new(relative);
        for name in IGNORE_FILES.into_iter().filter(|name| !self.include_ignored && may_exist(name)) {
            let mut bytes = Vec::new();
            // As in Git, a file that cannot be read or a line that is no pattern ignores nothing.
            _ = open_to_read(dir, name.as_ref())
                .map(|file| file.take(MAX_IGNORE_BYTES).read_to_end(&mut bytes));
            let text = String::from_utf8_lossy(&bytes);
            text.trim_start_matches('\u{feff}').lines().for_each(|line| _ = rules.add_line(None, line));
        }
        rules.build().unwrap_or_else(|_| Gitignore::empty())
    }

    fn is_ignored(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.levels.iter().rev().map(|level| level.rules.matched(path, is_dir));
        !self.include_ignored
            && (path.ends_with(".git")
                || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore()))
    }
}

impl Iterator for Walk {
    type Item = Place;

    fn next(&mut self) -> Option<Place> {
        loop {
            let Some(level) = self.levels.last_mut() else {
                let start = self.starts.next()?;
                if start.base.is_file(start.path()) {
                    return Some(start);
                }
                self.unreadable += usize::from(self.begin(&start).is_err());
                continue;
            };
            let Some((name, is_dir)) = level.pending.pop() else {
                self.levels.pop();
                continue;
            };
            let (base, relative) = (level.dir.clone(), level.relative.join(&name));
            if self.is_ignored(&relative, is_dir) {
                continue;
            }
            if !is_dir {
                return Some(Place { base, rest: name.into(), relative });
            }
            self.unreadable +=
                usize::from(base.open_dir(name).and_then(|dir| self.enter(dir, relative)).is_err());
        }
    }
}
