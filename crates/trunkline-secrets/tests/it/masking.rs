use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use trunkline_secrets::{Masker, Secret, Treatment, secrets_of_value};

const MARKER: &str = "[trunkline:masked:KEY]";

fn masker(value: &str) -> Masker {
    Masker::new(secrets_of_value("KEY", value))
}

fn in_json(masker: &Masker, text: &str) -> String {
    masker.json(text, &|_| Treatment::Search).into()
}

fn escaped(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// The ways to write `text` that leave its neighbours as they are.
fn spellings(text: &str) -> Vec<String> {
    let percent = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    vec![
        text.into(),
        escaped(text),
        escaped(&escaped(text)),
        escaped(text).replace('/', "\\/"),
        text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
        percent(text),
        percent(&percent(text)),
        percent(&escaped(text)),
        text.bytes().map(|byte| format!("%{byte:02x}")).collect(),
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_spelling_is_masked_and_nothing_else(
        secret in "[a-z][0-9][a-zA-Z0-9/+\"\\\\%&é🔑 _-]{5,40}[A-Z]",
        before in "[~!\n\"é ]{0,40}",
        after in "[~!\n\"é ]{0,40}",
    ) {
        let masker = masker(&secret);
        for spelling in spellings(&secret) {
            let (text, wanted) = (format!("{before}{spelling}{after}"), format!("{before}{MARKER}{after}"));
            prop_assert_eq!(masker.text(&text), wanted.clone());
            let masked: Value = serde_json::from_str(&in_json(&masker, &json!({ "a": [text] }).to_string())).unwrap();
            prop_assert_eq!(masked, json!({ "a": [wanted] }));
        }
    }

    #[test]
    fn base64_is_masked_at_any_offset_and_across_lines(secret in "[a-z][0-9][!-~]{18,40}", before in ".{0,80}") {
        let (masker, data) = (masker(&secret), format!("{before}{secret} and more"));
        let standard = BASE64_STANDARD.encode(&data);
        let lines: Vec<_> = standard.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
        for encoded in [lines.join("\r\n"), BASE64_URL_SAFE_NO_PAD.encode(&data), standard.clone()] {
            let masked = in_json(&masker, &json!(encoded).to_string());
            prop_assert!(masked.contains(MARKER), "{masked}");
        }
    }

    #[test]
    fn no_cut_shows_the_start_of_a_secret(secret in "xyzw[0-9][a-w/\"é]{6,12}", before in "[a-c\"\\\\é:{]{0,6}") {
        let masker = masker(&secret);
        for spelling in [&spellings(&secret)[..4], &spellings(&secret)[5..6]].concat() {
            let text = json!({ &before: [format!("{before} {spelling}"), 1.5] }).to_string();
            for cut in (0..text.len()).filter(|cut| text.is_char_boundary(*cut)) {
                let shown = [in_json(&masker, &text[..cut]), masker.cut_text(&text[..cut]).into()];
                prop_assert!(!shown.concat().contains("xyzw"), "{shown:?}");
            }
        }
    }
}

#[test]
fn a_plain_word_is_masked_only_beside_its_name() {
    let masker = Masker::new([Secret::new("PGPASSWORD", "postgres")]);
    for ordinary in ["postgres is a database", "PGPASSWORD\npostgres", "PGPASSWORD=postgresql"] {
        assert_eq!(masker.text(ordinary), ordinary);
    }
    let masked = |text: &str| in_json(&masker, text).replace("[trunkline:masked:PGPASSWORD]", "#");
    for (text, wanted) in [
        (r#""export PGPASSWORD='postgres'""#, r#""export PGPASSWORD='#'""#),
        (r#"{"PGPASSWORD": "postgres", "user": "postgres"}"#, r##"{"PGPASSWORD": "#", "user": "postgres"}"##),
        (r#""{\"PGPASSWORD\": \"postgres\"}""#, r##""{\"PGPASSWORD\": \"#\"}""##),
        (r#"{"name":"PGPASSWORD","value":"postgres"}"#, r##"{"name":"PGPASSWORD","value":"#"}"##),
        (r#""postgres://postgres:postgres@db/postgres""#, r#""postgres://postgres:#@db/postgres""#),
    ] {
        assert_eq!(masked(text), wanted);
    }
    assert_eq!(masker.log("bad password postgres", false), "bad password [trunkline:masked:PGPASSWORD]");
}

#[test]
fn a_line_of_a_private_key_is_masked_and_its_armour_is_not() {
    let line = "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg";
    let masker = masker(&format!("-----BEGIN PRIVATE KEY-----\n{line}\n-----END PRIVATE KEY-----"));
    assert_eq!(
        masker.text(&format!("-----BEGIN PRIVATE KEY----- {line}")),
        format!("-----BEGIN PRIVATE KEY----- {MARKER}")
    );
}

#[test]
fn keys_decide_what_is_kept_or_hidden_and_json_stays_valid() {
    let masker = Masker::new([Secret::anywhere("KEY", "4711"), Secret::anywhere("KEY", "nice")]);
    let treat = |key: &str| match key {
        "blob" => Treatment::Keep,
        "free" => Treatment::SearchAll,
        "token" => Treatment::Hide,
        _ => Treatment::Search,
    };
    for (text, wanted) in [
        (
            r#"{"blob":"4711","n":4711,"big":9007199254740993}"#,
            r##"{"blob":"4711","n":"#","big":9007199254740993}"##,
        ),
        (r#"{"free":[{"blob":"4711"}],"blob":{"4711":1}}"#, r##"{"free":[{"blob":"#"}],"blob":{"#":1}}"##),
        (r#"{"t\u006fken" : {"a":["}"]},"b":"\nice"}"#, r#"{"t\u006fken" : "***","b":"\nice"}"#),
    ] {
        assert_eq!(masker.json(text, &treat).replace(MARKER, "#"), wanted);
    }
}

#[test]
fn the_marker_is_found_in_every_spelling() {
    let masker = Masker::new([Secret::marker()]);
    for text in spellings(MARKER).into_iter().chain([BASE64_STANDARD.encode(format!("k={MARKER}"))]) {
        assert_eq!(masker.found_in(&text).len(), 1, "{text}");
    }
    assert!(!masker.suspects(b"trunkline has masked nothing"));
}
