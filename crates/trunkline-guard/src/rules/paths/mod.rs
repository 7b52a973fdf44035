//! A rule's `paths`: globs, and how the paths in a call's arguments fit them.

mod arguments;
mod resolve;

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher, GlobSet};
use unicode_normalization::UnicodeNormalization;

pub use self::arguments::{Folders, Paths};
use self::resolve::{with_home, without_dots, without_links};
use crate::text::Fit;

pub struct Globs(Vec<Glob>);

struct Glob {
    /// The folders before the first wildcard.
    fixed: PathBuf,
    /// For what follows them: as it is written, and for [`folded`] paths.
    exact: GlobMatcher,
    lenient: GlobMatcher,
    /// The folders below `fixed` whose name is part of what makes a path fit. For [`folded`] paths.
    folders: GlobSet,
    /// Whether it takes in all that is in `fixed`.
    is_whole: bool,
}

/// File systems that ignore case also take both forms of an accent for the same.
fn folded(path: &Path) -> PathBuf {
    let text = path.to_string_lossy();
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfc().collect::<String>().to_lowercase() }
        .into()
}

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        if let Some(negated) = patterns.iter().find(|pattern| pattern.starts_with('!')) {
            return Err(format!(
                "`paths`: `{negated}` cannot be negated. Allow those paths in one rule, and deny the rest in the next"
            ));
        }
        let glob = |pattern: &String| Glob::new(pattern).map_err(|error| format!("`paths`: {error}"));
        patterns.iter().map(glob).collect::<Result<_, _>>().map(Self)
    }

    /// `Yes` if every path in the call is within the globs however it is read, and `Maybe` if any string might be.
    pub fn fit(&self, paths: &Paths) -> Fit {
        // Where each glob's fixed part is: from each folder, and with links resolved.
        let places = |glob: &Glob| -> Vec<_> {
            let written = paths.folders.iter().map(|folder| without_dots(&folder.join(&glob.fixed)));
            written.flat_map(|place| [without_links(&place), place]).collect()
        };
        let placed: Vec<_> = self.0.iter().map(|glob| (glob, places(glob))).collect();
        let is_within = |path: &PathBuf| {
            placed.iter().any(|(glob, places)| places.iter().any(|place| glob.takes(path, place)))
        };
        let mut named = paths.strings.iter().filter(|string| !string.is_prose).peekable();
        Fit::of(named.peek().is_some() && named.all(|string| string.readings.iter().all(is_within)), || {
            placed.iter().any(|(glob, places)| glob.may_take_any(paths, places))
        })
    }
}

impl Glob {
    fn new(pattern: &str) -> Result<Self, globset::Error> {
        let whole = with_home(&pattern.replace('\\', "/"));
        let is_fixed =
            |part: &std::path::Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
        let fixed: PathBuf = whole.components().take_while(is_fixed).collect();
        let rest: PathBuf = whole.components().skip_while(is_fixed).collect();
        let compile = |text: &str| GlobBuilder::new(text).literal_separator(true).build();
        let [exact, lenient] = [&rest, &folded(&rest)].map(|rest| rest.to_string_lossy().replace('\\', "/"));
        let (fixed, lenient) = (without_dots(&fixed), lenient.trim_end_matches("/**"));
        let starts = lenient.match_indices('/').map(|(at, _)| &lenient[..at]);
        // What fits in any folder still fits when that folder has moved.
        let starts = starts.filter(|start| *start != "**" || fixed != Path::new(""));
        // A slash within braces cuts them in two.
        let folders = starts.map(|start| compile(start).or_else(|_| compile("**")));
        Ok(Self {
            folders: GlobSet::new(folders.collect::<Result<Vec<_>, _>>()?)?,
            fixed,
            exact: compile(&exact)?.compile_matcher(),
            lenient: compile(lenient)?.compile_matcher(),
            is_whole: matches!(&*exact, "" | "**"),
        })
    }

    /// Whether `path` fits as the glob is written, if the fixed part is at `place`.
    fn takes(&self, path: &Path, place: &Path) -> bool {
        path.strip_prefix(place).is_ok_and(|rest| self.is_whole || self.exact.is_match(rest))
    }

    /// As [`Self::takes`] for [`folded`] paths, where a folder that fits takes in all that is below it.
    fn may_take(&self, path: &Path, place: &Path) -> bool {
        let fits = |rest: &Path| rest != Path::new("") && self.lenient.is_match(rest);
        path.strip_prefix(place).is_ok_and(|rest| self.is_whole || rest.ancestors().any(fits))
    }

    fn may_take_any(&self, paths: &Paths, places: &[PathBuf]) -> bool {
        let (places, fixed): (Vec<_>, _) =
            (places.iter().map(|place| folded(place)).collect(), folded(&self.fixed));
        let folders: Vec<_> = paths.folders.iter().map(|folder| folded(folder)).collect();
        // To move or delete a folder is to do that to all within it.
        let holds = |written: &Path, path: &Path, place: &Path| {
            let is_on_the_way =
                || path.strip_prefix(place).is_ok_and(|rest| self.folders.is_match(rest)) && written.is_dir();
            !paths.only_reads
                && (place.starts_with(path) || is_on_the_way())
                && !folders.iter().any(|folder| folder.starts_with(path))
        };
        // We may not know the server's own folder, so a path that starts elsewhere may go through it.
        let takes_a_tail = |path: &Path| {
            let below = folders.iter().filter_map(|folder| path.strip_prefix(folder).ok());
            let mut tail = below.max_by_key(|rest| rest.as_os_str().len()).unwrap_or(path).components();
            std::iter::from_fn(|| Some(tail.as_path()).filter(|_| tail.next().is_some()))
                .any(|tail| self.may_take(tail, &fixed))
        };
        paths.strings.iter().any(|string| {
            string.readings.iter().any(|written| {
                let path = folded(written);
                places.iter().any(|place| {
                    self.may_take(&path, place) || (!string.is_prose && holds(written, &path, place))
                }) || (string.starts_elsewhere && fixed.is_relative() && takes_a_tail(&path))
            })
        })
    }
}
