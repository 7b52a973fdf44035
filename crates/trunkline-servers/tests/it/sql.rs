use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use trunkline::prelude::*;
use trunkline_servers::sql::{Options, server};

use crate::postgres::Cluster;
use crate::{changing_tools, data, refused, text};

async fn connect(url: &str, options: Options) -> Client {
    Client::new(server(url, options).await.unwrap())
}

fn writing() -> Options {
    Options { write: true, ..Options::default() }
}

async fn rows(client: &Client, sql: &str) -> Value {
    data(client, "query", json!({ "sql": sql })).await["rows"].take()
}

/// The suite that every database passes. Each of `readers` reads what `writer` has written.
async fn suite(writer: &str, readers: &[&str], reaching_files: &[String]) {
    let client = connect(writer, writing()).await;
    assert_eq!(changing_tools(&client).await, ["execute"]);
    fill(&client).await;
    changes_are_whole_and_can_be_previewed(&client).await;
    nothing_is_changed_by_a_query(&client).await;
    for url in readers {
        let reader = connect(url, Options::default()).await;
        assert!(changing_tools(&reader).await.is_empty());
        values_are_exact(&reader).await;
        tables_are_described(&reader).await;
        nothing_is_changed_by_a_query(&reader).await;
        limits_hold(url).await;
        for sql in reaching_files {
            refused(&reader, "query", json!({ "sql": sql }), "").await;
        }
    }
    for sql in reaching_files {
        refused(&client, "execute", json!({ "sql": sql }), "").await;
    }
}

const AWKWARD: &str = "O'Neil \"x\", (\\) 你好\n";

async fn fill(client: &Client) {
    let insert = "INSERT INTO goods (id, name, weight) VALUES ($2, $1, $3)";
    let then = json!([
        { "sql": "CREATE INDEX by_name ON goods (name)" },
        { "sql": "CREATE VIEW \"all goods\" AS SELECT id FROM goods" },
        { "sql": insert, "params": ["", 1, null] },
        { "sql": insert, "params": [AWKWARD, 9_007_199_254_740_993_u64, 0.1 + 0.2] },
    ]);
    let create = "CREATE TABLE goods (id bigint PRIMARY KEY, name text NOT NULL, weight double precision)";
    let done = data(client, "execute", json!({ "sql": create, "then": then })).await;
    let affected: Vec<_> = done["results"].as_array().unwrap().iter().map(|one| &one["affected"]).collect();
    assert_eq!(affected, [0, 0, 0, 1, 1]);
}

async fn values_are_exact(client: &Client) {
    let expected = json!([[1, "", null], ["9007199254740993", AWKWARD, 0.1 + 0.2]]);
    assert_eq!(rows(client, "SELECT * FROM goods ORDER BY id; -- all").await, expected);
    let by_id =
        json!({ "sql": "SELECT name, name FROM goods WHERE id = $1", "params": [9_007_199_254_740_993_u64] });
    assert_eq!(
        data(client, "query", by_id).await,
        json!({ "columns": ["name", "name"], "rows": [[AWKWARD, AWKWARD]] })
    );
    assert_eq!(rows(client, "SELECT NULL").await, json!([[null]]));
    assert_ne!(rows(client, "EXPLAIN SELECT * FROM goods").await, json!([]));
    refused(client, "query", json!({ "sql": "SELECT name FROM goods WHERE id = $1" }), "takes 1 param").await;
    refused(client, "query", json!({ "sql": "SELECT \"nmae\" FROM goods" }), "nmae").await;
}

async fn tables_are_described(client: &Client) {
    let listed = text(client, "list_tables", json!({})).await;
    assert!(listed.contains("goods (table)") && listed.contains("(view)"), "{listed}");
    let goods = text(client, "describe_table", json!({ "table": "goods" })).await;
    assert!(
        ["name text NOT NULL", "PRIMARY KEY", "INDEX by_name"].iter().all(|part| goods.contains(part)),
        "{goods}"
    );
    refused(client, "describe_table", json!({ "table": "none" }), "list_tables").await;
    let resources = client.resources().await.unwrap();
    assert_eq!(resources.len(), 2);
    for resource in resources {
        let definition = client.read(&resource.uri).await.unwrap().contents.remove(0).text.unwrap();
        assert!(definition.starts_with("CREATE ") && definition.contains(&resource.name), "{definition}");
    }
}

async fn nothing_is_changed_by_a_query(client: &Client) {
    for sql in [
        "DELETE FROM goods",
        "DELETE FROM goods RETURNING id",
        "WITH gone AS (DELETE FROM goods RETURNING id) SELECT * FROM gone",
        "SELECT 1; DELETE FROM goods",
        "COMMIT; DROP TABLE goods",
        "CREATE TEMP TABLE goods (id int)",
        "PRAGMA query_only = 0",
        "SELECT set_config('transaction_read_only', 'off', true)",
    ] {
        refused(client, "query", json!({ "sql": sql }), "").await;
    }
    assert_eq!(rows(client, "SELECT count(*) FROM goods").await, json!([[2]]));
}

async fn changes_are_whole_and_can_be_previewed(client: &Client) {
    let delete = "DELETE FROM goods WHERE id = 1 RETURNING id";
    let previewed = data(client, "execute", json!({ "sql": delete, "preview": true })).await;
    let results = json!([{ "columns": ["id"], "rows": [[1]], "affected": 1 }]);
    assert_eq!(previewed, json!({ "committed": false, "results": results }));
    let failing = json!([{ "sql": "UPDATE goods SET name = NULL" }]);
    refused(client, "execute", json!({ "sql": delete, "then": failing }), "Statement 2 failed").await;
    for end in ["COMMIT", "END", "ROLLBACK"] {
        let then = json!([{ "sql": end }, { "sql": delete }]);
        refused(
            client,
            "execute",
            json!({ "sql": delete, "then": then, "preview": true }),
            "one transaction",
        )
        .await;
    }
    assert_eq!(rows(client, "SELECT count(*) FROM goods").await, json!([[2]]));
}

