//! What only PostgreSQL can do: be reached over TLS, go away, and have nodes that differ.

use std::sync::mpsc;

use tokio::sync::oneshot;
use trunkline_proto::RpcError;
use trunkline_store::{Error, Heard, Store, params};
use trunkline_testkit::{Flow, Place, Postgres, Relay, SECRET, free_port};

use crate::{count, open};

const RAISE: &str = "UPDATE counts SET n = n + 1";

async fn refusal(place: &Place, secrets: Option<&str>) -> String {
    Store::open_with(place.folder(), place.location(), secrets).await.err().unwrap().to_string()
}

#[tokio::test]
async fn a_restart_fails_nothing_afterwards_and_hearers_are_told() {
    let Some(mut server) = Postgres::start() else { return };
    let store = open(&Place::at(server.url())).await;
    let mut hearer = store.hear("tea");
    assert_eq!(hearer.next().await, Heard::Missed);
    for (raised, end) in [(1, Postgres::stop as fn(&mut Postgres)), (2, Postgres::kill)] {
        tokio::join!(count(&store), count(&store), count(&store));
        // This thread is the runtime's only one, so the pool cannot have noticed.
        end(&mut server);
        server.start_again();
        store.execute(RAISE, &[]).await.unwrap();
        assert_eq!(count(&store).await, raised);
        assert_eq!(hearer.next().await, Heard::Missed);
        store.announce("tea", "again").await.unwrap();
        assert_eq!(hearer.next().await, Heard::Text("again".into()));
    }
    server.kill();
    let error = store.execute(RAISE, &[]).await.unwrap_err();
    assert!(matches!(error, Error::Away(_)), "{error}");
    assert_eq!(RpcError::from(error).status, Some(503));
}

#[tokio::test]
async fn a_database_that_falls_silent_gives_errors_until_it_is_back() {
    let Some(direct) = Place::postgres() else { return };
    let (relay, place) = Relay::to(&direct);
    let store = open(&place).await;
    relay.set(Flow::Held);
    let (read, write, transaction) = tokio::join!(
        store.query("SELECT n FROM counts", &[]),
        store.execute(RAISE, &[]),
        store.transaction(|tx| tx.execute(RAISE, &[]))
    );
    assert!(matches!(
        (read, write, transaction),
        (Err(Error::Away(_)), Err(Error::Away(_)), Err(Error::Away(_)))
    ));
    relay.set(Flow::Open);
    assert!(count(&store).await <= 1);
}

#[tokio::test]
async fn a_node_that_stalls_in_a_transaction_loses_it() {
    let Some(place) = Place::postgres() else { return };
    let (stalling, other) = (open(&place).await, open(&place.for_another_node()).await);
    let ((begun, has_begun), (resume, resumed)) = (oneshot::channel(), mpsc::channel::<()>());
    let stalled = stalling.transaction(move |tx| {
        tx.execute("UPDATE counts SET n = 100", &[])?;
        begun.send(()).unwrap();
        resumed.recv().ok();
        Ok::<_, Error>(())
    });
    let (stalled, ()) = tokio::join!(stalled, async {
        has_begun.await.unwrap();
        other.transaction(|tx| tx.execute(RAISE, &[])).await.unwrap();
        drop(resume);
    });
    assert!(stalled.is_err());
    assert_eq!(count(&stalling).await, 1);
}

#[tokio::test]
async fn a_failure_that_work_ignores_is_no_commit() {
    let Some(place) = Place::postgres() else { return };
    let store = open(&place).await;
    let ignoring = store.transaction(|tx| {
        let _ = tx.execute("UPDATE missing SET n = 1", params![]);
        Ok::<_, Error>(())
    });
    assert!(ignoring.await.is_err());
}

#[tokio::test]
async fn a_node_needs_the_stores_secret() {
    let Some(place) = Place::postgres() else { return };
    assert!(refusal(&place, None).await.contains("needs TRUNKLINE_SECRET"));
    assert_eq!(place.folder().read_dir().unwrap().count(), 0);
    open(&place).await;
    let other = "0f".repeat(32);
    assert!(refusal(&place, Some(&other)).await.contains("does not hold this store's secret"));
    Store::open_with(place.folder(), place.location(), Some(&format!("{other},{SECRET}"))).await.unwrap();
}

