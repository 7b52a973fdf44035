//! Search through its public interface.

use trunkline_search::{Document, Index};

const TOOLS: [(&str, &str, &str, &str); 9] = [
    ("files", "read_file", "Read the contents of a file.", "{}"),
    ("files", "create_directory", "Create a directory. Then use read_file to read a file in it.", "{}"),
    ("net", "getHTTPStatus", "", "not JSON"),
    ("hackernews", "front", "Stories on the front page.", "{}"),
    ("tq", "cx", "查询指定城市的天气预报", "{}"),
    ("ly", "zb", "介绍故宫和长城", "{}"),
    ("mail", "send_email", "Send an email to a contact.", "{}"),
    ("art", "render", "", r#"{"type": "object", "properties": {"kind": {"enum": ["sankey"]}}}"#),
    ("misc", "who_am_i", "", "{}"),
];

fn index() -> Index {
    Index::new(TOOLS.map(|(server, name, description, input_schema)| Document {
        server,
        name,
        title: "",
        description,
        input_schema,
    }))
}

#[test]
fn the_right_tool_comes_first() {
    let index = index();
    for (query, name) in [
        ("reading files", "read_file"),
        ("files__create_directory", "create_directory"),
        ("make a new folder", "create_directory"),
        ("http status", "getHTTPStatus"),
        ("ＨＴＴＰ", "getHTTPStatus"),
        ("Hacker News", "front"),
        ("weather in a city", "cx"),
        ("明天天气怎么样", "cx"),
        ("长城", "zb"),
        ("给同事发送邮件", "send_email"),
        ("讀取檔案", "read_file"),
        ("sankey", "render"),
        ("diretcory", "create_directory"),
        ("who_am_i", "who_am_i"),
    ] {
        assert_eq!(
            index.search(query, 1, |_| true).iter().map(|i| TOOLS[*i].1).collect::<Vec<_>>(),
            [name],
            "{query}"
        );
    }
}

#[test]
fn a_hidden_tool_is_never_found_and_takes_no_place() {
    assert_eq!(index().search("read_file", 1, |tool| tool != 0), [1]);
    assert!(index().search("read_file", 5, |_| false).is_empty());
}

#[test]
fn nothing_is_returned_without_a_match() {
    for query in ["", "the of", "zebra", "object properties", "\u{0}🙂"] {
        assert!(index().search(query, usize::MAX, |_| true).is_empty(), "{query}");
    }
    assert!(Index::new([]).search("file", 5, |_| true).is_empty());
}

#[test]
fn only_the_beginning_of_a_huge_text_is_read() {
    let text = format!("needle {} buried", "天é".repeat(1 << 18));
    let index = Index::new([Document {
        description: &text,
        input_schema: &"[".repeat(1 << 16),
        ..Document::default()
    }]);
    assert_eq!(index.search(&text, 5, |_| true), [0]);
    assert!(index.search("buried", 5, |_| true).is_empty());
}
