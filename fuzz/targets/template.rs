//! A URI that RFC 6570 makes from a template matches it, with values that make the same URI again.
//! No template or URI takes long, which the fuzzer's timeout checks.

#![no_main]

use std::collections::HashMap;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use percent_encoding::{percent_decode_str, percent_encode_byte};
use trunkline_proto::template::Template;

fuzz_target!(|bytes: &[u8]| {
    if let Ok(shape) = Shape::arbitrary_take_rest(arbitrary::Unstructured::new(bytes)) {
        matching_undoes_expansion(&shape);
    }
    let Some((template, uri)) = str::from_utf8(bytes).ok().and_then(|text| text.split_once('\n')) else {
        return;
    };
    // A few inputs are repeated to the size at which a cost of the second degree would show.
    let times = if bytes.len() % 256 == 13 { 4000 } else { 1 };
    for template in [template, &template.repeat(times)] {
        let Ok(template) = Template::parse(template) else { continue };
        for (name, _) in template.matches(&uri.repeat(times)).unwrap_or_default() {
            assert!(template.variables().any(|known| known == name));
        }
    }
});

/// A template in the order of a URI's parts, with a value or none for each variable.
#[derive(Arbitrary, Debug)]
struct Shape<'a> {
    path: Vec<Piece<'a>>,
    query: Vec<Option<&'a str>>,
    fragment: Option<Option<&'a str>>,
}

#[derive(Arbitrary, Debug)]
enum Piece<'a> {
    Literal(u8),
    Simple(&'a str),
    Pair(&'a str, &'a str),
    Reserved(&'a str),
    Label(Option<&'a str>),
    Segments(Option<&'a str>, Option<&'a str>),
    Parameters(Option<&'a str>, Option<&'a str>),
}

enum Token {
    Literal(&'static str),
    Expression(&'static str, Vec<String>),
}

type Values = HashMap<String, String>;

fn matching_undoes_expansion(shape: &Shape) {
    let (mut tokens, mut values, mut count) = (vec![Token::Literal("x://")], Values::new(), 0);
    let mut expression = |operator, given: &[Option<&str>]| {
        let names = given.iter().take(4).map(|value| {
            count += 1;
            // Only a named value may be empty, and the path ends at a `?` or `#` whoever wrote it.
            let value =
                value.map(|text| if operator == "+" { text.replace(['?', '#'], "/") } else { text.into() });
            let value =
                value.map(|text| if text.is_empty() && !is_named(operator) { "v".into() } else { text });
            values.extend(value.map(|value| (format!("n{count}"), value)));
            format!("n{count}")
        });
        Token::Expression(operator, names.collect())
    };
    tokens.extend(shape.path.iter().take(8).map(|piece| match *piece {
        Piece::Literal(choice) => {
            Token::Literal(["/", "/a/", ".", "-", "2", ":", "%20"][usize::from(choice % 7)])
        }
        Piece::Simple(value) => expression("", &[Some(value)]),
        Piece::Pair(first, second) => expression("", &[Some(first), Some(second)]),
        Piece::Reserved(value) => expression("+", &[Some(value)]),
        Piece::Label(value) => expression(".", &[value]),
        Piece::Segments(first, second) => expression("/", &[first, second]),
        Piece::Parameters(first, second) => expression(";", &[first, second]),
    }));
    tokens.extend((!shape.query.is_empty()).then(|| expression("?", &shape.query)));
    tokens.extend(shape.fragment.map(|value| expression("#", &[value])));

    let spell = |token: &Token| match token {
        Token::Literal(text) => text.to_string(),
        Token::Expression(operator, names) => format!("{{{operator}{}}}", names.join(",")),
    };
    let (template, uri) = (tokens.iter().map(spell).collect::<String>(), expand(&tokens, &values));
    let found = Template::parse(&template).unwrap().matches(&uri);
    let found: Values =
        found.unwrap_or_else(|| panic!("{uri} does not match {template}")).into_iter().collect();
    // `{+a}` writes `/` where `{a}` writes `%2F`, and where both could hold it either is right.
    let decode = |uri: &str| percent_decode_str(uri).collect::<Vec<_>>();
    assert!(decode(&expand(&tokens, &found)) == decode(&uri), "{template} on {uri} gave {found:?}");
}

fn is_named(operator: &str) -> bool {
    matches!(operator, ";" | "?")
}

/// Section 3.2 of the RFC, for strings.
fn expand(tokens: &[Token], values: &Values) -> String {
    let mut uri = String::new();
    for token in tokens {
        let (operator, names) = match token {
            Token::Literal(text) => {
                uri += text;
                continue;
            }
            Token::Expression(operator, names) => (*operator, names),
        };
        let (first, separator) = match operator {
            "" | "+" => ("", ","),
            "#" => ("#", ","),
            "?" => ("?", "&"),
            same => (same, same),
        };
        let kept: &[u8] = if matches!(operator, "+" | "#") { b"-._~:/?#[]@!$&'()*+,;=" } else { b"-._~" };
        let defined = names.iter().filter_map(|name| values.get_key_value(name));
        for (index, (name, value)) in defined.enumerate() {
            uri += if index == 0 { first } else { separator };
            if is_named(operator) {
                uri += name;
                uri += if value.is_empty() && operator == ";" { "" } else { "=" };
            }
            for byte in value.bytes() {
                match byte.is_ascii_alphanumeric() || kept.contains(&byte) {
                    true => uri.push(byte.into()),
                    false => uri += percent_encode_byte(byte),
                }
            }
        }
    }
    uri
}
