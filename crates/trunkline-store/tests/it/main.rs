//! The store, through its public interface. Each `Store` has its own connections, as a process would.

#[cfg(unix)]
mod copying;
#[cfg(unix)]
mod outages;

use std::time::Duration;

use tokio::task::JoinSet;
use trunkline_core::Binding;
use trunkline_store::{Component, Error, Heard, Store, params};
use trunkline_testkit::{Place, on_both_stores};

const CREATE: &str = "CREATE TABLE counts (n BIGINT); INSERT INTO counts VALUES (0)";
const FIRST: Component = Component { name: "counts", migrations: &[CREATE] };
const SECOND: Component =
    Component { name: "counts", migrations: &[CREATE, "ALTER TABLE counts ADD COLUMN note TEXT"] };

on_both_stores!(
    values_come_back_as_they_went_in,
    any_text_is_kept_and_found,
    a_write_gives_its_rows,
    an_error_or_a_panic_undoes_a_transaction,
    transactions_take_turns,
    tables_move_forward_and_never_back,
    first_starts_that_race_share_one_secret_and_take_turns,
    a_lease_passes_on_when_dropped_or_lapsed,
    a_notice_reaches_those_who_hear_its_topic,
);

async fn open(place: &Place) -> Store {
    let store = Store::open_with(place.folder(), place.location(), place.secret()).await.unwrap();
    store.migrate(FIRST).await.unwrap();
    store
}

async fn count(store: &Store) -> i64 {
    store.query("SELECT n FROM counts", params![]).await.unwrap()[0].get(0).unwrap()
}

async fn values_come_back_as_they_went_in(place: Place) {
    let store = open(&place).await;
    let values = params![i64::MAX, "it's", vec![0u8, 255], None::<i64>, true];
    let row = &store.query("SELECT ?5, ?4, ?3, ?2, ?1", values).await.unwrap()[0];
    assert!(row.get::<bool>(0).unwrap());
    assert_eq!(row.get::<Option<i64>>(1).unwrap(), None);
    assert_eq!(row.get::<Vec<u8>>(2).unwrap(), [0, 255]);
    assert_eq!(row.get::<String>(3).unwrap(), "it's");
    assert_eq!(row.get::<i64>(4).unwrap(), i64::MAX);
    assert!(row.get::<i64>(3).is_err());
    store.sync().await.unwrap();
}

async fn any_text_is_kept_and_found(place: Place) {
    let store = open(&place).await;
    store.migrate(SECOND).await.unwrap();
    let texts = ["\0", "\u{ffff}0", "\u{ffff}", "a\u{ffff}\0\u{ffff}\u{ffff}0\u{10ffff}", "?1 $1 \\u0000 '"];
    for text in texts {
        store.execute("INSERT INTO counts VALUES (1, ?1)", params![text]).await.unwrap();
    }
    for text in texts {
        let rows = store.query("SELECT note FROM counts WHERE note = ?1", params![text]).await.unwrap();
        assert_eq!(rows.iter().map(|row| row.get(0).unwrap()).collect::<Vec<String>>(), [text]);
    }
}

async fn a_write_gives_its_rows(place: Place) {
    let store = open(&place).await;
    for value in [Some(7), None, Some(i64::MIN)] {
        let rows = store.returning("UPDATE counts SET n = ?1 RETURNING n", params![value]).await.unwrap();
        assert_eq!(rows[0].get::<Option<i64>>(0).unwrap(), value);
    }
}

async fn transactions_take_turns(place: Place) {
    let mut nodes = JoinSet::new();
    for _ in 0..4 {
        let store = open(&place.for_another_node()).await;
        nodes.spawn(async move {
            for _ in 0..20 {
                let raise = store.brief_transaction(|tx| {
                    let seen: i64 = tx.query("SELECT n FROM counts", params![])?[0].get(0)?;
                    tx.execute("UPDATE counts SET n = ?1", params![seen + 1])
                });
                raise.await.unwrap();
            }
        });
    }
    nodes.join_all().await;
    assert_eq!(count(&open(&place).await).await, 80);
}

