use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::gateway::Place;

const CURSOR: &str = ".cursor/mcp.json";

impl Place {
    /// Starts a command whose home is this folder.
    fn begin(&self, line: &str) -> Child {
        let mut command = self.command(&line.split(' ').collect::<Vec<_>>());
        command.env("HOME", self.path("")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn all_at_once(&self, lines: impl IntoIterator<Item = String>) {
        lines.into_iter().map(|line| self.begin(&line)).collect::<Vec<_>>().into_iter().for_each(succeeds);
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    fn servers(&self, file: &str) -> Vec<String> {
        let mut names: Vec<_> = self.json(file)["mcpServers"].as_object().unwrap().keys().cloned().collect();
        names.sort();
        names
    }
}

fn succeeds(child: Child) {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn entries(names: impl IntoIterator<Item = String>) -> Value {
    names.into_iter().map(|name| (name.clone(), json!({ "command": name }))).collect()
}

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}")).collect()
}

#[test]
fn each_of_many_edits_at_once_is_saved() {
    let place = Place::new(entries(numbered("old", 7)), json!({}));
    for name in numbered("imported", 7) {
        place.write(&format!("{name}.json"), &json!({ "mcpServers": entries([name]) }).to_string());
    }
    place.all_at_once((0..7).flat_map(|n| {
        [
            format!("add mcp.json added{n} --no-check -- added{n}"),
            format!("remove mcp.json old{n}"),
            format!("import imported{n}.json mcp.json"),
        ]
    }));
    assert_eq!(place.servers("mcp.json"), [numbered("added", 7), numbered("imported", 7)].concat());
}

#[test]
fn each_of_many_installs_at_once_is_saved_and_can_be_reversed() {
    let (place, original) =
        (Place::new(json!({}), json!({})), r#"{"mcpServers": {"mine": {"command": "x"}}}"#);
    place.write(CURSOR, original);
    place.all_at_once((0..8).map(|n| format!("install @cursor http://127.0.0.1:9/{n} --name gateway{n}")));
    assert_eq!(place.servers(CURSOR), [numbered("gateway", 8), vec!["mine".into()]].concat());
    place.all_at_once((0..8).map(|_| "install @cursor --undo".into()));
    assert_eq!(place.read(CURSOR), original);
}

#[test]
fn adds_at_once_to_different_configs_each_keep_their_own_secret() {
    let place = Place::new(json!({}), json!({}));
    place.all_at_once((0..12).map(|n| format!("add c{n}/mcp.json gh -e KEY=value-{n} --no-check -- x")));
    let secrets = place.json("home/secrets.json");
    for n in 0..12 {
        let reference = &place.json(&format!("c{n}/mcp.json"))["mcpServers"]["gh"]["env"]["KEY"];
        let name = reference.as_str().unwrap().trim_start_matches("${secret:").trim_end_matches('}');
        assert_eq!(secrets["secrets"][name]["value"], format!("value-{n}"));
    }
}

#[test]
fn nothing_is_lost_whichever_way_an_editor_saves() {
    let saved =
        json!({ "mcpServers": entries(numbered("theirs", 2)), "trunkline": { "search": true } }).to_string();
    for way in ["in place", "in two parts", "by opening it again", "by moving it away"] {
        let place = Place::new(entries(numbered("theirs", 1)), json!({}));
        let (path, (mut start, mut rest)) = (place.path("mcp.json"), ("", &*saved));
        match way {
            "in two parts" => (start, rest) = saved.split_at(20),
            "by moving it away" => fs::rename(&path, place.path("mcp.json~")).unwrap(),
            _ => {}
        }
        let mut file = (way != "by moving it away").then(|| File::create(&path).unwrap());
        file.iter_mut().for_each(|file| file.write_all(start.as_bytes()).unwrap());
        file.take_if(|_| way == "by opening it again");
        let adding = place.begin("add mcp.json ours --no-check -- x");
        // The editor is slow, so that the command comes in the middle of its save.
        std::thread::sleep(Duration::from_millis(400));
        file.unwrap_or_else(|| File::create(&path).unwrap()).write_all(rest.as_bytes()).unwrap();
        succeeds(adding);
        assert_eq!(place.servers("mcp.json"), ["ours", "theirs0", "theirs1"], "{way}");
        assert_eq!(place.json("mcp.json")["trunkline"]["search"], true, "{way}");
    }
}

#[test]
fn an_edit_keeps_the_owner_the_mode_and_the_links() {
    let place = Place::new(json!({}), json!({}));
    let path = place.path("mcp.json");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    // Only root can give a file away.
    let _ = chown(&path, Some(4242), Some(4243));
    let identity = || path.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let before = identity();
    symlink("mcp.json", place.path("soft.json")).unwrap();
    place.succeed("add soft.json a --no-check -- x");
    assert!(identity() == before && place.path("soft.json").is_symlink());
    fs::hard_link(&path, place.path("hard.json")).unwrap();
    place.succeed("add mcp.json b --no-check -- x");
    assert_eq!(place.servers("hard.json"), ["a", "b"]);
}

#[test]
fn removing_a_secret_names_the_backups_that_still_hold_it() {
    let place = Place::new(json!({}), json!({}));
    place.write(CURSOR, r#"{"mcpServers": {"gh": {"command": "true", "env": {"TOKEN": "pl4in/\"value"}}}}"#);
    for line in ["import @cursor mcp.json", "install @cursor mcp.json"] {
        succeeds(place.begin(line));
    }
    let said = place.succeed("secret remove gh.TOKEN");
    for file in fs::read_dir(place.path("home/installs/cursor/1")).unwrap().map(|entry| entry.unwrap().path())
    {
        let holds_it = fs::read_to_string(&file).unwrap().contains("pl4in");
        assert_eq!(said.contains(file.to_str().unwrap()), holds_it, "{}: {said}", file.display());
    }
    assert!(said.contains("0-before-mcp.json"));
}

#[test]
fn an_env_file_reaches_the_server_as_it_is_written() {
    let values = ["pa$sword9", r#"{"a":"b"}"#, "My App", r"C:\Users\me"];
    let mut entry = crate::gateway::mock(json!({}));
    entry["envFile"] = json!(".env");
    let place = Place::new(json!({ "a": entry }), json!({ "untrusted": { "maskSecrets": false } }));
    for value in values {
        place.write(".env", &format!("PW={value}\n"));
        assert_eq!(place.run(&["call", "mcp.json", "a__env", "name=PW"]).1, value);
    }
}
