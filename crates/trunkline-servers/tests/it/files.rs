use std::fs;
use std::path::Path;

use tempfile::TempDir;
use trunkline::prelude::*;
use trunkline::types::{Filter, Root};
use trunkline_servers::{MAX_RESULT_BYTES, files};

use crate::{changing_tools, refused, text, updated};

/// A folder with these files. `served` in it is served with `--write`.
fn fixture(contents: &[(&str, &str)]) -> (TempDir, Server) {
    let top = tempfile::tempdir().unwrap();
    let served = top.path().join("served");
    fs::create_dir(&served).unwrap();
    fs::write(top.path().join("secret.txt"), "classified").unwrap();
    for (path, content) in contents {
        fs::create_dir_all(served.join(path).parent().unwrap()).unwrap();
        fs::write(served.join(path), content).unwrap();
    }
    (top, files::server(&served, true).unwrap())
}

fn uri(path: &Path) -> String {
    url::Url::from_file_path(path).unwrap().into()
}

#[tokio::test]
async fn only_write_offers_the_tools_that_change() {
    let (top, server) = fixture(&[]);
    assert_eq!(
        changing_tools(&Client::new(server)).await,
        ["write_file", "edit_file", "move_path", "delete_path"]
    );
    assert!(changing_tools(&Client::new(files::server(top.path(), false).unwrap())).await.is_empty());
}

#[tokio::test]
async fn a_file_is_read_whole_by_range_or_in_pieces_that_add_up() {
    let long = format!("{}{}\nend", "a line\n".repeat(50_000), "€".repeat(200_000));
    let (_top, server) = fixture(&[("a.txt", "1\r\n2\n3"), ("empty", ""), ("long", &long), ("bin", "\0")]);
    let client = Client::new(server);
    assert_eq!(text(&client, "read_file", json!({ "path": "a.txt" })).await, "1\r\n2\n3");
    assert_eq!(text(&client, "read_file", json!({ "path": "empty" })).await, "");
    assert_eq!(
        text(&client, "read_file", json!({ "path": "a.txt", "start_line": 2, "line_count": 1 })).await,
        "2\n"
    );
    refused(&client, "read_file", json!({ "path": "a.txt", "start_line": 4 }), "ends before").await;
    refused(&client, "read_file", json!({ "path": "bin" }), "binary").await;
    refused(&client, "read_file", json!({ "path": "." }), "list_directory").await;

    let (mut whole, mut arguments) = (String::new(), json!({ "path": "long" }));
    loop {
        let blocks = client.call("read_file", &arguments).await.unwrap().content;
        assert!(blocks[0].as_text().unwrap().len() <= MAX_RESULT_BYTES);
        whole += blocks[0].as_text().unwrap();
        let Some(note) = blocks.get(1).and_then(Content::as_text) else { break };
        let (name, value) = note.split([' ', '.']).find_map(|word| word.split_once('=')).unwrap();
        arguments = json!({ "path": "long", name: value.parse::<u64>().unwrap() });
    }
    assert!(whole == long);
}

#[tokio::test]
async fn listing_finding_and_searching_are_in_order_and_obey_ignore_files() {
    let (_top, server) = fixture(&[
        (".git/config", "needle"),
        (".gitignore", "*.log\n/out/\n"),
        ("b.md", "one\r\nNeedle\r\nthree\r\n"),
        ("blob", "\0needle"),
        ("out/x.md", "needle"),
        ("src/.gitignore", "!keep.log\n/local.md"),
        ("src/a.log", "needle"),
        ("src/keep.log", "needle (kept)"),
        ("src/local.md", "needle"),
        ("src/out/y.md", "needle"),
    ]);
    let client = Client::new(server);
    assert_eq!(text(&client, "list_directory", json!({ "path": "out" })).await, "x.md (6 bytes)");
    for (arguments, expected) in [
        (json!({ "pattern": "*.md" }), "b.md\nsrc/out/y.md"),
        (json!({ "pattern": "*.log", "path": "src" }), "src/keep.log"),
        (json!({ "pattern": "out/*", "include_ignored": true }), "out/x.md"),
        (json!({ "pattern": "out/*", "path": "src" }), "src/out/y.md"),
        (json!({ "pattern": "*.rs" }), "[Nothing matches.]"),
    ] {
        assert_eq!(text(&client, "find_files", arguments).await, expected);
    }
    for (arguments, expected) in [
        (json!({ "pattern": "needle" }), "src/keep.log:1:needle (kept)\nsrc/out/y.md:1:needle"),
        (
            json!({ "pattern": "^needle$", "ignore_case": true, "path": "b.md", "context": 1 }),
            "b.md-1-one\nb.md:2:Needle\nb.md-3-three",
        ),
        (json!({ "pattern": "(", "literal": true, "glob": "*.log" }), "src/keep.log:1:needle (kept)"),
    ] {
        assert_eq!(text(&client, "search_text", arguments).await, expected);
    }
    let first = text(&client, "search_text", json!({ "pattern": "e", "max_results": 1 })).await;
    assert!(first.starts_with("b.md:1:one\n[The first 1 results."), "{first}");
    refused(&client, "search_text", json!({ "pattern": "(" }), "`literal`").await;
    refused(&client, "search_text", json!({ "pattern": "e", "path": "nowhere" }), "does not exist").await;
}

