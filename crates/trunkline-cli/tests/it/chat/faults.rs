//! What providers and models get wrong.

use serde_json::json;
use trunkline_testkit::free_port;

use super::provider::Step::{Cut, Raw, Say};
use super::provider::{call, calls, data};
use super::{MODELS, Rig, Run, assert_has};

const AT_ONCE: &str = "Retry-After: 0\r\n";

#[test]
fn a_cut_stream_is_asked_for_again_and_its_text_is_dropped() {
    for model in MODELS {
        let rig = Rig::new([Cut("Half an ans"), Say("A whole answer.")]);
        rig.ask("hi", &["--model", model]).answered("A whole answer.");
        let [_, again] = &rig.provider.requests()[..] else { panic!("{model}: not two requests") };
        assert!(!again.to_string().contains("Half an ans"), "{again}");
    }
}

#[test]
fn a_call_in_a_cut_stream_does_not_run() {
    let order =
        json!({ "index": 0, "id": "a", "function": { "name": "order", "arguments": r#"{"item":"tea"}"# } });
    let cut = data(json!({ "choices": [{ "delta": { "tool_calls": [order] } }] }));
    let rig = Rig::new([Raw(200, "", cut), Say("Done.")]);
    rig.ask("hi", &["--allow", "*"]).answered("Done.");
    assert!(rig.shop.orders().is_empty());
}

#[test]
fn a_429_is_waited_out() {
    for model in MODELS {
        let busy = Raw(429, "Retry-After: 0.25\r\n", r#"{"error": {"message": "Slow down"}}"#.into());
        let run = Rig::new([busy, Say("Done.")]).ask("hi", &["--model", model, "--json"]);
        let retries = run.events("retry");
        assert_eq!((retries.len(), &retries[0]["seconds"]), (1, &json!(0.25)), "{run:?}");
        assert_has(&retries[0]["reason"], "HTTP 429: Slow down");
        assert_eq!(run.events("done")[0]["text"], "Done.");
    }
}

#[test]
fn an_overload_inside_a_stream_is_retried() {
    let overloaded = data(json!({ "error": { "type": "overloaded_error", "message": "Overloaded" } }));
    let rig = Rig::new([Raw(200, "", format!("event: error\n{overloaded}")), Say("Done.")]);
    rig.ask("hi", &["--model", "claude-test"]).answered("Done.");
}

#[test]
fn retries_end() {
    let rig = Rig::new([Raw(503, AT_ONCE, "Loading".into())]);
    rig.ask("hi", &[]).failed(3, "HTTP 503: Loading");
    assert_eq!(rig.provider.requests().len(), 5);
}

#[test]
fn a_refused_key_is_named_but_not_shown_and_a_providers_key_is_not_sent() {
    let rig = Rig::new([Raw(401, AT_ONCE, "Bad key sk-own-123".into())]);
    let keys = [("TRUNKLINE_API_KEY", "sk-own-123"), ("OPENAI_API_KEY", "sk-hosted")];
    let run = Run::of(rig.chat().args(["-p", "hi"]).envs(keys));
    run.failed(3, "Bad key <key>. Set TRUNKLINE_API_KEY");
    let [request] = &rig.provider.requests()[..] else { panic!("a 401 was retried") };
    assert_has(&request["head"], "Bearer sk-own-123");
}

#[test]
fn what_is_missing_is_named() {
    let rig = Rig::new([Say("Unused.")]);
    let run = |flags: &[&str]| Run::of(rig.trunkline().args(["chat", &rig.target, "-p", "hi"]).args(flags));
    run(&[]).failed(2, "--model");
    run(&["--model", "claude-sonnet-4-5"]).failed(2, "set ANTHROPIC_API_KEY");
    let nobody = format!("http://127.0.0.1:{}", free_port());
    run(&["--base-url", &nobody]).failed(3, "refused");
    let no_server = ["chat", "no-such-program-here", "--base-url", &rig.provider.url, "-p", "hi"];
    Run::of(rig.trunkline().args(no_server)).failed(3, "no-such-program-here");
    std::fs::write(rig.home.path().join("unset.json"), r#"{"mcpServers": {"a": {"command": "${UNSET}"}}}"#)
        .unwrap();
    let unset = ["chat", "unset.json", "--base-url", &rig.provider.url, "-p", "hi"];
    Run::of(rig.trunkline().args(unset)).failed(2, "UNSET is not set");
}

#[test]
fn mistakes_go_back_to_the_model() {
    for model in MODELS {
        let mistakes = [("price", r#"{"item": "te"#), ("order", r#"{"item": 5}"#), ("steal", "{}")];
        let rig = Rig::new([calls(&mistakes), Say("Sorry.")]);
        // Nothing allows `order`, so this also shows that arguments are checked before anyone is asked.
        rig.ask("hi", &["--model", model]).answered("Sorry.");
        for words in
            ["not a valid JSON object", "is not of type", "There is no tool `steal`. The tools are: "]
        {
            assert_has(&rig.provider.requests()[1], words);
        }
    }
}

#[test]
fn an_endless_loop_meets_the_limit_on_turns_or_on_tokens() {
    for (flags, requests, words) in [
        (&[][..], 25, "--max-turns"),
        (&["--max-turns", "2"], 2, "--max-turns"),
        (&["--max-tokens", "300"], 3, "--max-tokens"),
    ] {
        let rig = Rig::new([call("price", r#"{"item": "tea"}"#)]);
        rig.ask("hi", flags).failed(1, words);
        assert_eq!(rig.provider.requests().len(), requests);
    }
}

#[test]
fn endless_text_meets_the_limit_on_tokens() {
    let babble = data(json!({ "choices": [{ "delta": { "content": "and " } }] })).repeat(5000);
    let run = Rig::new([Raw(200, "", babble)]).ask("hi", &["--max-tokens", "100", "--json"]);
    let done = &run.events("done")[0];
    assert_eq!((&done["stop"], &done["usage"]["outputTokens"]), (&json!("token_limit"), &json!(101)));
}

#[test]
fn a_vast_call_index_is_only_a_number() {
    let function = json!({ "name": "price", "arguments": r#"{"item": "tea"}"# });
    let delta = json!({ "tool_calls": [{ "index": u32::MAX, "function": function }] });
    // Like some servers, this one also gives no id and no `[DONE]`.
    let reply = data(json!({ "choices": [{ "delta": delta, "finish_reason": "tool_calls" }] }));
    let rig = Rig::new([Raw(200, "", reply), Say("Done.")]);
    rig.ask("hi", &[]).answered("Done.");
    let [result] = &rig.results()[..] else { panic!("not one result") };
    assert_has(result, "tea costs 7 coins");
}

#[test]
fn too_many_calls_are_refused() {
    let rig = Rig::new([calls(&[("order", r#"{"item": "tea"}"#); 129])]);
    rig.ask("hi", &["--allow", "*"]).failed(3, "over 128 tool calls");
    assert!(rig.shop.orders().is_empty());
}
