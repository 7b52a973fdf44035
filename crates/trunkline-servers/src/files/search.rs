//! Finding files by name, and lines by pattern.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use parking_lot::Mutex;
use trunkline::Call;
use trunkline::prelude::*;

use super::blocking;
use super::folder::{Place, open_to_read};
use super::roots::scope;
use super::walk::Walk;
use crate::MAX_RESULT_BYTES;

const DEFAULT_RESULTS: usize = 200;
const MAX_RESULTS: usize = 10_000;
const MAX_CONTEXT: usize = 20;
const MAX_SHOWN_LINE: usize = 500;
const MAX_SEARCHED_LINE: usize = 64 << 20;
const MAX_THREADS: usize = 8;

/// Finds files by a glob pattern, in order of path. Use it when you know part of a name.
/// To look inside files, use search_text.
#[tool(read_only, closed_world)]
pub async fn find_files(
    #[from_call] call: Call,
    /// A glob, such as `*.md` or `src/**/*.{rs,toml}`. Without a `/`, it matches names at any depth.
    pattern: String,
    /// The folder to look in, relative to the served one. The default is the served folder.
    path: Option<String>,
    /// Whether to look in `.git`, and at what `.gitignore` and `.ignore` files name. The default is not to.
    include_ignored: Option<bool>,
    /// The most paths to give, up to 10000. The default is 200.
    max_results: Option<usize>,
) -> Result<String> {
    let mut files = Files::new(&call, path, Some(&pattern), include_ignored).await?;
    let limit = result_limit(max_results)?;
    blocking(move || {
        let found = files.by_ref().take(limit + 1).map(|file| Line { text: file.to_string(), is_hit: true });
        Ok(report(found.collect(), limit, files.walk.unreadable))
    })
    .await
}

/// Finds the lines that match a regular expression, as `path:line:text`. Use it to find where something
/// is defined or mentioned, instead of reading file after file. Binary files are passed over.
#[tool(read_only, closed_world)]
pub async fn search_text(
    #[from_call] call: Call,
    /// A regular expression, in ripgrep's syntax. It matches within one line.
    pattern: String,
    /// The folder or file to search, relative to the served folder. The default is all of it.
    path: Option<String>,
    /// Search only files that match this glob, such as `*.rs`.
    glob: Option<String>,
    /// Whether `pattern` is plain text and no regular expression. The default is false.
    literal: Option<bool>,
    /// Whether upper and lower case count as the same. The default is false.
    ignore_case: Option<bool>,
    /// How many lines to show before and after each match, up to 20. The default is 0.
    context: Option<usize>,
    /// Whether to search `.git`, and what `.gitignore` and `.ignore` files name. The default is not to.
    include_ignored: Option<bool>,
    /// The most matching lines to give, up to 10000. The default is 200.
    max_results: Option<usize>,
) -> Result<String> {
    let files = Files::new(&call, path, glob.as_deref(), include_ignored).await?;
    let (limit, context) = (result_limit(max_results)?, context.unwrap_or(0));
    if context > MAX_CONTEXT {
        return Err(format!("`context` is at most {MAX_CONTEXT}. Use read_file to see more.").into());
    }
    blocking(move || {
        let matcher = RegexMatcherBuilder::new()
            .fixed_strings(literal == Some(true))
            .case_insensitive(ignore_case == Some(true))
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&pattern)
            .map_err(|error| format!("`pattern` is not usable: {error}\nFor plain text, set `literal`."))?;
        Ok(search(files, &matcher, context, limit))
    })
    .await
}

fn result_limit(asked: Option<usize>) -> Result<usize> {
    let limit = Some(asked.unwrap_or(DEFAULT_RESULTS)).filter(|limit| (1..=MAX_RESULTS).contains(limit));
    Ok(limit.ok_or(format!("`max_results` goes from 1 to {MAX_RESULTS}."))?)
}

/// The files that a call has picked, until it is cancelled.
struct Files {
    walk: Walk,
    glob: Option<GlobMatcher>,
    /// Where the glob starts.
    start: PathBuf,
    cancel: Cancel,
}

