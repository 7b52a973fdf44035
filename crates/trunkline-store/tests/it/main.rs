//! The store, through its public interface. Each `Store` has its own connections, as a process would.

use std::path::Path;
use std::time::Duration;

use tokio::task::JoinSet;
use trunkline_core::Binding;
use trunkline_store::{Component, Error, Store, params};

const CREATE: &str = "CREATE TABLE counts (n BIGINT); INSERT INTO counts VALUES (0)";
const FIRST: Component = Component { name: "counts", migrations: &[CREATE] };
const SECOND: Component =
    Component { name: "counts", migrations: &[CREATE, "ALTER TABLE counts ADD COLUMN note TEXT"] };

async fn open(folder: &Path) -> Store {
    let store = Store::open(folder, None).await.unwrap();
    store.migrate(FIRST).await.unwrap();
    store
}

async fn count(store: &Store) -> i64 {
    store.query("SELECT n FROM counts", params![]).await.unwrap()[0].get(0).unwrap()
}

#[tokio::test]
async fn values_come_back_as_they_went_in() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).await;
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

#[tokio::test]
async fn an_error_or_a_panic_undoes_a_transaction() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).await;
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

#[tokio::test]
async fn tables_move_forward_and_never_back() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).await;
    store.migrate(SECOND).await.unwrap();
    assert_eq!(store.query("SELECT note FROM counts", params![]).await.unwrap().len(), 1);
    assert!(matches!(store.migrate(FIRST).await, Err(Error::Newer { found: 2, known: 1, .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn first_starts_that_race_share_one_secret_and_take_turns() {
    let folder = tempfile::tempdir().unwrap();
    let binding = Binding::new(&["test"]);
    let mut starts = JoinSet::new();
    for _ in 0..8 {
        let (home, binding) = (folder.path().to_owned(), binding.clone());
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
    let store = open(folder.path()).await;
    assert_eq!(count(&store).await, 8);
    assert!(sealed.iter().all(|sealed| store.sealer().open(&binding, sealed) == Ok(7)));
}

#[tokio::test]
async fn a_lease_passes_on_when_dropped_or_lapsed() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).await;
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
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().to_owned();
    let _store = open(&home).await;
    let paths: Vec<_> = home.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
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
