use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::prelude::*;
use trunkline::types::{ElicitResult, Elicitation, Filter};
use trunkline_testkit::example;

use crate::{changing_tools, data, python_app, refused, text, updated};

/// A client whose person agrees or not, and the questions that they were asked.
async fn connect(address: &str, flag: &str, agrees: bool) -> (Client, Arc<Mutex<Vec<String>>>) {
    let map = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/modbus/boiler.json");
    let questions = Arc::new(Mutex::new(Vec::new()));
    let asked = questions.clone();
    let client = Client::builder().on_elicit(move |question| {
        let (Elicitation::Form { message, .. } | Elicitation::Url { message, .. }) = question;
        asked.lock().push(message);
        async move {
            Ok(if agrees {
                ElicitResult::accept(json!({ "confirm": true }))
            } else {
                ElicitResult::decline()
            })
        }
    });
    (client.connect(&format!("{:?} {map:?} {address} {flag}", example("modbus"))).await.unwrap(), questions)
}

#[tokio::test]
async fn each_kind_of_point_is_read_and_scaled() {
    let boiler = python_app("boiler");
    let (client, _) = connect(boiler.address(), "", true).await;
    assert!(changing_tools(&client).await.is_empty());
    let expected =
        json!({ "outside": -21.7, "pressure": 1.7, "energy": 131_077.0, "pump": false, "flame": true });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&data(&client, "read_point", json!({ "name": name })).await["value"], value, "{name}");
    }
    assert_eq!(client.resources().await.unwrap().len(), 7);
    let read = client.read("modbus://points/setpoint").await.unwrap();
    assert_eq!(read.contents[0].text.as_deref(), Some(r#"{"name":"setpoint","value":55.0,"unit":"°C"}"#));
    let address = boiler.address().to_owned();
    boiler.stop();
    refused(&client, "read_point", json!({ "name": "pump" }), &address).await;
}

#[tokio::test]
async fn a_write_is_checked_then_confirmed_then_announced() {
    let boiler = python_app("boiler");
    let (wary, _) = connect(boiler.address(), "--write", false).await;
    let mut notices = wary.listen(Filter::resources(["modbus://points/setpoint"])).await.unwrap();
    updated(&mut notices).await;
    assert!(
        text(&wary, "write_point", json!({ "name": "setpoint", "value": 70 })).await.contains("declined")
    );

    let (client, questions) = connect(boiler.address(), "--write", true).await;
    for (name, value, why) in
        [("setpoint", 80.1, "range"), ("bias", 0.2, "steps"), ("outside", 1.0, "read-only")]
    {
        refused(&client, "write_point", json!({ "name": name, "value": value }), why).await;
    }
    for (name, value, shown) in
        [("setpoint", 61.3, "61.3 °C"), ("bias", -2.5, "-2.5 K"), ("pump", 1.0, "true")]
    {
        let written = text(&client, "write_point", json!({ "name": name, "value": value })).await;
        assert_eq!(written, format!("{name} now reads {shown}"));
    }
    assert_eq!(questions.lock().len(), 3);
    assert_eq!(questions.lock()[0], "Set setpoint from 55.0 to 61.3 °C?");
    assert_eq!(updated(&mut notices).await, "modbus://points/setpoint");
}
