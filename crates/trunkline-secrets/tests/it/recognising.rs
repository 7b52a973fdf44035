use trunkline_secrets::{Secret, secrets_in, secrets_in_args, secrets_of_value};

const ID: &str = "1f2e3d4c-5b6a-7980-a1b2-c3d4e5f60718";
const KEY: &str = "ntn_4f9Xq2Lm8Rt5Zw7Kb3Vc";

fn values(secrets: &[Secret]) -> Vec<&str> {
    let mut values: Vec<_> = secrets.iter().map(Secret::value).collect();
    values.dedup();
    values
}

#[test]
fn a_credential_is_known_by_its_name_or_its_shape() {
    let headers = format!(r#"{{"Authorization": "Bearer {KEY}", "Notion-Version": "2022-06-28"}}"#);
    for (name, value, wanted) in [
        ("PGPASSWORD", "postgres", &["postgres"][..]),
        ("privateKey", "open sesame", &["open sesame"]),
        ("PW", "pa$sword9", &["pa$sword9"]),
        ("AWS_SECRET_ACCESS_KEY", "/K7MDENG/bPxRfiCY", &["/K7MDENG/bPxRfiCY"]),
        ("ANYTHING", KEY, &[KEY]),
        ("Authorization", "Bearer abc-def", &["abc-def"]),
        ("Authorization", "Basic YWRhOnMzY3IzdC1wdw==", &["YWRhOnMzY3IzdC1wdw==", "s3cr3t-pw"]),
        ("DATABASE_URL", "postgres://ada:p%40ss@db/x?sslmode=require", &["p@ss"]),
        ("ENDPOINT", "https://api.example.com/mcp?api_key=abcd1234&region=eu", &["abcd1234"]),
        ("CONNECTION", "Server=db;User Id=ada;Password=t0p-s3cret", &["t0p-s3cret"]),
        ("OPENAPI_MCP_HEADERS", &headers, &[KEY]),
        ("API_HEADERS", "Authorization:Bearer abc-def,X-Org:acme", &["abc-def"]),
        ("MONGO", "mongodb://u:s3cret@h1:27017,h2:27017/db", &["s3cret"]),
        ("DATABASE_URL", "postgresql://u:s3cret@/db?host=/run/pg", &["s3cret"]),
        ("MYSQL", "root:s3cret@tcp(db:3306)/app", &["s3cret"]),
        ("API_KEY_PROD", "open-sesame", &["open-sesame"]),
        ("KEY_2", "open-sesame", &["open-sesame"]),
        ("AUTH_HEADER", "Bearer b8f3k2j4h5g6f7d8s9a0", &["b8f3k2j4h5g6f7d8s9a0"]),
        ("VAULT_SECRET_ID", ID, &[ID]),
        ("SESSION_ID", ID, &[ID]),
        ("API_TOKENS", ID, &[ID]),
        ("PRIMARY_KEY", ID, &[ID]),
        ("GITHUB_USER", KEY, &[KEY]),
    ] {
        assert_eq!(values(&secrets_in(name, value)), wanted, "{name}");
    }
}

#[test]
fn ids_paths_and_switches_are_no_secrets() {
    let folder = std::env::temp_dir().join("key.json").display().to_string();
    for (name, value) in [
        ("NOTION_DATABASE_ID", ID),
        ("AZURE_TENANT", ID),
        ("SONAR_PROJECT_KEY", "acme_backend"),
        ("PRIMARY_KEY", "customer_id"),
        ("AZURE_KEY_VAULT", "acme-prod"),
        ("AUTH_SERVER", "login.acme.com"),
        ("TOKENIZER", "cl100k_base"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "credentials.json"),
        ("PACKAGE", "npm:server@1.2.3"),
        ("IMAGE", "ghcr.io/acme/server:1@sha256:9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("REMOTE", "git@github.com:acme/server.git"),
        ("GIT_COMMIT", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("PWD", &folder),
        ("GOOGLE_APPLICATION_CREDENTIALS", &folder),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("AUTH_PROVIDER", "google-oauth2"),
        ("SECRET_NAME", "prod-database"),
        ("TOKEN_URL", "https://id.example.com/token"),
        ("USE_AUTH", "True"),
        ("MAX_TOKENS", "100000"),
        ("API_KEY", "${user:KEY}"),
    ] {
        assert_eq!(secrets_in(name, value), [], "{name}");
    }
}

#[test]
fn a_command_line_gives_each_credential_its_name() {
    let args =
        ["-y", "server", "--token", "abc:def-1", "--api-key=xyz-12345", "--header", "X-Auth: hush-hush"];
    let mut args = args.map(String::from).to_vec();
    args.extend(["--project-id=1f2e3d4c5b6a7980a1b2c3d4".into(), KEY.into()]);
    let found = secrets_in_args(&args);
    assert_eq!(values(&found), ["abc:def-1", "xyz-12345", "hush-hush", KEY]);
    assert_eq!(found.iter().map(Secret::name).collect::<Vec<_>>(), ["token", "api-key", "X-Auth", "secret"]);
}

#[test]
fn a_folder_that_is_kept_like_a_secret_is_none() {
    assert_eq!(secrets_of_value("root", &std::env::temp_dir().display().to_string()), []);
    assert_eq!(values(&secrets_of_value("root", "/K7MDENG/bPxRfiCY")), ["/K7MDENG/bPxRfiCY"]);
}
