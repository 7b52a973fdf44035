//! Matching URIs against RFC 6570 templates.

use std::borrow::Cow;
use std::collections::HashSet;

use percent_encoding::percent_decode_str;

/// A URI template, used in reverse: to tell whether a URI fits it, and with which values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    parts: Vec<Part>,
    /// The variables of `{?a,b}` and `{&c}`, which may come in any order or not at all.
    query: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Literal(String),
    Variable {
        name: String,
        /// The character before the value. With one, the variable may be left out.
        lead: Option<u8>,
        /// Whether the value may hold `/`.
        spans_segments: bool,
    },
}

/// How a URI's values were written.
#[derive(Clone, Copy)]
enum Spelling {
    /// As the RFC expands them, with reserved characters escaped.
    Exact,
    /// As a person or a model might, with few escapes or none.
    Loose,
}

/// Matching takes time and memory in proportion to the parts times the URI's length.
const MAX_PARTS: usize = 64;
const MAX_URI_BYTES: usize = 64 << 10;
const MAX_TEMPLATE_BYTES: usize = 8 << 10;

impl Template {
    /// Reads a template.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_TEMPLATE_BYTES {
            return Err(format!("a URI template has at most {MAX_TEMPLATE_BYTES} bytes"));
        }
        let mut template = Self { parts: Vec::new(), query: Vec::new() };
        let mut rest = text;
        while let Some((literal, after)) = rest.split_once('{') {
            let (expression, after) =
                after.split_once('}').ok_or_else(|| format!("`{text}` has a `{{` without a `}}`"))?;
            template.parts.extend((!literal.is_empty()).then(|| Part::Literal(literal.into())));
            template
                .add(expression)
                .ok_or_else(|| format!("`{{{expression}}}` in `{text}` does not name a variable"))?;
            rest = after;
        }
        template.parts.extend((!rest.is_empty()).then(|| Part::Literal(rest.into())));
        if template.parts.len() > MAX_PARTS {
            return Err(format!("a URI template has at most {MAX_PARTS} parts"));
        }
        Ok(template)
    }

    fn add(&mut self, expression: &str) -> Option<()> {
        let operator = expression.bytes().next().filter(|byte| b"+#./;?&".contains(byte));
        for (index, variable) in expression[usize::from(operator.is_some())..].split(',').enumerate() {
            let name = variable.split([':', '*']).next().filter(|name| !name.is_empty())?.to_owned();
            if matches!(operator, Some(b'?' | b'&')) {
                self.query.push(name);
                continue;
            }
            let lead = match operator {
                Some(b'.' | b'/' | b';') => operator,
                _ if index > 0 => Some(b','),
                other => other.filter(|&byte| byte == b'#'),
            };
            let spans_segments = matches!(operator, Some(b'+' | b'#')) || variable.ends_with('*');
            self.parts.push(Part::Variable { name, lead, spans_segments });
        }
        Some(())
    }

    /// The names of the variables.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let in_path = self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, .. } => Some(name),
            Part::Literal(_) => None,
        });
        in_path.chain(&self.query).map(String::as_str)
    }

    /// The text before the first variable.
    pub fn prefix(&self) -> &str {
        match self.parts.first() {
            Some(Part::Literal(text)) => text,
            _ => "",
        }
    }

    /// The decoded values of the variables, if `uri` fits.
    pub fn matches(&self, uri: &str) -> Option<Vec<(String, String)>> {
        if !uri.starts_with(self.prefix()) || uri.len() > MAX_URI_BYTES {
            return None;
        }
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (path, query) = self.take_query(uri);
        let in_path = self.split(&path, Spelling::Exact).or_else(|| self.split(&path, Spelling::Loose))?;
        let names: HashSet<_> = self.query.iter().map(String::as_str).collect();
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let values = in_path.into_iter().chain(pairs.filter(|(key, _)| names.contains(key)));
        Some(values.map(|(name, value)| (name.to_owned(), decode(value))).collect())
    }

    /// The URI without the optional pairs, and those pairs. They begin after any that the template
    /// itself spells out, as in `?a=1{&b}`, and end at a fragment if the template has one.
    fn take_query<'a>(&self, uri: &'a str) -> (Cow<'a, str>, &'a str) {
        let literals = self.parts.iter().filter_map(|part| match part {
            Part::Literal(text) => Some(text),
            Part::Variable { .. } => None,
        });
        let from_query = literals.flat_map(|text| text.chars()).skip_while(|&c| c != '?');
        let fixed_pairs = from_query.filter(|c| matches!(c, '?' | '&')).count();
        let has_fragment = self.parts.iter().any(|part| match part {
            Part::Literal(text) => text.contains('#'),
            Part::Variable { lead, .. } => *lead == Some(b'#'),
        });
        let (front, fragment) = uri.split_at(uri.find('#').filter(|_| has_fragment).unwrap_or(uri.len()));
        let start = front.find('?').filter(|_| !self.query.is_empty());
        match start
            .and_then(|start| Some(start + front[start..].match_indices(['?', '&']).nth(fixed_pairs)?.0))
        {
            Some(at) => ([&front[..at], fragment].concat().into(), &front[at + 1..]),
            None => (uri.into(), ""),
        }
    }

    /// Each variable takes as much as it can while the rest still fits.
    fn split<'a>(&'a self, path: &'a str, spelling: Spelling) -> Option<Vec<(&'a str, &'a str)>> {
        let (bytes, width) = (path.as_bytes(), path.len() + 1);
        // A row for each part says from which places it and all the parts after it fit.
        let mut fits = vec![false; width * (self.parts.len() + 1)];
        *fits.last_mut()? = true;
        // Whether a value that starts at a place can be followed by the next part.
        let mut value_fits = vec![false; width];
        for (index, part) in self.parts.iter().enumerate().rev() {
            let (here, next) = fits[index * width..][..2 * width].split_at_mut(width);
            for at in (0..width).rev() {
                here[at] = match part {
                    Part::Literal(text) => {
                        next.get(at + text.len()) == Some(&true) && bytes[at..].starts_with(text.as_bytes())
                    }
                    Part::Variable { lead, .. } => {
                        value_fits[at] = bytes.get(at).is_some_and(|&byte| part.may_hold(byte, spelling))
                            && (value_fits[at + 1] || next[at + 1] && is_between_characters(path, at + 1));
                        part.value_start(bytes, at).is_some_and(|start| value_fits[start])
                            || part.empty_end(bytes, at).is_some_and(|end| next[end])
                            || lead.is_some() && next[at]
                    }
                };
            }
            if !here.contains(&true) {
                return None;
            }
        }

        let (mut values, mut at) = (Vec::new(), fits[0].then_some(0)?);
        for (index, (part, next)) in self.parts.iter().zip(fits.chunks(width).skip(1)).enumerate() {
            let (name, spans_segments) = match part {
                Part::Literal(text) => {
                    at += text.len();
                    continue;
                }
                Part::Variable { name, spans_segments, .. } => (name.as_str(), *spans_segments),
            };
            // In `{name}{.ext}` the first leaves the dot to the second, if it can.
            let next_lead = match self.parts.get(index + 1) {
                Some(Part::Variable { lead, .. }) => lead.filter(|&lead| !spans_segments || lead == b'#'),
                _ => None,
            };
            let value = part.value_start(bytes, at).and_then(|start| {
                let longest = |stop: Option<u8>| {
                    let held = |&&byte: &&u8| part.may_hold(byte, spelling) && Some(byte) != stop;
                    let most = start + bytes[start..].iter().take_while(held).count();
                    (start + 1..=most).rfind(|&end| next[end] && is_between_characters(path, end))
                };
                Some(start..longest(next_lead).or_else(|| longest(None))?)
            });
            let empty = || part.empty_end(bytes, at).filter(|&end| next[end]).map(|end| end..end);
            if let Some(value) = value.or_else(empty) {
                at = value.end;
                values.push((name, path.get(value)?));
            }
        }
        Some(values)
    }
}

