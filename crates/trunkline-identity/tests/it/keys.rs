use trunkline_core::Authenticator;
use trunkline_identity::{Gate, Key, own_token};
use trunkline_store::{Store, now_ms, params};

use crate::{Node, ORIGIN};

async fn status(node: &Node, token: &str) -> Option<u16> {
    node.gate.authenticate(Some(token)).await.err().and_then(|error| error.status)
}

#[tokio::test]
async fn the_own_token_is_kept_and_is_the_local_user() {
    let node = Node::start().await;
    let token = own_token(node.folder.path()).unwrap();
    let user = node.gate.authenticate(Some(&token)).await.unwrap();
    assert!(user.name == "local" && user.is_admin);
    for wrong in ["", &token[1..], &format!("{token}0"), "tlk_0"] {
        assert_eq!(status(&node, wrong).await, Some(401));
    }
    assert!(node.gate.authenticate(None).await.unwrap_err().challenge.unwrap().starts_with("Bearer"));
}

#[tokio::test]
async fn a_key_works_at_once_and_revoking_ends_only_its_own_streams() {
    let node = Node::start().await;
    let ada = node
        .keys
        .add(Key { groups: vec!["dev".into(), "a b".into()], ..Key::new("ada") }, false)
        .await
        .unwrap();
    let user = node.gate.authenticate(Some(&ada)).await.unwrap();
    assert!(user.name == "ada" && user.groups == ["dev", "a b"] && !user.is_admin);
    let bob = node.gate.authenticate(Some(&node.key("bob").await)).await.unwrap();
    assert!(!node.has_on_disk(&ada[4..]));

    node.keys.revoke("ada").await.unwrap();
    user.revoked.as_ref().unwrap().cancelled().await;
    assert_eq!(status(&node, &ada).await, Some(401));
    assert!(!bob.revoked.as_ref().unwrap().is_cancelled());
    assert!(node.keys.revoke("ada").await.is_err());
}

#[tokio::test]
async fn a_key_expires() {
    let node = Node::start().await;
    let key =
        node.keys.add(Key { expires_ms: Some(now_ms() + 1500), ..Key::new("ada") }, false).await.unwrap();
    // On a machine so slow that it has expired already, there is no stream to end.
    if let Ok(user) = node.gate.authenticate(Some(&key)).await {
        user.revoked.as_ref().unwrap().cancelled().await;
    }
    assert_eq!(status(&node, &key).await, Some(401));
}

#[tokio::test]
async fn no_name_can_pose_as_another_user() {
    let node = Node::start().await;
    let first = node.key("ada").await;
    for name in ["ada", "local", "Local", "oauth:ada", "", "ada ", "аda", &"a".repeat(65)] {
        assert!(node.keys.add(Key::new(name), false).await.is_err(), "{name}");
    }
    assert_eq!(status(&node, &first).await, None);
    let second = node.keys.add(Key::new("ada"), true).await.unwrap();
    assert_eq!([status(&node, &second).await, status(&node, &first).await], [None, Some(401)]);
}

/// The tables as their first version made them, and the key `tlk_first`.
#[tokio::test]
async fn a_store_of_the_first_version_opens() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), None).await.unwrap();
    for statement in include_str!("first_version.sql").split_terminator(";\n") {
        store.execute(statement, params![]).await.unwrap();
    }
    let user = Gate::open(&store, None, ORIGIN).await.unwrap().authenticate(Some("tlk_first")).await.unwrap();
    assert!(user.name == "ada" && user.groups == ["dev"] && user.is_admin);
}
