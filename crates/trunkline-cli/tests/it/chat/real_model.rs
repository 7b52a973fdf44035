//! SmolLM2 under llama.cpp. It is tiny, and calls a tool only at temperature 0 after the two examples in
//! `smollm/examples.json`. So this tests the wires and the loop, not the choice of a tool.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use serde_json::json;
use trunkline_testkit::{Server, free_port, peers, required_program};

use super::{Rig, Run, assert_has};

const LLAMA_CPP: &str = "llama.cpp=9222=cpu*";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/chat/smollm").join(name)
}

/// Installs llama.cpp and converts the model, side by side, unless that has been done.
fn install() -> Option<PathBuf> {
    let folder = peers::folder().join("smollm");
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let recipe = ["requirements.txt", "to_gguf.py"].map(|name| fs::read_to_string(fixture(name)).unwrap());
    let (stamp, pins) = (folder.join("installed"), format!("{LLAMA_CPP}\n{}", recipe.concat()));
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        return Some(folder);
    }
    let micromamba = required_program("micromamba", "micromamba, which gets llama.cpp from conda-forge")?;
    let python = required_program("python3", "Python 3 with venv")?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let create = ["create", "--quiet", "--yes", "--channel", "conda-forge", LLAMA_CPP, "--prefix"];
            finish(Command::new(micromamba).args(create).arg(folder.join("llama")));
        });
        finish(Command::new(python).args(["-m", "venv"]).arg(folder.join("python")));
        let python = || Command::new(folder.join("python/bin/python"));
        finish(
            python()
                .args(["-m", "pip", "install", "--quiet", "--no-compile", "-r"])
                .arg(fixture("requirements.txt")),
        );
        finish(
            python()
                .arg(fixture("to_gguf.py"))
                .arg(folder.join("model.gguf"))
                .env("HF_HUB_CACHE", folder.join("hub")),
        );
    });
    fs::write(stamp, pins).unwrap();
    Some(folder)
}

/// With no time limit, since a download takes what it takes.
fn finish(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_real_model_calls_a_tool_and_reads_its_result_on_each_wire() {
    let Some(folder) = install() else { return };
    let mut llama = Command::new(folder.join("llama/bin/llama-server"));
    llama
        .arg("--model")
        .arg(folder.join("model.gguf"))
        .arg("--chat-template-file")
        .arg(fixture("tools.jinja"));
    llama.args(["--jinja", "--ctx-size", "2048", "--parallel", "1", "--threads", "1"]);
    let llama = Server::start(llama.args(["--host", "127.0.0.1", "--port", &free_port().to_string()]));

    for model in ["openai::smollm", "anthropic::smollm", "responses::smollm"] {
        let settings = json!({ "servers": { "shop": { "prefix": "", "include": ["price"] } } });
        let rig = Rig::new([]).with_settings(settings);
        fs::create_dir_all(rig.state().join("chats")).unwrap();
        fs::copy(fixture("examples.json"), rig.state().join("chats/examples.json")).unwrap();
        let mut chat = rig.trunkline();
        chat.args([
            "chat",
            &rig.target,
            "--base-url",
            llama.url(),
            "--model",
            model,
            "--session",
            "examples",
        ]);
        chat.args(["--temperature", "0", "--max-reply-tokens", "60", "--max-turns", "2", "--json"]);
        let run = Run::of(chat.args(["-p", "What is the price of tea?"]));

        assert_eq!(run.code, Some(0), "{model}: {run:?}");
        let [call] = &run.events("tool_call")[..] else { panic!("{model}: not one call in {run:?}") };
        assert_eq!((&call["name"], &call["arguments"]), (&json!("price"), &json!({ "item": "tea" })));
        // Only the server knows this number.
        assert_has(&run.events("done")[0]["text"], "7 coins");
        assert!(run.events("text").len() > 1, "{model}: the answer was not streamed");
    }
}
