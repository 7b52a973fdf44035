use trunkline_secrets::{Secret, secrets_in, secrets_in_args};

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
    ] {
        assert_eq!(values(&secrets_in(name, value)), wanted, "{name}");
    }
}

#[test]
fn ids_paths_and_switches_are_no_secrets() {
    let folder = std::env::temp_dir().join("key.json").display().to_string();
    for (name, value) in [
        ("NOTION_DATABASE_ID", "1f2e3d4c-5b6a-7980-a1b2-c3d4e5f60718"),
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
