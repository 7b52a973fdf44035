//! Adding and removing servers.

use trunkline_config::{Launch, NewServer, json_schema, remove};

use crate::home::*;

fn add(home: &Home, config: &str, name: &str, args: &[&str], env: &[(&str, &str)]) -> NewServer {
    let launch = Launch::Command {
        program: "x".into(),
        args: args.iter().map(|arg| (*arg).into()).collect(),
        env: env.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect(),
        cwd: home.environment.cwd.clone(),
    };
    NewServer::prepare(config, name, &launch, &home.environment).unwrap()
}

#[test]
fn json_keeps_its_comments_and_line_ends_and_loses_its_mark() {
    let home = Home::new();
    let text = "// Top\n{\n\t\"n\": 1.50,\n\t\"mcpServers\": {\n\t\t// Above\n\t\t\"a\": {\"command\": \"x\"}, // Beside\n\t\t\"b\": {\"command\": \"x\"}\n\t},\n\t\"trunkline\": {\"servers\": {\"a\": {}}, \"profiles\": {\"p\": [\"a\", /* c */ \"b\", \"a\"]}}\n}\n";
    let path = home.write("m.jsonc", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    add(&home, &path, "c", &[], &[]).save().unwrap();
    remove(&path, "a", &home.environment).unwrap();
    let expected = "// Top\n{\n\t\"n\": 1.50,\n\t\"mcpServers\": {\n\t\t// Above\n\t\t// Beside\n\t\t\"b\": {\"command\": \"x\"},\n\t\t\"c\": {\n\t\t\t\"command\": \"x\"\n\t\t}\n\t},\n\t\"trunkline\": {\"servers\": {}, \"profiles\": {\"p\": [ /* c */ \"b\" ]}}\n}\n";
    assert_eq!(home.read("m.jsonc"), expected.replace('\n', "\r\n"));
    assert_eq!(names(&home.load(&path)), ["b", "c"]);
}

#[test]
fn toml_keeps_its_comments() {
    let home = Home::new();
    let text = "# Top\n[mcp_servers.a]\ncommand = 'x'\n\n# Env\n[mcp_servers.a.env]\nA = '1'\n\n# Mine\n[trunkline.profiles]\np = ['a'] # Beside\n";
    let path = home.write("m.toml", text);
    add(&home, &path, "b c", &["1"], &[("K", "v")]).save().unwrap();
    remove(&path, "a", &home.environment).unwrap();
    let expected = "# Top\n\n# Env\n\n[mcp_servers.\"b c\"]\ncommand = \"x\"\nargs = [\"1\"]\nenv = { K = \"v\" }\n\n# Mine\n[trunkline.profiles]\np = [] # Beside\n";
    assert_eq!(home.read("m.toml"), expected);
}

#[test]
fn toml_of_every_layout_can_be_edited() {
    for text in [
        "mcp_servers = { a = { command = 'x' } }",
        "[mcp_servers]\n# Top\na = { command = 'x' }",
        "mcp_servers.a.command = 'x'",
    ] {
        let home = Home::new();
        let path = home.write("m.toml", text);
        add(&home, &path, "b", &[], &[("K", "v")]).save().unwrap();
        remove(&path, "a", &home.environment).unwrap();
        assert_eq!(names(&home.load(&path)), ["b"]);
        assert_eq!(home.read("m.toml").contains("# Top"), text.contains("# Top"));
    }
}

#[test]
fn a_config_without_its_last_server_is_still_a_config() {
    for text in ["[mcp_servers.a]\ncommand = 'x'\n", "mcp_servers.a.command = 'x'"] {
        let home = Home::new();
        let path = home.write("m.toml", text);
        remove(&path, "a", &home.environment).unwrap();
        assert!(home.load(&path).servers.is_empty());
    }
}

#[test]
fn a_new_server_keeps_its_folder_and_its_credential_leaves_the_file() {
    let home = Home::new();
    let new = add(&home, "../new/m.json", "s", &["./notes"], &[("API_KEY", "hush-1")]);
    assert_eq!(pairs(&new.trial().unwrap().servers[0]), ["API_KEY=hush-1"]);
    assert_eq!(new.save().unwrap(), ["s.API_KEY"]);
    assert!(!home.read("new/m.json").contains("hush"));
    let server = &home.load("~/new/m.json").servers[0];
    assert_eq!((pairs(server), cwd(server)), (vec!["API_KEY=hush-1".into()], home.environment.cwd.clone()));
    assert_says(add(&home, "m.json", "s", &["${UNSET}"], &[]).trial().unwrap_err(), &["UNSET"]);
}

#[test]
fn a_file_that_changed_meanwhile_keeps_its_change() {
    let home = Home::new();
    let path = home.write("m.json", "{}");
    let new = add(&home, &path, "s", &[], &[]);
    home.write("m.json", r#"{"theirs": 1, "mcpServers": {}}"#);
    new.save().unwrap();
    assert!(home.read("m.json").contains("theirs"));
    assert_eq!(home.load("~/m.json").servers[0].name, "s");
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_and_permissions_stay() {
    use std::os::unix::fs::PermissionsExt;
    let home = Home::new();
    let real = home.write("dotfiles/m.json", "{}");
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, home.root.join("m.json")).unwrap();
    add(&home, "~/m.json", "s", &[], &[]).save().unwrap();
    assert_eq!(names(&home.load(&real)), ["s"]);
    assert_eq!(std::fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn the_schema_closes_our_section_only() {
    let schema = json_schema();
    assert_eq!(schema["definitions"]["Settings"]["additionalProperties"], false);
    assert_eq!(schema["definitions"]["Settings"]["properties"]["search"]["type"], "boolean");
    assert!(schema.get("additionalProperties").is_none() && schema.get("required").is_none());
}
