use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{Schema, TYPES};

fn number() -> impl Strategy<Value = Value> {
    let big = 1_u64 << 53;
    let numbers = json!([-1, 0, -0.0, 1, 1.0, 1.5, 2, big, big + 1, big as f64, u64::MAX, i64::MIN, 1e300]);
    select(numbers.as_array().unwrap().clone())
}

fn scalar() -> impl Strategy<Value = Value> {
    prop_oneof![number(), select(json!([null, true, "", "a", "ab", "北京"]).as_array().unwrap().clone())]
}

fn few<T: Strategy>(item: T) -> impl Strategy<Value = Vec<T::Value>> {
    prop::collection::vec(item, 1..4)
}

fn members(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec((select(&["a", "b", "c"][..]), value), 0..3).prop_map(Value::from_iter)
}

fn value() -> impl Strategy<Value = Value> {
    scalar().prop_recursive(2, 8, 3, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), members(inner)]
    })
}

fn schema() -> impl Strategy<Value = Value> {
    any::<bool>().prop_map(Value::from).prop_recursive(3, 64, 3, |inner| {
        let bounds = &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"][..];
        let sizes = &["minLength", "maxLength", "minItems", "maxItems"][..];
        let lists = &["allOf", "anyOf", "oneOf", "prefixItems"][..];
        let keyword = prop_oneof![
            prop::sample::subsequence(&TYPES[..], 1..5).prop_map(|types| ("type", json!(types))),
            scalar().prop_map(|value| ("const", value)),
            few(scalar()).prop_map(|values| ("enum", json!(values))),
            (select(bounds), number()),
            (select(sizes), (0..3).prop_map(Value::from)),
            select(&["a", "b"][..]).prop_map(|name| ("required", json!([name]))),
            members(inner.clone()).prop_map(|named| ("properties", named)),
            (select(&["items", "additionalProperties"][..]), inner.clone()),
            (select(lists), few(inner).prop_map(Value::from)),
        ];
        few(keyword).prop_map(Value::from_iter)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_agrees_with_the_full_validator(schema in schema(), values in prop::collection::vec(value(), 8)) {
        let (plain, full) = (Schema::read(&schema).unwrap(), jsonschema::validator_for(&schema).unwrap());
        for value in values {
            prop_assert_eq!(plain.faults(&value, 5).is_empty(), full.is_valid(&value), "{} on {}", schema, value);
        }
    }
}

#[test]
fn what_it_cannot_check_is_refused_at_any_depth() {
    for (schema, keyword) in [
        (json!({ "properties": { "a": { "items": { "pattern": "^a" } } } }), "pattern"),
        (json!({ "anyOf": [true, { "$ref": "#" }] }), "$ref"),
        (json!({ "additionalProperties": { "multipleOf": 2 }, "properties": {} }), "multipleOf"),
        (json!({ "items": { "uniqueItems": true }, "prefixItems": [true] }), "uniqueItems"),
        (json!({ "$schema": "http://json-schema.org/draft-07/schema#" }), "$schema"),
        (json!({ "enum": [[1]] }), "enum"),
        (json!({ "minimum": "1" }), "minimum"),
    ] {
        assert_eq!(Schema::read(&schema).err(), Some(keyword));
    }
}
