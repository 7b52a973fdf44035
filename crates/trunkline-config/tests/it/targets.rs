//! Telling the kinds of target apart.

use trunkline_config::load_in;

use crate::home::*;

#[test]
fn a_url_or_command_is_one_server_passed_through() {
    let home = Home::new();
    let url = home.load("https://docs.example.com/mcp.json");
    assert!(url.passthrough);
    assert_eq!(names(&url), ["docs.example.com"]);

    let command = home.load("MODE=a node 'my server.js' --config x.json");
    assert!(command.passthrough);
    assert_eq!(names(&command), ["node"]);
    assert_eq!(words(&command.servers[0]), ["node", "my server.js", "--config", "x.json"]);
    assert_eq!(pairs(&command.servers[0]), ["MODE=a"]);
    assert_eq!(words(&home.load("trunkline sql postgres://h/db").servers[0]).len(), 3);
}

#[test]
fn a_path_may_have_spaces() {
    let home = Home::new();
    assert!(!home.load(&home.write("my files/my mcp.JSON", r#"{"servers": {}}"#)).passthrough);
    assert_eq!(words(&home.load(&home.write("my files/server", "")).servers[0]).len(), 1);
}

#[test]
fn a_wrong_target_says_what_is_wrong() {
    let home = Home::new();
    home.write("project/my files/x", "");
    for (target, part) in [
        ("", "empty"),
        ("none.json", "cannot read"),
        ("my files/none.json", "cannot read"),
        ("@curser", "`cursor`?"),
        ("@cursor", "has no config at"),
        ("ws://a.example", "http://"),
        ("node 'a", "unclosed quote"),
    ] {
        assert_says(load_in(target, &home.environment).unwrap_err(), &[part]);
    }
}
