//! Servers as child processes.

use trunkline::Revision;
use trunkline::prelude::*;
use trunkline_testkit::example;

use crate::way::{answering, said, soon};

pub fn quoted_example(name: &str) -> String {
    format!("'{}'", example(name).display())
}

#[tokio::test]
async fn the_probe_finds_each_revision() {
    for revision in Revision::ALL {
        let client =
            Client::builder().env("REVISION", revision.as_str()).connect(&quoted_example("fixture")).await;
        assert_eq!(client.unwrap().revision(), revision);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_starts_in_its_folder_with_its_variables_and_its_stderr_is_heard() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", r#"echo "$(pwd -P) $OWN ${HOME:-none} ${CARGO:-none}" >&2; exec "$0""#])
        .arg(example("fixture"));
    command.current_dir(&folder).env("OWN", "given").env_remove("HOME");
    let (sender, mut lines) = tokio::sync::mpsc::unbounded_channel();
    let client = Client::builder().on_stderr(move |line| _ = sender.send(line.to_owned()));
    assert!(!client.start(command).await.unwrap().tools().await.unwrap().is_empty());
    let folder = folder.path().canonicalize().unwrap();
    assert_eq!(lines.recv().await.unwrap(), format!("{} given none none", folder.display()));
}

#[tokio::test]
async fn the_examples_run() {
    let start = async |name| answering().connect(&quoted_example(name)).await.unwrap();
    let weather = start("weather").await;
    assert_eq!(
        said(&weather, "get_weather", json!({ "city": "Lima" })).await,
        r#"{"temperature":24.5,"units":"celsius"}"#
    );
    assert_eq!(
        weather.read("weather://lagos/current").await.unwrap().contents[0].text.as_deref(),
        Some("31 °C")
    );
    assert_eq!(
        start("code_review")
            .await
            .prompt("code_review", json!({ "code": "x" }))
            .await
            .unwrap()
            .messages
            .len(),
        2
    );
    assert_eq!(said(&start("confirm").await, "delete_notes", json!({})).await, "Deleted 2 notes.");
    assert_eq!(said(&start("long_task").await, "count", json!({ "to": 2 })).await, "1\n2\n");
    let mut client = std::process::Command::new(example("client"));
    assert_eq!(trunkline_testkit::stdout_of(client.arg(quoted_example("echo_server"))).trim(), "hello");
}

#[tokio::test]
async fn a_missing_program_is_named_with_the_path() {
    let error = Client::builder().env("PATH", "/nowhere").connect("no-such-program").await.err().unwrap();
    assert!(error.message.contains("`no-such-program`: not found in PATH (/nowhere)"), "{error}");
}

#[cfg(unix)]
mod on_unix {
    use trunkline::Limits;

    use super::*;
    use crate::way::{eventually, refused};

    /// Runs a shell script in which `$0` is the fixture.
    async fn script(builder: trunkline::ClientBuilder, script: &str) -> Result<Client, trunkline::RpcError> {
        soon(builder.connect(&format!(
            "sh -c {} {}",
            shlex::try_quote(script).unwrap(),
            quoted_example("fixture")
        )))
        .await
    }

    #[tokio::test]
    async fn what_a_tool_prints_or_reads_does_not_touch_the_protocol() {
        let client = Client::connect(&quoted_example("fixture")).await.unwrap();
        let (noisy, echoed) = soon(async {
            tokio::join!(
                said(&client, "noisy", json!({})),
                said(&client, "echo", json!({ "message": "whole" }))
            )
        })
        .await;
        assert_eq!((&*noisy, &*echoed), ("true", "whole"));
    }

    #[tokio::test]
    async fn a_child_gets_only_the_basics_and_what_it_was_given() {
        let builder = Client::builder().env("GIVEN", "yes");
        let error = script(builder, r#"echo "[$GIVEN] [$CARGO_MANIFEST_DIR] [${PATH:+path}]" >&2"#)
            .await
            .err()
            .unwrap();
        assert!(error.message.ends_with("[yes] [] [path]"), "{error}");
    }

    #[tokio::test]
    async fn an_exit_at_start_up_is_told_with_its_status_and_last_words() {
        let error = script(Client::builder(), "echo 'no API key' >&2; exit 3").await.err().unwrap();
        assert!(error.message.contains("exit status: 3") && error.message.ends_with("no API key"), "{error}");
    }

    #[tokio::test]
    async fn a_server_that_dies_of_the_probe_is_started_again_without_it() {
        let fragile =
            r#"read -r line; case $line in *server/discover*) exit 1;; esac; { echo "$line"; cat; } | "$0""#;
        assert_eq!(script(Client::builder(), fragile).await.unwrap().revision(), Revision::LATEST_LEGACY);
    }

    #[tokio::test]
    async fn a_server_that_never_answers_is_given_up() {
        let limits = Limits { start_timeout: std::time::Duration::from_millis(100), ..Limits::default() };
        let error = script(Client::builder().limits(limits), "cat >/dev/null").await.err().unwrap();
        assert!(error.message.contains("startTimeoutSeconds"), "{error}");
    }

    #[tokio::test]
    async fn nothing_remains_of_a_launcher_whether_it_is_closed_or_crashes() {
        let stubborn = r#"(trap '' TERM; exec sleep 600) & echo "$$ $!" >"$IDS"; exec "$0""#;
        for crashes in [false, true] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let client =
                script(Client::builder().env("IDS", file.path().to_str().unwrap()), stubborn).await.unwrap();
            let ids = std::fs::read_to_string(&file).unwrap();
            let (server, helper) = ids.trim().split_once(' ').unwrap();
            assert!(is_running(server) && is_running(helper));
            if crashes {
                let kill = format!("kill -s KILL {server}");
                let killer = client
                    .on_progress(move |_| _ = std::process::Command::new("sh").args(["-c", &kill]).status());
                assert!(
                    soon(refused(&killer, "hang", json!({}))).await.contains("the server exited (signal: 9")
                );
            } else {
                soon(client.close()).await;
            }
            eventually(async || !is_running(server) && !is_running(helper)).await;
        }
    }

    /// One that has ended and is not yet reaped does not count.
    fn is_running(id: &str) -> bool {
        let state = match std::fs::read_to_string(format!("/proc/{id}/stat")) {
            Ok(stat) => stat.rsplit(") ").next().unwrap().into(),
            Err(_) => std::process::Command::new("ps")
                .args(["-o", "stat=", "-p", id])
                .output()
                .map_or(Vec::new(), |listed| listed.stdout),
        };
        state.first().is_some_and(|letter| *letter != b'Z')
    }
}
