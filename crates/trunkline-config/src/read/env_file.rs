//! An `envFile`, read as VS Code reads it. It is no shell script: `$` and `\` mean themselves.

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// The variables, and the numbers of the lines that set none.
pub(super) fn parse(text: &str) -> (Vec<(String, String)>, Vec<usize>) {
    let text = text.replace("\r\n", "\n");
    let lines: Vec<_> = text.split(['\n', '\r']).collect();
    let (mut variables, mut skipped, mut next) = (Vec::new(), Vec::new(), 0);
    while let Some(line) = lines.get(next).map(|line| line.trim()) {
        next += 1;
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let pair = line.strip_prefix("export ").unwrap_or(line).split_once(['=', ':']);
        let Some((name, value)) = pair.filter(|(name, _)| !name.trim().is_empty()) else {
            skipped.push(next);
            continue;
        };
        let more = continuation(value.trim(), &lines[next..]);
        next += more.len();
        let whole = [&[value.trim()], more].concat().join("\n");
        variables.push((name.trim().into(), unquote(without_comment(&whole))));
    }
    (variables, skipped)
}

/// The further lines of a value whose quote is closed on a later one, as a private key's is.
fn continuation<'a, 'b>(value: &str, rest: &'a [&'b str]) -> &'a [&'b str] {
    let open = value.chars().next().filter(|first| QUOTES.contains(first) && !value[1..].contains(*first));
    let closing = open.and_then(|quote| {
        let at = rest.iter().position(|line| line.contains(quote))?;
        (rest[at].trim_end().find(quote)? + 1 == rest[at].trim_end().len()).then_some(at + 1)
    });
    &rest[..closing.unwrap_or(0)]
}

fn without_comment(value: &str) -> &str {
    let (mut open, mut previous) = (None, ' ');
    for (at, character) in value.char_indices() {
        match open {
            None if character == '#' => return value[..at].trim_end(),
            None => open = QUOTES.contains(&character).then_some(character),
            Some(quote) if character == quote && previous != '\\' => open = None,
            Some(_) => {}
        }
        previous = character;
    }
    value.trim_end()
}

fn unquote(value: &str) -> String {
    let inside = |quote: char| Some((quote, value.strip_prefix(quote)?.strip_suffix(quote)?));
    match QUOTES.into_iter().find_map(inside) {
        Some(('"', text)) => text.replace("\\n", "\n").replace("\\r", "\r"),
        Some((_, text)) => text.into(),
        None => value.into(),
    }
}
