use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Command;

use crate::{World, assert_fails};

const DENIED: &str = "Permission denied";

#[test]
fn reaches_the_named_folders_and_nothing_else() {
    let world = World::new();
    assert_eq!(
        world.shell("cat shelf/b > notes/c && mkdir notes/d && mv notes/c notes/d && cat notes/d/c").unwrap(),
        "original"
    );
    for script in [
        "cat $ROOT/home/secret",
        "ls $ROOT/home",
        "cat $ROOT/home/state/key",
        "cat mcp.json",
        "ls $ROOT",
        "echo x > shelf/b",
        "rm shelf/b",
        "echo x > $ROOT/new",
        "ln -s $ROOT/home/secret notes/link && cat notes/link",
        "cat /proc/$PPID/cmdline",
    ] {
        assert_fails(world.shell(script), DENIED);
    }
    assert!(world.shell("ln $ROOT/home/secret notes/hard").is_err());
    assert_eq!(fs::read_to_string(world.path("project/shelf/b")).unwrap(), "original");
}

#[test]
fn has_a_private_home_and_temporary_folder_until_it_ends() {
    let folder = World::new().shell("echo x > $TMPDIR/a && echo y > ~/b && echo $TMPDIR").unwrap();
    assert!(folder.ends_with("/tmp") && !fs::exists(folder).unwrap());
}

#[test]
fn finds_what_is_granted_of_the_home_in_its_usual_place() {
    let mut world = World::new();
    world.write("home/.config/tool/settings", "mine");
    world.settings.read = vec!["~/.config/tool".into(), "~/.config/tool/settings".into()];
    assert_eq!(world.shell("cat ~/.config/tool/settings").unwrap(), "mine");
}

#[test]
fn state_stays_unreadable_inside_a_readable_folder() {
    let mut world = World::new();
    world.settings.read = vec!["~".into()];
    assert_eq!(world.shell("cat $ROOT/home/secret").unwrap(), "original");
    assert_fails(world.shell("cat $ROOT/home/state/key"), DENIED);
}

#[test]
fn refuses_settings_that_cannot_be_enforced() {
    for (write, why) in [
        ("~", "could turn its own guards off"),
        (".", "mcp.json"),
        ("~/state/key", "Trunkline's own state"),
        ("missing", "Create it"),
    ] {
        let mut world = World::new();
        world.settings.write = vec![write.into()];
        assert_fails(world.shell("true"), why);
    }
    assert_fails(World::new().run("no-such-program", &[]), "not found in PATH");
}

#[test]
fn connects_only_with_the_network_and_never_to_a_unix_socket() {
    let mut world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(world.path("project/notes/socket")).unwrap();
    let address = format!("('127.0.0.1', {})", listener.local_addr().unwrap().port());
    let python =
        |world: &World, code: &str| world.run("python3", &["-c", &format!("from socket import *; {code}")]);
    let tcp = format!("create_connection({address})");
    assert_fails(python(&world, &tcp), DENIED);
    assert_fails(python(&world, &format!("socket(AF_INET, SOCK_DGRAM).sendto(b'x', {address})")), DENIED);
    assert_fails(python(&world, "socketpair(AF_UNIX, SOCK_DGRAM)"), DENIED);
    python(&world, "import asyncio; asyncio.run(asyncio.sleep(0))").unwrap();
    world.settings.network = true;
    python(&world, &tcp).unwrap();
    assert_fails(python(&world, "socket(AF_UNIX).connect('notes/socket')"), DENIED);
}

#[test]
fn a_runtime_in_the_home_opens_nothing_else_there() {
    let world = World::new();
    world.write("home/.tools/v1/lib/greeting", "hello");
    for script in ["home/.tools/v1/bin/tool", "home/bin/tool"] {
        world.write(script, "#!/bin/sh\ncat \"$ROOT/$1\"");
        fs::set_permissions(world.path(script), fs::Permissions::from_mode(0o755)).unwrap();
        assert_fails(world.run(world.path(script), &["home/secret"]), DENIED);
    }
    let tool = world.path("home/.tools/v1/bin/tool");
    assert_eq!(world.run(tool, &["home/.tools/v1/lib/greeting"]).unwrap(), "hello");
}

#[test]
fn a_script_in_a_virtual_environment_reads_its_code_but_not_its_neighbours() {
    let world = World::new();
    let made =
        Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(world.path("home/venv")).status();
    assert!(made.unwrap().success());
    world.write("project/server.py", "import sys, json, ssl, parts.one\nprint(open(sys.argv[1]).read())");
    world.write("project/parts/one.py", "");
    let python = world.path("home/venv/bin/python");
    assert_eq!(world.run(&python, &["server.py", "notes/a"]).unwrap(), "original");
    assert_fails(world.run(&python, &["server.py", "mcp.json"]), DENIED);
}