async fn limits_hold(url: &str) {
    let endless = |what: &str| json!({ "sql": format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {what} FROM n") });
    let client = connect(url, Options { max_rows: 3, max_bytes: 100, ..Options::default() }).await;
    let few = data(&client, "query", endless("i")).await;
    assert!(
        few["rows"] == json!([[1], [2], [3]]) && few["truncated"].to_string().contains("3 rows"),
        "{few}"
    );
    let wide = data(&client, "query", endless(&format!("'{}'", "x".repeat(60)))).await;
    assert!(wide["rows"][1].is_null() && wide["truncated"].to_string().contains("100 bytes"), "{wide}");
    let many = (0..20).map(|_| client.clone()).map(async |client| rows(&client, "SELECT 7").await);
    assert_eq!(many.collect::<tokio::task::JoinSet<_>>().join_all().await, vec![json!([[7]]); 20]);

    let hasty = connect(url, Options { timeout: Duration::from_millis(200), ..Options::default() }).await;
    refused(&hasty, "query", endless("count(*)"), "time limit").await;
}

fn files_in(folder: &Path) -> usize {
    std::fs::read_dir(folder).unwrap().count()
}

#[tokio::test]
async fn sqlite_passes_the_suite() {
    let folder = tempfile::tempdir().unwrap();
    let [url, missing] =
        ["shop", "missing"].map(|name| format!("sqlite:{}/{name}.db", folder.path().display()));
    let other = folder.path().join("other.db").display().to_string();
    let reaching_files = [
        format!("ATTACH '{other}' AS other"),
        format!("VACUUM INTO '{other}'"),
        format!("SELECT load_extension('{other}')"),
    ];
    suite(&url, &[&url], &reaching_files).await;
    assert!(server(&missing, Options::default()).await.is_err());
    assert_eq!(files_in(folder.path()), 1);
    let client = connect(&url, Options::default()).await;
    assert_eq!(rows(&client, "SELECT x'00ff', 1e999").await, json!([["\\x00ff", "Infinity"]]));
    assert_eq!(rows(&client, "PRAGMA table_info(goods)").await[1][1], "name");
    let select = |count, bytes: u32| json!({ "sql": format!("SELECT {}", vec![format!("zeroblob({bytes}) || 1"); count].join(",")) });
    refused(&client, "query", select(1, 70_000_000), "over the limit of 67108864 bytes").await;
    refused(&client, "query", select(60, 60_000_000), "536870912 bytes of memory").await;
}

#[tokio::test]
async fn postgresql_passes_the_suite_as_a_plain_role_and_as_a_superuser() {
    let Some(cluster) = Cluster::start() else { return };
    let (model, admin) = (cluster.url("model"), cluster.url("admin"));
    let out = cluster.folder.path().join("out").display().to_string();
    let reaching_files = [
        "SELECT pg_read_file('PG_VERSION')".into(),
        "SELECT pg_ls_dir('.')".into(),
        "SELECT lo_import('PG_VERSION')".into(),
        format!("SELECT lo_export(lo_create(0), '{out}')"),
        format!("COPY goods TO '{out}'"),
        "SELECT set_config('role', 'admin', true), query_to_xml('SELECT pg_read_file(''PG_VERSION'')', true, true, '')".into(),
        "SELECT set_config('session_authorization', 'admin', true)".into(),
    ];
    suite(&model, &[&model, &admin], &reaching_files).await;
    assert_eq!(files_in(cluster.folder.path()), 1);

    for url in [&model, &admin] {
        let client = connect(url, Options::default()).await;
        let sql = "SELECT 12345678901234567890.10, '\\x00ff'::bytea, true, 'NaN'::float8, ARRAY['a b', NULL], \
                   '{\"n\": 1e-2}'::json, interval '1 day', ROW(1, 'x')";
        let expected = json!([[
            "12345678901234567890.10",
            "\\x00ff",
            true,
            "NaN",
            "{\"a b\",NULL}",
            "{\"n\": 1e-2}",
            "1 day",
            "(1,x)"
        ]]);
        assert_eq!(rows(&client, sql).await, expected);
        rows(&client, "SELECT set_config('search_path', '', false), pg_advisory_lock(1)").await;
        assert_eq!(
            rows(&client, "SELECT count(*) FROM goods, pg_locks WHERE locktype = 'advisory'").await,
            json!([[0]])
        );
    }

    let refusal = async |url: &str, options| server(url, options).await.err().unwrap().to_string();
    assert!(refusal(&admin, writing()).await.contains("plain role"));
    let untrusted =
        refusal(&format!("{}?sslmode=require", cluster.url("model:hunter2")), Options::default()).await;
    assert!(untrusted.contains("sslrootcert") && !untrusted.contains("hunter2"), "{untrusted}");
    let trusting = format!("{model}?sslrootcert={}/data/server.crt", cluster.folder.path().display());
    let is_encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    assert_eq!(rows(&connect(&trusting, Options::default()).await, is_encrypted).await, json!([[true]]));
    cluster.run("GRANT pg_read_server_files TO model");
    assert!(refusal(&model, Options::default()).await.contains("plain role"));
}
