use bytes::Bytes;
use proptest::prelude::*;
use serde_json::{Value, json};
use trunkline_proto::types::{Content, ToolResult};
use trunkline_proto::{Json, Message, MessageLimits, Method, Packet, code, scan};

use crate::support::{read, read_within, seeded, text, value};

fn call(arguments: &Value) -> Value {
    let params = json!({ "name": "t", "arguments": arguments, "_meta": { "k": arguments } });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn tool_result(result: &str) -> ToolResult {
    match read(format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#)) {
        Ok(Message::Reply(_, Ok(result))) => ToolResult::from_result(result).unwrap(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_keys_that_are_opened_have_a_limit() {
    let members = |count: usize| Value::from_iter((0..count).map(|key| (key.to_string(), 0)));
    let request = |params| json!({ "jsonrpc": "2.0", "id": 1, "method": "m", "params": params });
    for message in [
        request(members(4097)),
        request(json!({ "_meta": members(4097) })),
        json!({ "id": 1, "result": members(4097) }),
    ] {
        let refusal = read(message.to_string()).unwrap_err().error;
        assert!(
            refusal.code == code::INVALID_REQUEST && refusal.message.contains("has over 4096 keys"),
            "{refusal}"
        );
    }
    assert!(read(request(members(4096)).to_string()).is_ok());
    assert!(read(request(json!({ "arguments": members(5000) })).to_string()).is_ok());
}

#[test]
fn a_long_value_is_sent_from_where_it_is() {
    for (length, count) in [(10, 1), (1 << 20, 5)] {
        let message = read(call(&json!(["x".repeat(length)])).to_string()).unwrap();
        let (Message::Request(_, request), pieces) = (&message, message.to_pieces()) else { panic!() };
        assert_eq!(pieces.len(), message.to_vec().len());
        let pieces: Vec<Bytes> = pieces.collect();
        assert!(pieces.concat() == message.to_vec());
        assert_eq!(pieces.len(), count);
        let arguments = request.params.get("arguments").unwrap().as_bytes();
        assert!(pieces.get(1).is_none_or(|piece| piece.as_ptr() == arguments.as_ptr()));
    }
}

#[test]
fn a_block_reads_the_same_wherever_its_type_stands() {
    for (kind, members) in [
        ("text", r#""text":"a\nb","_meta":{"k":1}"#),
        ("text", r#""text":5"#),
        ("image", r#""data":"AA==","mimeType":"image/png","annotations":{"priority":1}"#),
        ("audio", r#""data":"AA==","mimeType":"audio/wav""#),
        ("resource", r#""resource":{"uri":"a:b","text":"c"}"#),
        ("resource_link", r#""uri":"a:b","name":"c""#),
        ("new", r#""text":"a""#),
    ] {
        let first = tool_result(&format!(r#"{{"content":[{{"type":"{kind}",{members}}}]}}"#));
        let last = tool_result(&format!(r#"{{"content":[{{{members},"type":"{kind}"}}]}}"#));
        assert_eq!((first.content.len(), &first), (1, &last));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_message_is_written_as_it_was_read_on_one_line(payload in value(), key in text(), pretty: bool) {
        for message in [call(&payload), json!({ "jsonrpc": "2.0", "id": key, "result": { key: payload } })] {
            let written = read(if pretty { format!("{message:#}") } else { message.to_string() }).unwrap().to_vec();
            prop_assert!(!written.contains(&b'\n') && !written.contains(&b'\r'));
            prop_assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), message);
        }
    }

    #[test]
    fn the_scan_and_serde_json_agree_on_what_is_json(
        payload in value(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\{}[],:0-.x \n\t\0\xff"[..])), 1..3),
    ) {
        let mut bytes = call(&payload).to_string().into_bytes();
        for (place, byte) in edits {
            let at = place.index(bytes.len());
            bytes[at] = byte;
        }
        let is_json = str::from_utf8(&bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        let refused = scan(&bytes.clone().into(), &MessageLimits::default()).is_err_and(|bad| bad.error.code == code::PARSE);
        prop_assert_eq!(refused, !is_json, "{}", String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn decoding_gives_what_serde_json_gives(payload in value()) {
        prop_assert_eq!(Json::parse(&format!(" {payload:#}\n")).unwrap().to_value(), payload);
    }

    #[test]
    fn the_depth_limit_is_exact(payload in value()) {
        let message = call(&payload);
        let within = |max_depth| read_within(message.to_string(), MessageLimits { max_depth, ..Default::default() });
        prop_assert!(within(depth(&message)).is_ok());
        prop_assert!(within(depth(&message) - 1).unwrap_err().error.message.contains("maxDepth"));
    }
}

#[test]
fn endless_nesting_is_refused_without_using_the_stack() {
    for gap in ["", "\n"] {
        let nested = format!("{gap}{}{}", "[".repeat(1_000_000), "]".repeat(1_000_000));
        let bad = read(format!(r#"{{"jsonrpc":"2.0","id":4,"method":"m","params":{{"a":{nested}}}}}"#))
            .unwrap_err();
        assert!(bad.error.message.contains("maxDepth"), "{}", bad.error);
        assert_eq!(bad.id, Some(4.into()));
    }
}

#[test]
fn ids_and_numbers_come_back_as_they_were_sent() {
    for id in ["0", "\"1\"", "-1", "1.5", "\"\"", "9007199254740993", "123456789012345678901234567890"] {
        for body in [
            r#""method":"tools/call","params":{"arguments":{"n":9007199254740993,"x":1.10,"e":1e400}}"#,
            r#""result":{"structuredContent":{"n":18446744073709551617},"unknown":[-0.0]}"#,
        ] {
            let text = format!(r#"{{"jsonrpc":"2.0","id":{id},{body}}}"#);
            assert_eq!(read(&text).unwrap().to_json().text(), text);
        }
    }
}

#[test]
fn a_mark_and_white_space_around_a_message_are_ignored() {
    let message = read(b"\xEF\xBB\xBF {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"p\\u0069ng\"}\r").unwrap();
    assert!(matches!(message, Message::Request(_, request) if request.method == Method::Ping));
}

#[test]
fn what_is_no_request_is_refused_with_its_id() {
    let cases: [(&[u8], i64, &str); 12] = [
        (br#""method":"m","params":{"a":}"#, code::PARSE, "not JSON"),
        (b"\"method\":\"m\",\"params\":{\"a\":\"\xff\"}", code::PARSE, "UTF-8"),
        (b"\"method\":\"m\",\"params\":{\"a\":\"line\nbreak\"}", code::PARSE, "not JSON"),
        (br#""method":"m"} {"#, code::PARSE, "not JSON"),
        (br#""method":7"#, code::INVALID_REQUEST, "JSON-RPC"),
        (br#""method":"m","params":[1]"#, code::INVALID_REQUEST, "an object"),
        (br#""method":"m","method":"n""#, code::INVALID_REQUEST, "duplicate"),
        (
            br#""method":"m","params":{"name":"a","n\u0061me":"b"}"#,
            code::INVALID_REQUEST,
            "duplicate key `name`",
        ),
        (br#""method":"m","params":{"name":"a","Name":"b"}"#, code::INVALID_REQUEST, "duplicate key `Name`"),
        (br#""method":"m","params":{"_meta":{},"_meta":{}}"#, code::INVALID_REQUEST, "duplicate"),
        (br#""method":"m","params":{"_meta":{"k":1,"k":2}}"#, code::INVALID_REQUEST, "duplicate key `k`"),
        (br#""other":1"#, code::INVALID_REQUEST, "no method"),
    ];
    for (body, code, cause) in cases {
        let bad = read([br#"{"jsonrpc":"2.0","id":7,"#, body, b"}"].concat()).unwrap_err();
        assert_eq!((bad.id, bad.is_reply, bad.error.code), (Some(7.into()), false, code), "{}", bad.error);
        assert!(bad.error.message.contains(cause), "{}", bad.error);
    }
}

#[test]
fn a_request_needs_the_version_and_a_proper_id() {
    for head in [
        r#""id":1"#,
        r#""jsonrpc":"1.0","id":1"#,
        r#""jsonrpc":"2.0","id":null"#,
        r#""jsonrpc":"2.0","id":[1]"#,
    ] {
        assert_eq!(
            read(format!(r#"{{{head},"method":"ping"}}"#)).unwrap_err().error.code,
            code::INVALID_REQUEST
        );
    }
}

#[test]
fn a_broken_reply_is_known_as_a_reply_wherever_its_id_is() {
    for text in [r#"{"id":3,"result":{"a":NaN}}"#, r#"{"result":{"id":9,"a":NaN},"jsonrpc":"2.0","id":3}"#] {
        let bad = read(text).unwrap_err();
        assert_eq!((bad.id, bad.is_reply), (Some(3.into()), true), "{text}");
    }
}

#[test]
fn sloppy_replies_are_understood() {
    for (sent, meant) in [
        (r#"{"id":1,"result":null}"#, r#""id":1,"result":{}"#),
        (r#"{"id":1,"result":{"a":1,"a":2},"error":null}"#, r#""id":1,"result":{"a":2}"#),
        (r#"{"id":null,"error":"boom"}"#, r#""error":{"code":-32603,"message":"boom"}"#),
    ] {
        assert_eq!(read(sent).unwrap().to_json().text(), format!(r#"{{"jsonrpc":"2.0",{meant}}}"#));
    }
}

#[test]
fn each_message_of_a_batch_stands_alone() {
    let scanned = |text: &'static str| scan(&Bytes::from(text), &MessageLimits::default());
    let Ok(Packet::Batch(batch)) =
        scanned(r#"[{"jsonrpc":"2.0","id":1,"method":"ping"}, 5, {"method":"n"}]"#)
    else {
        panic!("not a batch")
    };
    assert!(matches!(batch[..], [Ok(Message::Request(..)), Err(_), Ok(Message::Notification(_))]));
    assert_eq!(scanned("[]").unwrap_err().error.code, code::INVALID_REQUEST);
}

#[test]
#[cfg(feature = "simd")]
fn half_a_surrogate_pair_decodes_as_the_replacement_character() {
    for (sent, meant) in [
        (r"a\ud83d", "a\u{fffd}"),
        (r"\ud83dabcdefg", "\u{fffd}abcdefg"),
        (r"\ude00\n", "\u{fffd}\n"),
        (r"\ud83d\u0041", "\u{fffd}A"),
        (r"\ud83d\ude00", "😀"),
    ] {
        assert_eq!(
            tool_result(&format!(r#"{{"content":[{{"type":"text","text":"{sent}"}}]}}"#)).text(),
            meant
        );
        assert_eq!(Json::parse(&format!("\"{sent}\"")).unwrap().as_str().unwrap(), meant);
    }
}

#[test]
fn typed_content_keeps_fractions_large_numbers_and_unknown_kinds() {
    let result = tool_result(
        r#"{"content":[{"type":"text","text":"a","annotations":{"priority":0.6}},{"type":"hologram","n":1}],
            "structuredContent":{"n":9007199254740993}}"#,
    );
    let [Content::Text(text), Content::Unknown(unknown)] = &result.content[..] else { panic!("{result:?}") };
    assert_eq!(text.annotations.as_ref().unwrap().priority, Some(0.6));
    assert_eq!(*unknown, json!({ "type": "hologram", "n": 1 }));
    assert_eq!(result.structured::<Value>().unwrap()["n"], 9_007_199_254_740_993_u64);
}
