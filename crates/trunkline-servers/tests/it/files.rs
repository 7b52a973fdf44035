use trunkline::prelude::*;

#[tokio::test]
async fn what_is_written_is_read_and_nothing_outside() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let client = Client::new(trunkline_servers::files::server(dir.path(), true)?);
    client.call("write_file", json!({ "path": "a.txt", "content": "hi" })).await?;
    assert_eq!(client.call("read_file", json!({ "path": "a.txt" })).await?.text(), "hi");
    let uri = &client.resources().await?[0].uri;
    assert_eq!(client.read(uri).await?.contents[0].text.as_deref(), Some("hi"));
    assert!(client.call("list_directory", json!({ "path": ".." })).await?.is_error);
    Ok(())
}