impl Part {
    fn may_hold(&self, byte: u8, spelling: Spelling) -> bool {
        match (self, spelling) {
            (Self::Variable { spans_segments: true, lead, .. }, Spelling::Exact) => {
                byte != b'#' || *lead == Some(b'#')
            }
            (Self::Variable { spans_segments: true, .. }, Spelling::Loose) => true,
            (_, Spelling::Exact) => !b":/?#[]@!$&'()*+,;=".contains(&byte),
            (_, Spelling::Loose) => !b"/?#".contains(&byte),
        }
    }

    /// Where the value starts, if this variable's lead stands at `at`.
    fn value_start(&self, uri: &[u8], at: usize) -> Option<usize> {
        match self {
            Self::Variable { lead: Some(b';'), .. } => {
                self.empty_end(uri, at).filter(|&end| uri.get(end) == Some(&b'=')).map(|end| end + 1)
            }
            Self::Variable { lead: Some(lead), .. } => (uri.get(at) == Some(lead)).then_some(at + 1),
            _ => Some(at),
        }
    }

    /// Where `;name` ends, if it stands at `at`. That alone is how `{;name}` writes an empty value.
    fn empty_end(&self, uri: &[u8], at: usize) -> Option<usize> {
        let Self::Variable { name, lead: Some(b';'), .. } = self else { return None };
        uri[at..].strip_prefix(b";")?.starts_with(name.as_bytes()).then_some(at + 1 + name.len())
    }
}

/// Whether a cut at `at` leaves each character whole, also one that is written as `%C3%A9`.
fn is_between_characters(uri: &str, at: usize) -> bool {
    let escape = |start: usize| match uri.as_bytes().get(start..start + 3)? {
        [b'%', high, low] if low.is_ascii_hexdigit() => char::from(*high).to_digit(16),
        _ => None,
    };
    let follows = |distance: usize| at.checked_sub(distance).and_then(escape).is_some();
    let continues_character = follows(3) && matches!(escape(at), Some(0x8..=0xB));
    uri.is_char_boundary(at) && !follows(1) && !follows(2) && !continues_character
}
