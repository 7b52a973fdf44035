//! Matching URIs against RFC 6570 templates.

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

/// Matching takes time and memory in proportion to the parts times the URI's length.
const MAX_PARTS: usize = 64;
const MAX_URI_BYTES: usize = 64 << 10;

impl Template {
    /// Reads a template.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut template = Self { parts: Vec::new(), query: Vec::new() };
        let mut rest = text;
        while let Some((literal, after)) = rest.split_once('{') {
            let (expression, after) =
                after.split_once('}').ok_or(format!("`{text}` has a `{{` without a `}}`"))?;
            template.parts.extend((!literal.is_empty()).then(|| Part::Literal(literal.into())));
            template
                .add(expression)
                .ok_or(format!("`{{{expression}}}` in `{text}` does not name a variable"))?;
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
        let (path, query) = self.query_start(uri).map_or((uri, ""), |at| (&uri[..at], &uri[at + 1..]));
        let in_path = self.split(path)?.into_iter().map(|(name, value)| (name.to_owned(), decode(value)));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let in_query = pairs.filter(|(key, _)| self.query.iter().any(|name| name == key));
        Some(in_path.chain(in_query.map(|(key, value)| (key.to_owned(), decode(value)))).collect())
    }

    /// Where the optional pairs begin: after any that the template itself spells out, as in `?a=1{&b}`.
    fn query_start(&self, uri: &str) -> Option<usize> {
        let literals = || {
            self.parts.iter().filter_map(|part| match part {
                Part::Literal(text) => Some(text),
                Part::Variable { .. } => None,
            })
        };
        let fixed_pairs = literals()
            .flat_map(|text| text.chars())
            .skip_while(|&c| c != '?')
            .filter(|c| matches!(c, '?' | '&'))
            .count();
        let start = uri.find('?').filter(|_| !self.query.is_empty())?;
        uri[start..].match_indices(['?', '&']).nth(fixed_pairs).map(|(at, _)| start + at)
    }

    /// Each variable takes as much as it can while the rest still fits.
    fn split<'a>(&'a self, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
        let bytes = path.as_bytes();
        // `ends[part][at]` is where that part ends if it starts at `at`, when all after it fit too.
        let mut ends = vec![vec![None; bytes.len() + 1]; self.parts.len() + 1];
        ends[self.parts.len()][bytes.len()] = Some(bytes.len());
        for (index, part) in self.parts.iter().enumerate().rev() {
            let (here, after) = ends.split_at_mut(index + 1);
            let fits = |end: usize| after[0].get(end).is_some_and(Option::is_some).then_some(end);
            let mut longest = None;
            // In `{name}{.ext}` the first must leave the dot to the second.
            let next_lead = match self.parts.get(index + 1) {
                Some(Part::Variable { lead, .. }) => *lead,
                _ => None,
            };
            for at in (0..=bytes.len()).rev() {
                here[index][at] = match part {
                    Part::Literal(text) => {
                        fits(at + text.len()).filter(|_| bytes[at..].starts_with(text.as_bytes()))
                    }
                    Part::Variable { lead, spans_segments, .. } => {
                        let from_next = longest;
                        let stops = |byte: &u8| match spans_segments {
                            true => *byte == b'#' && next_lead == Some(b'#'),
                            false => b"/?#".contains(byte) || next_lead == Some(*byte),
                        };
                        let next_boundary = fits(at + 1).filter(|&end| path.is_char_boundary(end));
                        longest = bytes.get(at).filter(|byte| !stops(byte)).and(longest.or(next_boundary));
                        match lead {
                            None => longest,
                            Some(lead) => from_next.filter(|_| bytes.get(at) == Some(lead)).or(fits(at)),
                        }
                    }
                };
            }
        }
        let (mut values, mut at) = (Vec::new(), ends[0][0].and(Some(0))?);
        for (part, ends) in self.parts.iter().zip(&ends) {
            let end = ends[at]?;
            if let (Part::Variable { name, lead, .. }, true) = (part, end > at) {
                let value = path.get(at + usize::from(lead.is_some())..end)?;
                let named = value.strip_prefix(name.as_str()).and_then(|rest| rest.strip_prefix('='));
                values.push((name.as_str(), named.filter(|_| *lead == Some(b';')).unwrap_or(value)));
            }
            at = end;
        }
        Some(values)
    }
}
