use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use trunkline_proto::template::Template;

use crate::support::{seeded, text};

fn values(template: &str, uri: &str) -> Option<String> {
    let pairs = Template::parse(template).unwrap().matches(uri)?;
    Some(pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn matching_undoes_expansion(a in text(), b in text(), q in text()) {
        prop_assume!(!a.is_empty() && !b.is_empty());
        let [ea, eb, eq] = [&a, &b, &q].map(|value| utf8_percent_encode(value, NON_ALPHANUMERIC));
        let found = values("x://{a}/of{/b}{?q}", &format!("x://{ea}/of/{eb}?q={eq}"));
        prop_assert_eq!(found, Some(format!("a={a} b={b} q={q}")));
    }

    #[test]
    fn no_template_and_uri_cause_a_panic(template in "([aé/?]|\\{[+#./;?&]?[aé],?b?\\*?\\}){0,5}", uri in "[aé世/?#.;,=%]{0,10}") {
        if let Ok(template) = Template::parse(&template) {
            let names: Vec<_> = template.variables().collect();
            prop_assert!(template.matches(&uri).iter().flatten().all(|(name, _)| names.contains(&name.as_str())));
        }
    }
}

#[test]
fn each_operator_matches_what_it_would_write() {
    for (template, uri, meant) in [
        ("w://{city}/now", "w://北京/now", Some("city=北京")),
        ("w://{city}/now", "w://a/b/now", None),
        ("w://{city}/now", "w:///now", None),
        ("w://{city}/now", "w://a/now/more", None),
        ("file:///{+path}", "file:///a/b c.txt", Some("path=a/b c.txt")),
        ("f://{name}.{ext}", "f://a.tar.gz", Some("name=a.tar ext=gz")),
        ("f://r{/path*}", "f://r/a/b", Some("path=a/b")),
        ("f://r{/a}{/b}", "f://r/1", Some("a=1")),
        ("f://{x,y}", "f://1,2", Some("x=1 y=2")),
        ("f://{name}{.ext}", "f://a.txt", Some("name=a ext=txt")),
        ("f://r{;v}", "f://r;v=2", Some("v=2")),
        ("f://r{#part}", "f://r#a/b", Some("part=a/b")),
        ("s://q{?a,b}", "s://q?b=2&other=0&a=1", Some("b=2 a=1")),
        ("s://q{?a,b}", "s://q", Some("")),
        ("s://q?kind=x{&a}", "s://q?kind=x&a=1", Some("a=1")),
        ("s://q?kind={kind}{&a}", "s://q?kind=x", Some("kind=x")),
        ("s://q?kind=x{&a}", "s://q?kind=y&a=1", None),
        ("f://{name}{.ext}", "f://.profile", Some("name=.profile")),
        ("f://{name}{/part}{;v}", "f://a;v=1", Some("name=a v=1")),
        ("f://r{;a,b}", "f://r;b=2", Some("b=2")),
        ("f://r{;a,ab}", "f://r;ab", Some("ab=")),
        ("f://{a}{b}", "f://x%C3%A9", Some("a=x b=é")),
        ("f://{a}2{b}", "f://x2y%20z", Some("a=x b=y z")),
        ("f://{a}-{b}", "f://me@x-100%", Some("a=me@x b=100%")),
        ("s://q{?a}{#part}", "s://q?a=1#top", Some("part=top a=1")),
        ("s://q{?a}{#part}", "s://q#why?a=1", Some("part=why?a=1")),
        ("s://{+a}{b}{#part}", "s://x/y#top", Some("a=x/ b=y part=top")),
        ("s://q{?a}", "s://q?a=C#", Some("a=C#")),
    ] {
        assert_eq!(values(template, uri).as_deref(), meant, "{template} on {uri}");
    }
}

#[test]
fn adjacent_variables_cause_no_backtracking() {
    assert_eq!(values(&format!("x:{}!", "{+a}".repeat(20)), &format!("x:{}", "a".repeat(5000))), None);
}

#[test]
fn a_malformed_template_is_refused() {
    for template in ["x://{a", "x://{}", "x://{+}", &"{a}".repeat(65), &"{?a}".repeat(300_000)] {
        assert!(Template::parse(template).is_err(), "{template}");
    }
}
