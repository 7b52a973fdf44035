//! What a new user does first, with an installed program and an empty home folder.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use trunkline_testkit::{Server, output_of, repository, stdout_of};

use super::VERSION;

/// The workspace's tests all run with the SDK's default features. This is a server without them.
const STRICT_SERVER: &str = r#"
use trunkline::prelude::*;

#[tool]
fn rate(#[schemars(range(max = 5))] stars: u32) -> u32 { stars }

#[tool]
fn tag(#[schemars(regex(pattern = "^[a-z]+$"))] name: String) -> String { name }

#[tokio::main]
async fn main() -> Result<()> {
    let server = Server::new("strict").tool(rate);
    if std::env::args().len() > 1 { server.tool(tag) } else { server }.serve_stdio().await
}
"#;

fn command(program: &Path, folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args).current_dir(folder).env("TRUNKLINE_HOME", folder.join("home"));
    command.env_remove("TRUNKLINE_TOKEN");
    command
}

/// Serves the README's config, calls its tool over HTTP, and fetches the page.
pub fn main_job_and_page(program: &Path, folder: &Path) -> Result<()> {
    let trunkline = |args: &[&str]| command(program, folder, args);
    fs::create_dir_all(folder.join("notes"))?;
    for file in ["mcp.json", "notes/hello.md"] {
        fs::copy(repository().join("examples").join(file), folder.join(file))?;
    }
    ensure!(stdout_of(&mut trunkline(&["--version"])).trim() == format!("trunkline {VERSION}"));

    let gateway = Server::start(&mut trunkline(&["serve", "mcp.json", "--listen", "127.0.0.1:0", "--ui"]));
    let call = ["call", gateway.url(), "notes__read_file", "path=hello.md", "--token-file", "home/token"];
    let note = stdout_of(&mut trunkline(&call));
    ensure!(note == fs::read_to_string(folder.join("notes/hello.md"))?, "the call gave {note:?}");

    for (path, file) in [("/ui/", "index.html"), ("/ui/main.js", "main.js")] {
        let source = fs::read_to_string(repository().join("crates/trunkline-inspector/page").join(file))?;
        let served = get(gateway.address(), path)?;
        ensure!(
            served.lines().skip_while(|line| !line.is_empty()).skip(1).eq(source.lines()),
            "{path}: {served}"
        );
    }
    Ok(())
}

fn get(address: &str, path: &str) -> Result<String> {
    let (mut socket, mut response) = (TcpStream::connect(address)?, String::new());
    write!(socket, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")?;
    socket.read_to_string(&mut response)?;
    Ok(response)
}

/// A new project with the manual's dependencies, the README's server and [`STRICT_SERVER`].
pub fn write_servers(project: &Path) -> Result<()> {
    let package = "[package]\nname = \"readme-server\"\nedition = \"2024\"\n";
    fs::create_dir_all(project.join("src/bin"))?;
    fs::write(project.join("Cargo.toml"), package.to_owned() + &first_block("docs/sdk.md", "toml")?)?;
    fs::write(project.join("src/main.rs"), first_block("README.md", "rust")?)?;
    fs::write(project.join("src/bin/strict-server.rs"), STRICT_SERVER)?;
    // The versions that the workspace has built, and none that came out since.
    fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock"))?;
    Ok(())
}

fn first_block(page: &str, language: &str) -> Result<String> {
    let text = fs::read_to_string(repository().join(page))?;
    let block = text.split(&format!("```{language}")).nth(1).and_then(|rest| rest.split("```").next());
    Ok(block.and_then(|block| block.split_once('\n')).context(format!("{page} has no {language}"))?.1.into())
}

/// Calls the servers that [`write_servers`] wrote, and Cargo has built in `built`.
pub fn servers(program: &Path, built: &Path, folder: &Path) -> Result<()> {
    let server = |name| built.join(format!("{name}{EXE_SUFFIX}"));
    let call = |name, tool, argument| {
        let target = format!("'{}'", server(name).display());
        let output = output_of(&mut command(program, folder, &["call", &target, tool, argument]));
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    let echoed = call("readme-server", "echo", "message=hello");
    ensure!(echoed == "hello", "the README's server said {echoed:?}");
    let refused = call("strict-server", "rate", "stars=6");
    ensure!(refused.contains("`stars`: value is greater than the maximum of 5"), "6 stars gave {refused:?}");

    let unchecked = output_of(Command::new(server("strict-server")).arg("with-pattern"));
    let said = String::from_utf8_lossy(&unchecked.stderr);
    ensure!(!unchecked.status.success() && said.contains("`json-schema`"), "a pattern gave {said:?}");
    Ok(())
}