#[tokio::test]
async fn tls_checks_the_certificate_and_no_error_holds_the_password() {
    let Some(server) = Postgres::shared() else { return };
    let url = server.new_database().replace("postgres://trunkline@", "postgresql://trunkline:hunter2@");
    let closed = format!("postgres://ada:hunter2@127.0.0.1:{}/shop", free_port());
    for (url, hint) in [
        (format!("{url}?sslmode=require"), "sslrootcert"),
        (format!("{url}?sslmode=perhaps"), "sslmode"),
        (format!("{url}_missing"), "does not exist"),
        (closed, "cannot connect"),
    ] {
        let error = refusal(&Place::at(url), Some(SECRET)).await;
        assert!(error.contains(hint) && !error.contains("hunter2"), "{error}");
    }
    let certificate = server.folder.path().join("data/server.crt");
    let store =
        open(&Place::at(format!("{url}?sslmode=verify-full&sslrootcert={}", certificate.display()))).await;
    let rows = store.query("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", &[]).await.unwrap();
    assert!(rows[0].get::<bool>(0).unwrap());
}

#[tokio::test]
async fn verify_ca_client_certificates_and_passwords_are_as_in_libpq() {
    let (Some(mut server), Some(stranger)) = (Postgres::start(), Postgres::shared()) else { return };
    server.run("ALTER SYSTEM SET ssl_ca_file = 'server.crt'");
    server.run("ALTER ROLE trunkline PASSWORD 'right'");
    let data = server.folder.path().join("data");
    let rules = "host postgres all all trust\nhostssl trunkline all all scram-sha-256 clientcert=verify-ca\n";
    std::fs::write(data.join("pg_hba.conf"), rules).unwrap();
    server.stop();
    server.start_again();

    // The certificate is for the address, and not for this name.
    let url = |password: &str, settings: &str| {
        let url = server.url().replace("trunkline@127.0.0.1", &format!("trunkline:{password}@localhost"));
        Place::at(format!("{url}?{settings}").replace("DATA", data.to_str().unwrap()))
    };
    let trusting = "sslmode=verify-ca&sslrootcert=DATA/server.crt";
    let whole = format!("{trusting}&sslcert=DATA/server.crt&sslkey=DATA/server.key");
    open(&url("right", &whole)).await;
    let other_authority = format!("rootcert={}/data", stranger.folder.path().display());
    for (password, settings, hint) in [
        ("right", whole.replace("verify-ca", "verify-full"), "not valid for name"),
        ("right", whole.replace("rootcert=DATA", &other_authority), "invalid peer certificate"),
        ("right", trusting.into(), "requires a valid client certificate"),
        ("right", format!("{trusting}&sslcert=DATA/server.crt"), "must be given together"),
        ("wrong", whole.clone(), "PostgreSQL refused the connection: password authentication failed"),
    ] {
        let error = refusal(&url(password, &settings), Some(SECRET)).await;
        assert!(error.contains(hint), "{error}");
        assert!(password == "right" || !error.contains("away"), "{error}");
    }
}

#[tokio::test]
async fn the_second_host_is_used_when_the_first_hangs() {
    let Some(server) = Postgres::shared() else { return };
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = server.new_database().replace('@', &format!("@{},", silent.local_addr().unwrap()));
    assert_eq!(open(&Place::at(url)).await.execute(RAISE, &[]).await.unwrap(), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_pooler_works_in_session_mode_and_is_refused_by_name_in_transaction_mode() {
    let Some(server) = Postgres::shared() else { return };
    let Some((_pooler, url)) = server.behind_pgbouncer("pool_mode = session") else { return };
    open(&Place::at(url)).await.execute(RAISE, &[]).await.unwrap();
    for choice in ["server_round_robin = 0", "server_round_robin = 1\nmin_pool_size = 5"] {
        let (_pooler, url) = server.behind_pgbouncer(&format!("pool_mode = transaction\n{choice}")).unwrap();
        let error = refusal(&Place::at(url.clone()), Some(SECRET)).await;
        assert!(error.contains("pool_mode = session"), "{error}");
        assert_eq!(server.run_in(&url, "SHOW statement_timeout").trim(), "0");
    }
}

#[tokio::test]
async fn a_database_that_cannot_hold_all_text_is_refused() {
    let Some(server) = Postgres::shared() else { return };
    server.run("CREATE DATABASE latin OWNER trunkline ENCODING 'LATIN1' TEMPLATE template0");
    assert!(refusal(&Place::at(server.url_of("trunkline", "latin")), Some(SECRET)).await.contains("UTF8"));
}
