//! Moving a store to PostgreSQL.

use trunkline_store::{Component, Error, Store, params};
use trunkline_testkit::{Place, SECRET};

use crate::open;

const GOODS: Component = Component {
    name: "goods",
    migrations: &[
        "CREATE TABLE goods (id INTEGER PRIMARY KEY, name TEXT UNIQUE, picture BYTEA);
         CREATE TABLE parts (good BIGINT REFERENCES goods, n BIGINT, PRIMARY KEY (good, n)) WITHOUT ROWID;
         CREATE INDEX parts_by_number ON parts (n)",
        "ALTER TABLE goods ADD COLUMN note TEXT",
    ],
};

async fn stocked(place: &Place) -> Store {
    let store = open(place).await;
    store.migrate(GOODS).await.unwrap();
    let fill = store.transaction(|tx| {
        for n in 0..3000_i64 {
            let picture = (n % 3 > 0).then(|| vec![n as u8; if n == 7 { 3 << 20 } else { 9 }]);
            tx.execute(
                "INSERT INTO goods VALUES (?1, ?2, ?3, NULL)",
                params![n << 33, format!("\0é{n}"), picture],
            )?;
        }
        tx.execute("INSERT INTO parts SELECT id, 1 FROM goods", &[])
    });
    fill.await.unwrap();
    store
}

#[tokio::test]
async fn every_table_arrives_whole_and_only_in_an_empty_database() {
    let (from, Some(to)) = (Place::sqlite(), Place::postgres()) else { return };
    let (store, url) = (stocked(&from).await, to.location().unwrap().0);
    let copied = store.copy_with(url, Some(SECRET)).await.unwrap();
    let counts: Vec<_> = copied.tables.iter().map(|(name, rows)| (name.as_str(), *rows)).collect();
    assert_eq!(counts, [("versions", 3), ("leases", 0), ("counts", 1), ("goods", 3000), ("parts", 3000)]);

    let copy = open(&to).await;
    copy.migrate(GOODS).await.unwrap();
    let all = "SELECT * FROM goods ORDER BY id";
    assert!(copy.query(all, &[]).await.unwrap() == store.query(all, &[]).await.unwrap());
    assert_eq!(
        copy.query("SELECT 1 FROM pg_indexes WHERE indexname = 'parts_by_number'", &[]).await.unwrap().len(),
        1
    );
    assert!(
        matches!(store.copy_with(url, Some(SECRET)).await, Err(Error::Setting(why)) if why.contains("not empty"))
    );
    assert!(
        matches!(copy.copy_with(url, Some(SECRET)).await, Err(Error::Setting(why)) if why.contains("from SQLite"))
    );
}

#[tokio::test]
async fn a_copy_that_fails_leaves_nothing() {
    let (from, Some(to)) = (Place::sqlite(), Place::postgres()) else { return };
    let (store, url) = (stocked(&from).await, to.location().unwrap().0);
    store.execute("INSERT INTO parts VALUES (0, 'no number')", &[]).await.unwrap();
    assert!(store.copy_with(url, Some(SECRET)).await.is_err());
    store.execute("DELETE FROM parts WHERE n = 'no number'", &[]).await.unwrap();

    let gateway = open(&from).await;
    let writing = async {
        loop {
            gateway.execute("UPDATE counts SET n = n + 1", &[]).await.unwrap();
        }
    };
    tokio::select! {
        copied = store.copy_with(url, Some(SECRET)) => assert!(copied.err().unwrap().to_string().contains("changed meanwhile")),
        () = writing => {}
    }
    gateway.execute("UPDATE counts SET n = 0", &[]).await.unwrap();
    store.copy_with(url, Some(SECRET)).await.unwrap();
}