#[tokio::test]
async fn files_are_written_edited_moved_and_deleted() {
    let (top, server) = fixture(&[("other", "kept")]);
    let (client, served) = (Client::new(server), top.path().join("served"));
    text(&client, "write_file", json!({ "path": "a/b.txt", "content": "x\r\ny\r\nx\r\n" })).await;
    refused(&client, "edit_file", json!({ "path": "a/b.txt", "old_text": "x", "new_text": "z" }), "2 times")
        .await;
    let mut edit = json!({ "path": "a/b.txt", "old_text": "x\ny", "new_text": "x\nnew\ny", "preview": true });
    assert!(text(&client, "edit_file", edit.clone()).await.contains("\n+new\r\n"));
    edit["preview"] = false.into();
    text(&client, "edit_file", edit).await;
    refused(&client, "move_path", json!({ "path": "a/b.txt", "destination": "other" }), "exists").await;
    text(&client, "move_path", json!({ "path": "a", "destination": "c/d" })).await;
    assert_eq!(fs::read_to_string(served.join("c/d/b.txt")).unwrap(), "x\r\nnew\r\ny\r\nx\r\n");
    refused(&client, "delete_path", json!({ "path": "c" }), "recursive").await;
    refused(&client, "delete_path", json!({ "path": "c/..", "recursive": true }), "itself").await;
    text(&client, "delete_path", json!({ "path": "c", "recursive": true })).await;
    assert_eq!(text(&client, "list_directory", json!({})).await, "other (4 bytes)");
}

#[tokio::test(flavor = "multi_thread")]
async fn edits_at_the_same_time_all_count() {
    let (top, server) = fixture(&[("list", "end")]);
    let edit = |_| {
        let client = Client::new(server.clone());
        async move {
            text(&client, "edit_file", json!({ "path": "list", "old_text": "end", "new_text": "+end" })).await
        }
    };
    (0..10).map(edit).collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert_eq!(fs::read_to_string(top.path().join("served/list")).unwrap(), "++++++++++end");
}

#[tokio::test]
async fn files_are_resources_that_announce_each_change() {
    let (top, server) = fixture(&[("a b#%.md", "one"), ("blob", "\0"), ("quiet", "")]);
    let client = Client::new(server);
    let listed = client.resources().await.unwrap();
    let read = client.read(&listed[0].uri).await.unwrap().contents.remove(0);
    assert_eq!((read.text.as_deref(), read.mime_type.as_deref()), (Some("one"), Some("text/markdown")));
    assert_eq!(client.read(&listed[1].uri).await.unwrap().contents[0].blob.as_deref(), Some("AA=="));
    let outside = uri(&top.path().join("secret.txt"));
    assert!(client.read(&outside).await.is_err());

    let mut notices =
        client.listen(Filter::resources([&listed[2].uri, &listed[0].uri, &outside])).await.unwrap();
    assert_eq!(notices.agreed.resource_subscriptions.len(), 2);
    client.read(&listed[2].uri).await.unwrap();
    text(&client, "write_file", json!({ "path": "a b#%.md", "content": "two" })).await;
    assert_eq!(updated(&mut notices).await, listed[0].uri);
    fs::remove_file(top.path().join("served/a b#%.md")).unwrap();
    assert_eq!(updated(&mut notices).await, listed[0].uri);
}

