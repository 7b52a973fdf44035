//! Reading a file, and listing a folder.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::num::NonZeroU64;

use trunkline::prelude::*;
use trunkline::{Call, Object, ToolOutput};

use super::blocking;
use super::folder::{Place, shown};
use super::roots::scope;
use crate::MAX_RESULT_BYTES;

/// Up to this size, reading takes less time than handing the work to another thread.
const SMALL_FILE: u64 = 64 << 10;
const MAX_IMAGE_BYTES: u64 = 8 << 20;
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_ENTRIES: usize = 2000;

/// Reads a text file, or part of one, or an image. Use it when you know the file's path.
/// A long file is cut, with a note on how to read on.
#[tool(read_only, closed_world)]
pub async fn read_file(
    #[from_call] call: Call,
    /// The file, relative to the served folder.
    path: String,
    /// The first line to read, counted from 1. The default is 1.
    start_line: Option<u64>,
    /// How many lines to read. The default is all that fit.
    line_count: Option<u64>,
    /// How many bytes to pass over first. Use it only when a note tells you to.
    start_byte: Option<u64>,
) -> Result<Object> {
    let place = scope(&call).await?.place(path)?;
    let (file, size) = place.open()?;
    let range = Range {
        start_byte: start_byte.unwrap_or(0),
        start_line: NonZeroU64::new(start_line.unwrap_or(1)).ok_or("`start_line` is counted from 1.")?,
        line_count: line_count.unwrap_or(u64::MAX),
    };
    let read = move || read(&place, file, size, &range);
    if size <= SMALL_FILE { read() } else { blocking(read).await }
}

struct Range {
    start_byte: u64,
    start_line: NonZeroU64,
    line_count: u64,
}

/// Lines of a file, and where they are.
struct Excerpt {
    bytes: Vec<u8>,
    /// The position of the first byte.
    start: u64,
    /// Whether the size limit ended it.
    is_cut: bool,
}

fn read(place: &Place, file: File, size: u64, range: &Range) -> Result<Object> {
    if let Some(format) = mime_guess::from_path(&place.rest).first_raw().filter(|kind| IMAGES.contains(kind))
    {
        return Content::image(place.read_whole(MAX_IMAGE_BYTES)?, format).into_tool_result();
    }
    let Excerpt { bytes, start, is_cut } = excerpt(file, size, range).map_err(|error| place.fault(error))?;
    if bytes.contains(&0) {
        return Err(format!("{place} is a binary file of {size} bytes. It can be read as a resource.").into());
    }
    if start >= size && (range.start_line.get() > 1 || range.start_byte > 0) {
        return Err(format!("{place} ends before that place. It has {size} bytes.").into());
    }
    let mut notes = Vec::new();
    if is_cut {
        let end = start + bytes.len() as u64;
        let next = if bytes.ends_with(b"\n") && range.start_byte == 0 {
            let lines = bytes.iter().filter(|byte| **byte == b'\n').count();
            format!("start_line={}", range.start_line.get() + lines as u64)
        } else {
            format!("start_byte={end} and no start_line")
        };
        notes.push(format!("[Cut at byte {end} of {size}. Read on with {next}.]"));
    }
    let text = String::from_utf8(bytes).unwrap_or_else(|invalid| {
        notes.push("[The file is not UTF-8. Each \u{fffd} stands for bytes that cannot be shown.]".into());
        String::from_utf8_lossy(invalid.as_bytes()).into()
    });
    if notes.is_empty() {
        return text.into_tool_result();
    }
    std::iter::once(text).chain(notes).map(Content::text).collect::<Vec<_>>().into_tool_result()
}

fn excerpt(mut file: File, size: u64, range: &Range) -> io::Result<Excerpt> {
    let mut start = range.start_byte;
    if start > 0 {
        file.seek(SeekFrom::Start(start))?;
    }
    let mut reader = BufReader::new(file);
    for _ in 1..range.start_line.get() {
        match reader.skip_until(b'\n')? {
            0 => break,
            skipped => start += skipped as u64,
        }
    }
    let most = MAX_RESULT_BYTES as u64 + 1;
    let mut bytes = Vec::with_capacity(size.min(most) as usize + 1);
    reader.take(most).read_to_end(&mut bytes)?;
    if range.line_count < bytes.len() as u64 {
        let lines = bytes.split_inclusive(|byte| *byte == b'\n').take(range.line_count as usize);
        bytes.truncate(lines.map(<[u8]>::len).sum());
    }
    let is_cut = bytes.len() > MAX_RESULT_BYTES;
    if is_cut {
        let after_line = bytes[..MAX_RESULT_BYTES].iter().rposition(|byte| *byte == b'\n').map(|at| at + 1);
        let continues_character = |at: &usize| bytes[*at] & 0xC0 == 0x80;
        let after_character = (MAX_RESULT_BYTES - 3..=MAX_RESULT_BYTES).rfind(|at| !continues_character(at));
        bytes.truncate(after_line.or(after_character).unwrap_or(MAX_RESULT_BYTES));
    }
    Ok(Excerpt { bytes, start, is_cut })
}

/// Lists what is directly in a folder: folders end in `/`, and files have their size.
/// Use it to look around. To look through many folders, use find_files.
#[tool(read_only, closed_world)]
pub async fn list_directory(
    #[from_call] call: Call,
    /// The folder, relative to the served one. The default is the served folder.
    path: Option<String>,
) -> Result<String> {
    let (scope, path) = (scope(&call).await?, path.unwrap_or_default());
    let roots = scope.roots_below(&path)?;
    if !roots.is_empty() {
        let names: String = roots.iter().map(|root| format!("{root}/\n")).collect();
        return Ok(format!("{names}[Only these roots of the client can be used.]"));
    }
    let place = scope.place(path)?;
    blocking(move || list(&place).map_err(|error| place.fault(error))).await
}

fn list(place: &Place) -> io::Result<String> {
    let mut entries = place.base.read_dir(place.path())?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(cap_std::fs::DirEntry::file_name);
    let describe = |entry: &cap_std::fs::DirEntry| {
        let name = shown(entry.file_name().as_ref());
        match entry.metadata() {
            Ok(about) if about.is_dir() => format!("{name}/"),
            Ok(about) if about.is_file() => format!("{name} ({} bytes)", about.len()),
            Ok(about) if about.is_symlink() => format!("{name} (link)"),
            _ => name,
        }
    };
    let mut lines: Vec<_> = entries.iter().take(MAX_ENTRIES).map(describe).collect();
    match entries.len() {
        0 => lines.push("[The folder is empty.]".into()),
        1..=MAX_ENTRIES => {}
        all => lines.push(format!("[The first {MAX_ENTRIES} of {all}. Pick others with find_files.]")),
    }
    Ok(lines.join("\n"))
}
