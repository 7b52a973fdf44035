//! What operators get wrong.

use std::process::Command;

use trunkline_testkit::{SECRET, output_of, stdout_of};

use super::*;

fn refusal(command: &mut Command) -> String {
    let output = output_of(command);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn beside_a_node_no_key_or_block_goes_to_a_store_that_nobody_reads() {
    let Some(site) = site(json!({}), json!({})) else { return };
    let [node] = nodes(&site);
    for line in ["keys add ada", "keys revoke ada", "block user ada", "approve"] {
        let refusal = refusal(site.command("node0").args(line.split(' ')));
        assert!(refusal.contains("add `--config ") && refusal.contains("mcp.json"), "{refusal}");
    }
    node.stop();
    assert!(stdout_of(site.command("node0").args(["keys", "add", "ada"])).starts_with("tlk_"));
}

#[test]
fn the_secret_changes_only_when_every_node_has_the_new_one() {
    let Some(site) = site(json!({}), json!({})) else { return };
    let ([behind], both) = (nodes(&site), format!("{},{SECRET}", "7".repeat(64)));
    let _ahead = Server::start(site.node("node1", 0, 0).env("TRUNKLINE_SECRET", &both));
    let mut reseal = site.command("node1");
    reseal.args(["store", "reseal", "--config", "mcp.json"]).env("TRUNKLINE_SECRET", &both);
    let refusal = refusal(&mut reseal);
    assert!(
        refusal.matches("127.0.0.1:").count() == 1 && refusal.contains("lack the new secret"),
        "{refusal}"
    );
    behind.stop();
    stdout_of(&mut reseal);
}

#[test]
fn a_peer_address_is_a_host_and_a_port() {
    let Some(site) = site(json!({}), json!({})) else { return };
    for wrong in ["127.0.0.1", "http://127.0.0.1:8081", ":8081", "127.0.0.1:0", "::1"] {
        assert!(refusal(site.node("node0", 0, 0).args(["--peer-address", wrong])).contains("must be like"));
    }
    for right in ["[::1]:8081", "::1:8081", "localhost:8081"] {
        let node = Server::start(site.node("node0", 0, 0).args(["--peer-address", right]));
        node.stop();
    }
}
