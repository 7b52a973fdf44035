//! What holds when several nodes share PostgreSQL, and when they lose it.

use std::time::Duration;

use trunkline_core::{Authenticator, Binding, User};
use trunkline_identity::{Accounts, Gate, OwnToken, Resealed, reseal};
use trunkline_store::Store;
use trunkline_testkit::{Flow, Place, Relay, SECRET};

use crate::accounts::entry;
use crate::{Node, ORIGIN};

#[tokio::test]
async fn all_nodes_have_the_first_nodes_token() {
    let Some(place) = Place::postgres() else { return };
    let (first, other) = (Node::start(&place).await, Node::start(&place.for_another_node()).await);
    for own in OwnToken::ALL {
        let token = own.read(first.place.folder()).unwrap();
        assert_eq!(own.read(other.place.folder()).unwrap(), token);
        assert_eq!(other.gate.authenticate(Some(&token)).await.unwrap().name, "local");
        assert!(!first.has_stored(&token[4..]).await);
    }
}

#[tokio::test]
async fn a_node_that_may_have_missed_a_revocation_takes_no_key() {
    let Some(place) = Place::postgres() else { return };
    let (relay, relayed) = Relay::to(&place);
    let (cut_off, other) = (Node::start(&relayed).await, Node::start(&place).await);
    let (ada, bob) = (other.key("ada").await, other.key("bob").await);
    let status =
        async |key: &str| cut_off.gate.authenticate(Some(key)).await.err().and_then(|error| error.status);
    let user = cut_off.gate.authenticate(Some(&ada)).await.unwrap();
    let spared = cut_off.gate.authenticate(Some(&bob)).await.unwrap();

    relay.set(Flow::Cut);
    other.keys.revoke("ada").await.unwrap();
    user.doubted.as_ref().unwrap().cancelled().await;
    assert_eq!([status(&ada).await, status(&bob).await], [Some(503); 2]);
    relay.set(Flow::Open);
    assert_eq!([status(&ada).await, status(&bob).await], [Some(401), None]);
    assert_eq!([&user, &spared].map(|user| user.revoked.as_ref().unwrap().is_cancelled()), [true, false]);
    let anew = cut_off.gate.authenticate(Some(&bob)).await.unwrap();
    assert!(!anew.doubted.as_ref().unwrap().is_cancelled());
    other.keys.revoke("bob").await.unwrap();
    spared.revoked.as_ref().unwrap().cancelled().await;
}

#[tokio::test]
async fn a_node_that_was_paused_reads_the_keys_before_it_takes_one() {
    let Some(place) = Place::postgres() else { return };
    let node = Node::start(&place).await;
    let ada = node.key("ada").await;
    node.gate.authenticate(Some(&ada)).await.unwrap();
    let revoke =
        async move { Node::start(&place.for_another_node()).await.keys.revoke("ada").await.unwrap() };
    // Blocking the runtime's only thread pauses the node.
    std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(revoke)).join().unwrap();
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(node.gate.authenticate(Some(&ada)).await.unwrap_err().status, Some(401));
}

#[tokio::test]
async fn the_secret_changes_while_nodes_run() {
    let Some(place) = Place::postgres() else { return };
    let open = async |secrets: &str| Store::open_with(place.folder(), place.location(), Some(secrets)).await;
    let (new, docs, binding) = ("0f".repeat(32), entry("https://docs.example/mcp"), Binding::new(&["test"]));
    let understands = |reader: &Store, writer: &Store| {
        reader.sealer().open(&binding, &writer.sealer().seal(&binding, Duration::MAX, &7)) == Ok(7)
    };
    let old_node = Node::start(&place).await.store;
    let (restarted, command) =
        (open(&format!("{new},{SECRET}")).await.unwrap(), open(&format!("{new},{SECRET}")).await.unwrap());
    assert!(understands(&old_node, &restarted) && understands(&restarted, &old_node));
    assert!(open(&new).await.is_err());
    let accounts = Accounts::open(&restarted, None).await.unwrap();
    accounts.login("ada", &docs, |_| Some("hers".into()), async |_| None).await.unwrap();

    assert_eq!(reseal(&command).await.unwrap(), Resealed { moved: 3, unreadable: 0 });
    assert_eq!(reseal(&command).await.unwrap(), Resealed::default());
    let new_node = open(&new).await.unwrap();
    while !understands(&new_node, &restarted) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Gate::open(&new_node, None, ORIGIN).await.unwrap();
    Accounts::open(&new_node, None).await.unwrap().prepare(&User::named("ada"), &docs).await.unwrap();
    assert!(open(SECRET).await.is_err());
}