async fn a_notice_reaches_those_who_hear_its_topic(place: Place) {
    let store = open(&place).await;
    let mut hearer = store.hear("tea");
    let speaker = if store.is_shared() { open(&place.for_another_node()).await } else { store.clone() };
    if store.is_shared() {
        assert_eq!(hearer.next().await, Heard::Missed);
    }
    speaker.announce("teapot", "other").await.unwrap();
    speaker.announce("tea", "is \0 ready").await.unwrap();
    assert_eq!(hearer.next().await, Heard::Text("is \0 ready".into()));
    assert!(speaker.announce("tea", &"x".repeat(7897)).await.is_err());
    speaker.announce("tea", &"x".repeat(7896)).await.unwrap();
}

async fn an_error_or_a_panic_undoes_a_transaction(place: Place) {
    let store = open(&place).await;
    for panics in [false, true] {
        let result = store.transaction(move |tx| {
            tx.execute("UPDATE counts SET n = 1", params![])?;
            assert!(!panics);
            tx.execute("UPDATE missing SET n = 1", params![])
        });
        assert!(result.await.is_err());
    }
    store.execute("UPDATE counts SET n = n + 5", params![]).await.unwrap();
    assert_eq!(count(&store).await, 5);
}

async fn tables_move_forward_and_never_back(place: Place) {
    let store = open(&place).await;
    store.migrate(SECOND).await.unwrap();
    assert_eq!(store.query("SELECT note FROM counts", params![]).await.unwrap().len(), 1);
    assert!(matches!(store.migrate(FIRST).await, Err(Error::Newer { found: 2, known: 1, .. })));
}

async fn first_starts_that_race_share_one_secret_and_take_turns(place: Place) {
    let binding = Binding::new(&["test"]);
    let mut starts = JoinSet::new();
    for _ in 0..8 {
        let (home, binding) = (place.for_another_node(), binding.clone());
        starts.spawn(async move {
            let store = open(&home).await;
            let lease = store.lease("count", Duration::from_secs(600)).await.unwrap();
            let seen = count(&store).await;
            store.execute("UPDATE counts SET n = ?1", params![seen + 1]).await.unwrap();
            lease.release().await;
            store.sealer().seal(&binding, Duration::MAX, &7)
        });
    }
    let sealed = starts.join_all().await;
    let store = open(&place).await;
    assert_eq!(count(&store).await, 8);
    assert!(sealed.iter().all(|sealed| store.sealer().open(&binding, sealed) == Ok(7)));
}

async fn a_lease_passes_on_when_dropped_or_lapsed(place: Place) {
    let store = open(&place).await;
    let lapsed = store.lease("a", Duration::from_millis(30)).await.unwrap();
    let held = store.lease("a", Duration::MAX).await.unwrap();
    lapsed.release().await;
    assert!(tokio::time::timeout(Duration::from_millis(80), store.lease("a", Duration::MAX)).await.is_err());
    drop(held);
    store.lease("a", Duration::MAX).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_anything() {
    use std::os::unix::fs::PermissionsExt;
    let place = Place::sqlite();
    let _store = open(&place).await;
    let paths: Vec<_> = place.folder().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), 4);
    assert!(paths.iter().all(|path| path.metadata().unwrap().permissions().mode() & 0o077 == 0));
}

#[tokio::test]
async fn a_location_is_a_sqlite_path_and_is_not_echoed() {
    let folder = tempfile::tempdir().unwrap();
    let (home, base) = (folder.path().to_owned(), folder.path());
    Store::open(&home, Some(("sqlite:team.db", base))).await.unwrap();
    assert!(base.join("team.db").exists());
    let error = Store::open(&home, Some(("mysql://ada:hunter2@db", base))).await.err().unwrap().to_string();
    assert!(error.contains("sqlite:PATH") && !error.contains("hunter2"));
}
