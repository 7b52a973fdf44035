use trunkline_core::Authenticator;
use trunkline_identity::{Gate, Key, OwnToken};
use trunkline_store::{Store, now_ms, params};
use trunkline_testkit::{Place, on_both_stores};

use crate::{Node, ORIGIN};

on_both_stores!(
    the_own_token_is_kept_and_is_the_local_user,
    a_key_works_at_once_and_revoking_ends_only_its_own_streams,
    a_key_expires,
    no_name_can_pose_as_another_user,
);

async fn status(node: &Node, token: &str) -> Option<u16> {
    node.gate.authenticate(Some(token)).await.err().and_then(|error| error.status)
}

async fn the_own_token_is_kept_and_is_the_local_user(place: Place) {
    let node = Node::start(&place).await;
    let token = OwnToken::Caller.read(place.folder()).unwrap();
    let user = node.gate.authenticate(Some(&token)).await.unwrap();
    assert!(user.name == "local" && !user.is_admin);
    let admin = node.gate.authenticate(Some(&OwnToken::Admin.read(place.folder()).unwrap())).await.unwrap();
    assert!(admin.name == "local" && admin.is_admin);
    for wrong in ["", &token[1..], &format!("{token}0"), "tlk_0"] {
        assert_eq!(status(&node, wrong).await, Some(401));
    }
    assert!(node.gate.authenticate(None).await.unwrap_err().challenge.unwrap().starts_with("Bearer"));
}

async fn a_key_works_at_once_and_revoking_ends_only_its_own_streams(place: Place) {
    let node = Node::start(&place).await;
    let ada = node
        .keys
        .add(Key { groups: vec!["dev".into(), "a b".into()], ..Key::new("ada") }, false)
        .await
        .unwrap();
    let user = node.gate.authenticate(Some(&ada)).await.unwrap();
    assert!(user.name == "ada" && user.groups == ["dev", "a b"] && !user.is_admin);
    let bob = node.gate.authenticate(Some(&node.key("bob").await)).await.unwrap();
    assert!(!node.has_stored(&ada[4..]).await);

    node.keys.revoke("ada").await.unwrap();
    user.revoked.as_ref().unwrap().cancelled().await;
    assert_eq!(status(&node, &ada).await, Some(401));
    assert!(!bob.revoked.as_ref().unwrap().is_cancelled());
    assert!(node.keys.revoke("ada").await.is_err());
}

async fn a_key_expires(place: Place) {
    let node = Node::start(&place).await;
    let key =
        node.keys.add(Key { expires_ms: Some(now_ms() + 1500), ..Key::new("ada") }, false).await.unwrap();
    // On a machine so slow that it has expired already, there is no stream to end.
    if let Ok(user) = node.gate.authenticate(Some(&key)).await {
        user.revoked.as_ref().unwrap().cancelled().await;
    }
    assert_eq!(status(&node, &key).await, Some(401));
}

async fn no_name_can_pose_as_another_user(place: Place) {
    let node = Node::start(&place).await;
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