#[tokio::test]
async fn roots_narrow_the_folder_and_never_widen_it() {
    let (top, server) = fixture(&[("in/a", "a"), ("inner/b", "b")]);
    let with_root = |path: &str| {
        let root = Root { uri: uri(&top.path().join(path)), name: None };
        Client::builder().roots(vec![root]).attach(server.clone())
    };
    let narrowed = with_root("served/in");
    assert_eq!(text(&narrowed, "read_file", json!({ "path": "in/a" })).await, "a");
    assert_eq!(text(&narrowed, "find_files", json!({ "pattern": "*" })).await, "in/a");
    assert!(text(&narrowed, "list_directory", json!({})).await.starts_with("in/\n["));
    assert_eq!(narrowed.resources().await.unwrap().len(), 1);
    refused(&narrowed, "read_file", json!({ "path": "inner/b" }), "roots").await;
    refused(&narrowed, "move_path", json!({ "path": "in/a", "destination": "a" }), "roots").await;

    let failing = Client::builder().capability("roots", json!({})).attach(server.clone());
    for client in [with_root(""), with_root("elsewhere"), failing] {
        assert_eq!(text(&client, "find_files", json!({ "pattern": "*" })).await, "in/a\ninner/b");
        refused(&client, "read_file", json!({ "path": top.path().join("secret.txt") }), "outside").await;
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;

    #[tokio::test]
    async fn no_path_or_link_leads_outside() {
        let (top, server) = fixture(&[("a", "a")]);
        let (client, secret) = (Client::new(server), top.path().join("secret.txt"));
        symlink("..", top.path().join("served/up")).unwrap();
        symlink(&secret, top.path().join("served/link")).unwrap();
        for path in ["../secret.txt", "x/../../secret.txt", secret.to_str().unwrap(), "up/secret.txt", "link"]
        {
            let all = json!({ "path": path, "content": "", "old_text": "c", "new_text": "", "pattern": "c" });
            for tool in ["read_file", "write_file", "edit_file", "search_text", "list_directory"] {
                refused(&client, tool, all.clone(), "outside").await;
            }
        }
        refused(&client, "delete_path", json!({ "path": "up/secret.txt" }), "outside").await;
        refused(&client, "move_path", json!({ "path": "a", "destination": "up/a" }), "outside").await;
        assert_eq!(
            text(&client, "search_text", json!({ "pattern": "classified" })).await,
            "[Nothing matches.]"
        );
        text(&client, "delete_path", json!({ "path": "up", "recursive": true })).await;
        assert_eq!(fs::read_to_string(secret).unwrap(), "classified");
    }

    #[tokio::test]
    async fn a_folder_that_keeps_turning_into_a_link_leaks_nothing() {
        let (top, server) = fixture(&[("folder/secret.txt", "harmless")]);
        let (client, served, done) =
            (Client::new(server), top.path().join("served"), Arc::new(AtomicBool::new(false)));
        symlink("..", served.join("link")).unwrap();
        let stop = done.clone();
        let swapper = std::thread::spawn(move || {
            for name in ["folder", "link"].iter().cycle().take_while(|_| !stop.load(Relaxed)) {
                fs::rename(served.join(name), served.join("x")).unwrap();
                std::thread::yield_now();
                fs::rename(served.join("x"), served.join(name)).unwrap();
            }
        });
        for _ in 0..200 {
            let read = client.call("read_file", json!({ "path": "x/secret.txt" })).await.unwrap();
            let found = client.call("search_text", json!({ "pattern": "s" })).await.unwrap();
            assert!(!(read.text() + &found.text()).contains("classified"));
        }
        done.store(true, Relaxed);
        swapper.join().unwrap();
    }

    #[tokio::test]
    async fn a_write_swaps_the_file_and_keeps_its_mode_and_links() {
        let (top, server) = fixture(&[("run.sh", "old"), ("locked", "")]);
        let (client, served) = (Client::new(server), top.path().join("served"));
        fs::set_permissions(served.join("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
        fs::set_permissions(served.join("locked"), fs::Permissions::from_mode(0o444)).unwrap();
        symlink("run.sh", served.join("link")).unwrap();
        let reader = fs::File::open(served.join("run.sh")).unwrap();
        text(&client, "write_file", json!({ "path": "link", "content": "newer" })).await;
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::metadata(served.join("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
        refused(&client, "write_file", json!({ "path": "locked", "content": "x" }), "read-only").await;
        assert_eq!(
            text(&client, "list_directory", json!({})).await,
            "link (link)\nlocked (0 bytes)\nrun.sh (5 bytes)"
        );
    }

    #[tokio::test]
    async fn a_named_pipe_holds_up_nothing() {
        let (top, server) = fixture(&[]);
        trunkline_testkit::stdout_of(
            std::process::Command::new("mkfifo").arg(top.path().join("served/pipe")),
        );
        refused(&Client::new(server), "read_file", json!({ "path": "pipe" }), "pipe or socket").await;
    }
}