impl Files {
    async fn new(call: &Call, path: Option<String>, glob: Option<&str>, all: Option<bool>) -> Result<Self> {
        let (scope, path) = (scope(call).await?, path.unwrap_or_default());
        let compile = |glob: &str| {
            let anywhere = if glob.contains('/') { "" } else { "**/" };
            let glob = format!("{anywhere}{}", glob.trim_start_matches("./"));
            GlobBuilder::new(&glob).literal_separator(true).build().map(|glob| glob.compile_matcher())
        };
        Ok(Self {
            walk: Walk::new(scope.places(&path)?, all == Some(true))?,
            glob: glob.map(compile).transpose()?,
            start: scope.folder.relative(path.as_ref()).unwrap_or_default(),
            cancel: call.get()?,
        })
    }
}

impl Iterator for Files {
    type Item = Place;

    fn next(&mut self) -> Option<Place> {
        // A glob may be written from the folder that is searched, or from the served one.
        let fits = |glob: &GlobMatcher, path: &Path| {
            glob.is_match(path) || path.strip_prefix(&self.start).is_ok_and(|rest| glob.is_match(rest))
        };
        let mut files = self.walk.by_ref().take_while(|_| !self.cancel.is_cancelled());
        files.find(|file| self.glob.as_ref().is_none_or(|glob| fits(glob, &file.relative)))
    }
}

struct Line {
    text: String,
    /// Whether it counts as a result, as a line of context does not.
    is_hit: bool,
}

/// Threads take the files in order and finish those they have, so the result is the same in every run.
fn search(files: Files, matcher: &RegexMatcher, context: usize, limit: usize) -> String {
    let (queue, found) = (Mutex::new((files, 0_usize)), Mutex::new(Vec::new()));
    let (hits, unreadable) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let next = || {
        let (files, taken) = &mut *queue.lock();
        *taken += 1;
        Some((*taken, (hits.load(Relaxed) <= limit).then(|| files.next())??))
    };
    let work = || {
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_SEARCHED_LINE))
            .before_context(context)
            .after_context(context)
            .build();
        let matcher = matcher.clone();
        while let Some((rank, file)) = next() {
            let mut sink = Matches { file: &file, lines: Vec::new(), hits: 0, limit };
            let searched = open_to_read(&file.base, file.path())
                .and_then(|opened| searcher.search_file(&matcher, &opened, &mut sink));
            unreadable.fetch_add(searched.is_err().into(), Relaxed);
            if sink.hits > 0 {
                hits.fetch_add(sink.hits, Relaxed);
                found.lock().push((rank, sink.lines));
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| _ = scope.spawn(work));
        work();
    });
    let mut found = found.into_inner();
    found.sort_by_key(|(rank, _)| *rank);
    let unreadable = unreadable.into_inner() + queue.into_inner().0.walk.unreadable;
    report(found.into_iter().flat_map(|(_, lines)| lines).collect(), limit, unreadable)
}

struct Matches<'a> {
    file: &'a Place,
    lines: Vec<Line>,
    hits: usize,
    limit: usize,
}

impl Matches<'_> {
    fn add(&mut self, number: Option<u64>, bytes: &[u8], is_hit: bool) -> io::Result<bool> {
        let line = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_SHOWN_LINE + 4)]);
        let line = line.trim_end_matches(['\r', '\n']);
        let kept = &line[..line.floor_char_boundary(MAX_SHOWN_LINE)];
        let (mark, more) = (if is_hit { ':' } else { '-' }, if kept.len() < line.len() { "…" } else { "" });
        let text = format!("{}{mark}{}{mark}{kept}{more}", self.file, number.unwrap_or_default());
        self.lines.push(Line { text, is_hit });
        self.hits += usize::from(is_hit);
        Ok(self.hits <= self.limit)
    }
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), false)
    }
}

fn report(lines: Vec<Line>, limit: usize, unreadable: usize) -> String {
    let (mut shown, mut hits, mut bytes) = (Vec::new(), 0, 0);
    for Line { text, is_hit } in lines {
        bytes += text.len() + 1;
        if hits + usize::from(is_hit) > limit || bytes > MAX_RESULT_BYTES {
            let or_raise = if bytes > MAX_RESULT_BYTES { "" } else { ", or raise max_results" };
            shown.push(format!("[The first {hits} results. There are more: narrow the search{or_raise}.]"));
            break;
        }
        hits += usize::from(is_hit);
        shown.push(text);
    }
    if shown.is_empty() {
        shown.push("[Nothing matches.]".into());
    }
    if unreadable > 0 {
        shown.push(format!(
            "[{unreadable} files or folders could not be read, lie too deep, or have too long a line.]"
        ));
    }
    shown.join("\n")
}
