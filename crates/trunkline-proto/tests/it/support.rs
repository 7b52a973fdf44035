use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use trunkline_proto::{Json, Message, MessageLimits, Object, Packet, Unreadable, scan};

/// The same cases in every run.
pub fn seeded() -> Config {
    Config { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Text that is thick with what JSON, SSE and headers treat specially.
pub fn text() -> impl Strategy<Value = String> {
    "[\\[\\]{}\"\\\\:,=?/% \r\n\t\u{0}a-cé世😀]{0,12}"
}

pub fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(6, 40, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

pub fn read_within(text: impl AsRef<[u8]>, limits: MessageLimits) -> Result<Message, Unreadable> {
    match scan(&Bytes::copy_from_slice(text.as_ref()), &limits)? {
        Packet::One(message) => Ok(message),
        Packet::Batch(batch) => panic!("a batch: {batch:?}"),
    }
}

pub fn read(text: impl AsRef<[u8]>) -> Result<Message, Unreadable> {
    read_within(text, MessageLimits::default())
}

pub fn object(value: Value) -> Object {
    Json::from(value).to_object().expect("an object")
}

pub fn tree(object: Object) -> Value {
    object.to_json().to_value()
}
