//! Variables and secrets.

use std::collections::BTreeSet;

use trunkline_config::secrets::Secrets;
use trunkline_secrets::Secret;

use crate::home::*;

fn env(value: &str) -> String {
    format!(r#"{{"command": "x", "env": {{"V": "{value}"}}}}"#)
}

#[test]
fn every_spelling_is_filled_once() {
    let home = Home::new().with("A", "a").with("EMPTY", "").with("TRICK", "${A}");
    home.write("configs/token.txt", "from-file\r\n");
    let root = home.root.display().to_string();
    for (written, filled) in [
        ("${A}-${env:A}", "a-a"),
        ("${UNSET:-d}${EMPTY:-e}${A:-f}${UNSET:-}", "dea"),
        ("${UNSET:-${A}}", "a"),
        ("${TRICK}", "${A}"),
        ("pa$$word$A$", "pa$$word$A$"),
        ("$${A}", "${A}"),
        ("${userHome}", &root),
        ("${workspaceFolderBasename}${/}", &format!("configs{}", std::path::MAIN_SEPARATOR)),
        ("${file:token.txt}", "from-file"),
        ("Bearer ${user:github}", "Bearer ${user:github}"),
    ] {
        assert_eq!(pairs(&home.entry(&env(written))), [format!("V={filled}")]);
    }
}

#[test]
fn a_placeholder_is_never_sent() {
    let home = Home::new();
    for (written, part) in [
        ("${TOKEN}", "TOKEN is not set"),
        ("${secret:api}", "trunkline secret set api"),
        ("${input:api}", "trunkline secret set api"),
        ("${command:pick}", "unknown"),
        ("${TOKEN", "no `}`"),
    ] {
        assert_says(broken(&home.entry(&env(written))), &["line 3", "`mcpServers.s.env.V`", part]);
    }
    assert_says(broken(&home.entry(r#"{"command": "x", "args": ["${user:a}"]}"#)), &["`env` and `headers`"]);
}

#[test]
fn variables_follow_the_application() {
    let home = Home::new().with("A", "a");
    let text = r#"{"mcpServers": {"s": {"command": "x", "args": ["$A", "${A}"]}}}"#;
    home.write(".gemini/settings.json", text);
    home.write(&desktop("Claude/claude_desktop_config.json"), text);
    assert_eq!(words(&home.load("@gemini").servers[0]), ["x", "a", "a"]);
    assert_eq!(words(&home.load("@claude-desktop").servers[0]), ["x", "$A", "${A}"]);
}

#[test]
fn env_prevails_over_an_env_file() {
    let home = Home::new();
    home.write("configs/.env", "\u{feff}# Mine\r\nexport A=1\r\nB=\"two words\"\r\nC=old\r\n");
    let server = home.entry(r#"{"command": "x", "args": ["${A}"], "envFile": ".env", "env": {"C": "new"}}"#);
    assert_eq!(pairs(&server), ["A=1", "B=two words", "C=new"]);
    assert_eq!(words(&server), ["x", "1"]);

    home.write("configs/.env", "A=1\nhunter2 oops\n");
    let config = home.config(r#"{"mcpServers": {"s": {"command": "x", "envFile": ".env"}}}"#).unwrap();
    assert_says(&config.warnings[0], &[".env, line 2"]);
    assert!(!config.warnings[0].contains("hunter2"));
}

#[test]
fn an_env_file_gives_the_values_that_the_application_would() {
    let home = Home::new();
    for (line, value) in [
        ("PW=pa$sword9", "pa$sword9"),
        (r#"PW={"a":"b#c"}"#, r#"{"a":"b#c"}"#),
        ("PW=My App", "My App"),
        (r"PW=C:\Users\me", r"C:\Users\me"),
        ("PW = it's # mine", "it's # mine"),
        ("PW: a=b # why", "a=b"),
        (r#"PW="${HOME}\n#1" # why"#, "${HOME}\n#1"),
        (r"PW='a\nb'", r"a\nb"),
        ("PW=\"-----BEGIN\r\nkey=\r\n-----END\"", "-----BEGIN\nkey=\n-----END"),
        ("PW=", ""),
    ] {
        home.write("configs/.env", format!("{line}\nNEXT=\"1\""));
        let server = home.entry(r#"{"command": "x", "envFile": ".env"}"#);
        assert_eq!(pairs(&server), [&format!("PW={value}"), "NEXT=1"], "{line}");
    }
}

#[test]
fn secrets_fill_secrets_and_inputs() {
    let home = Home::new();
    let secrets = Secrets::of(&home.environment).unwrap();
    secrets.set("api", "open sesame").unwrap();
    let text = r#"{"inputs": [{"id": "region", "default": "eu"}],
        "servers": {"s": {"command": "x", "args": ["${secret:api}", "${input:api}", "${input:region}"]}}}"#;
    let config = home.config(text).unwrap();
    assert_eq!(words(&config.servers[0]), ["x", "open sesame", "open sesame", "eu"]);
    assert_eq!(config.secrets, [Secret::new("api", "open sesame")]);
    assert_eq!(pairs(&home.entry(&env("${api}"))), ["V=open sesame"]);
    #[cfg(unix)]
    for (path, mode) in [("state", 0o700), ("state/secrets.json", 0o600)] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(home.root.join(path).metadata().unwrap().permissions().mode() & 0o777, mode);
    }

    secrets.remove("api").unwrap();
    assert!(secrets.remove("api").is_err());
    assert!(home.config(text).unwrap().servers[0].launch.is_err());
    home.write("state/secrets.json", r#"{"version": 2}"#);
    assert_says(secrets.names().unwrap_err(), &["newer"]);
}

#[test]
fn a_secret_in_the_wrong_setting_is_in_no_error() {
    let home = Home::new();
    let secrets = Secrets::of(&home.environment).unwrap();
    secrets.set("short", "open").unwrap();
    for value in ["open sesame", "open \"sesame\"", "open\\sesame", "open\nsesame"] {
        secrets.set("long", value).unwrap();
        for setting in [
            r#""search": "${secret:long}""#,
            r#""profiles": {"p": ["${secret:long}"]}"#,
            r#""servers": {"s": {"instance": "${secret:long}"}}"#,
        ] {
            let section = format!(r#"{{"pinned": ["${{secret:short}}"], {setting}}}"#);
            let text = format!(r#"{{"mcpServers": {{"s": {{"command": "x"}}}}, "trunkline": {section}}}"#);
            let error = home.config(&text).unwrap_err().to_string();
            assert!(error.contains("[trunkline:masked:long]") && !error.contains("sesame"), "{error}");
        }
    }
}

#[test]
fn secrets_set_at_once_are_all_kept() {
    let home = Home::new();
    let secrets = &Secrets::of(&home.environment).unwrap();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            scope.spawn(move || secrets.set(name, "value").unwrap());
        }
    });
    assert_eq!(secrets.names().unwrap(), ["a", "b", "c", "d"]);
}

#[test]
fn a_secret_that_would_make_their_file_unreadable_is_refused() {
    let (home, longest) = (Home::new(), "x".repeat(64 << 10));
    let secrets = Secrets::of(&home.environment).unwrap();
    secrets.set("first", "value").unwrap();
    let filler = "x".repeat((128 << 20) - 1000);
    let file = format!(r#"{{"version":1,"secrets":{{"first":{{"value":"{filler}"}}}}}}"#);
    std::fs::write(home.environment.home().unwrap().join("secrets.json"), file).unwrap();
    assert!(secrets.set("second", &longest).unwrap_err().to_string().contains("would be over 128 MiB"));
    assert_eq!(secrets.names().unwrap(), ["first"]);
}

#[test]
fn credentials_are_listed_for_masking_and_stay_out_of_debug() {
    let config = Home::new().with("MY_TOKEN", "hush-1").config(
        r#"{"mcpServers": {
            "a": {"command": "x", "args": ["${MY_TOKEN}", "--api-key", "hush-2", "postgres://u:hush-3@h/db", "--password=hush-4"],
                  "env": {"DB_PASSWORD": "hush-5", "LOG_LEVEL": "debug", "KEY_FILE": "/etc/key", "USE_AUTH": true}},
            "b": {"url": "https://u:hush-6@a.example/mcp?key=hush-7&v=2025", "headers": {"Authorization": "Bearer hush-8"}}}}"#,
    );
    let config = config.unwrap();
    let found: BTreeSet<_> = config.secrets.iter().map(|secret| secret.value().to_owned()).collect();
    assert_eq!(found, (1..=8).map(|n| format!("hush-{n}")).collect());
    assert!(!format!("{config:?}").contains("hush"));
}
