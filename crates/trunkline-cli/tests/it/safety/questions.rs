use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, mpsc};
use trunkline::types::{ElicitResult, Elicitation, Implementation};
use trunkline::{Client, Revision};
use trunkline_testkit::{Server, example};

use super::{mock, with_env};
use crate::gateway::{Place, eventually, text};

/// A client that answers with its own name, and the questions that it was shown.
async fn answering(url: &str, name: &'static str, revision: Revision) -> (Client, Arc<Mutex<Vec<String>>>) {
    let shown = Arc::new(Mutex::new(Vec::new()));
    let noted = shown.clone();
    let client = Client::builder().info(Implementation::new(name, "1")).revision(revision).on_elicit(
        move |question| {
            let (Elicitation::Form { message, .. } | Elicitation::Url { message, .. }) = question;
            noted.lock().push(message.trim().to_owned());
            async move { Ok(ElicitResult::accept(json!({ "word": name }))) }
        },
    );
    (client.connect(url).await.unwrap(), shown)
}

/// Ada waits on a slow call while Bob's call asks a question.
pub async fn collide(urls: [&str; 2], revision: Revision, folder: &std::path::Path) {
    let ((ada, shown_to_ada), (bob, shown_to_bob)) =
        (answering(urls[0], "ada", revision).await, answering(urls[1], "bob", revision).await);
    let process = text(&ada, "a__echo", json!({})).await;
    let waiting = tokio::spawn(async move { (text(&ada, "a__wait", json!({})).await, ada) });
    let ledger = || std::fs::read_to_string(folder.join("a.ledger")).unwrap();
    eventually("the slow call has arrived", async || ledger().contains("\"wait\"")).await;

    assert!(text(&bob, "a__ask", json!({})).await.contains("several clients"));
    assert!(text(&bob, "a__ask", json!({})).await.contains("bob"));
    assert_eq!(*shown_to_bob.lock(), ["a: Which word?"]);
    assert_eq!(*shown_to_ada.lock(), [""; 0]);
    assert_ne!(text(&bob, "a__echo", json!({})).await, process);

    std::fs::write(folder.join("done"), "").unwrap();
    let (result, ada) = waiting.await.unwrap();
    assert_eq!(result, process);
    assert!(text(&ada, "a__ask", json!({})).await.contains("ada"));
}

#[tokio::test]
async fn a_question_reaches_only_the_client_that_caused_it() {
    for revision in [Revision::LATEST_LEGACY, Revision::LATEST] {
        let place = Place::new(json!({ "a": mock("a") }), json!({}));
        let gateway = Server::start(&mut place.listen());
        collide([gateway.url(); 2], revision, &place.path("")).await;
    }
}

#[tokio::test]
async fn clients_are_kept_apart_across_nodes() {
    let Some(database) = trunkline_testkit::Postgres::shared() else { return };
    for revision in [Revision::LATEST_LEGACY, Revision::LATEST] {
        let place = Place::new(json!({ "a": mock("a") }), json!({ "store": database.new_database() }));
        let start = || Server::start(place.listen().env("TRUNKLINE_SECRET", trunkline_testkit::SECRET));
        let (one, other) = (start(), start());
        collide([one.url(), other.url()], revision, &place.path("")).await;
    }
}

/// Calls a tool, and answers its question only after `meanwhile`.
async fn answer_after(gateway: &Server, tool: &str, meanwhile: impl AsyncFnOnce()) -> String {
    let ((asked, mut has_asked), go_on) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
    let waits_for = go_on.clone();
    let client = Client::builder().on_elicit(move |_| {
        let (_, waits_for) = (asked.send(()), waits_for.clone());
        async move {
            waits_for.notified().await;
            Ok(ElicitResult::accept(json!({ "word": "late", "confirm": true })))
        }
    });
    let client = client.connect(gateway.url()).await.unwrap();
    let delay = async {
        has_asked.recv().await;
        meanwhile().await;
        go_on.notify_one();
    };
    tokio::join!(text(&client, tool, json!({})), delay).0
}

#[tokio::test]
async fn a_question_can_be_answered_after_the_idle_time_or_a_reload() {
    // The SDK's server seals its state with a key that ends with its process.
    let servers = |round: &str| {
        let env = json!({ "ROUND": round });
        json!({ "old": with_env(mock("old"), env.clone()), "new": { "command": example("confirm"), "env": env } })
    };
    let settings = json!({ "servers": { "old": { "idleSeconds": 1 }, "new": { "idleSeconds": 1 } } });
    let place = Place::new(servers("first"), settings.clone());
    let gateway = Server::start(&mut place.listen());
    for (tool, wanted) in [("old__ask", "late"), ("new__delete_notes", "Deleted")] {
        // Each pause is longer than the time after which the server would have been stopped.
        let idle = async || tokio::time::sleep(Duration::from_secs(2)).await;
        assert!(answer_after(&gateway, tool, idle).await.contains(wanted));
        let reload = async || {
            let reloads = gateway.log().matches("was reloaded").count();
            place.configure(servers(tool), settings.clone());
            eventually("it has reloaded", async || gateway.log().matches("was reloaded").count() > reloads)
                .await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        };
        assert!(answer_after(&gateway, tool, reload).await.contains(wanted));
    }
}
