//! A model API that follows a script, on whichever wire it is asked on.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

/// One reply. The last step of a script repeats for ever.
#[derive(Clone)]
pub enum Step {
    Say(&'static str),
    /// Tools by name, with their arguments as text.
    Call(Vec<(String, String)>),
    /// The stream of a `Say`, closed after its first text.
    Cut(&'static str),
    /// The same, left open.
    #[cfg_attr(not(unix), expect(dead_code, reason = "only the tests at a terminal use it"))]
    Stall(&'static str),
    /// A status, more header lines, and a body.
    Raw(u16, &'static str, String),
}

pub fn call(tool: &str, arguments: &str) -> Step {
    calls(&[(tool, arguments)])
}

pub fn calls(calls: &[(&str, &str)]) -> Step {
    Step::Call(calls.iter().map(|&(tool, arguments)| (tool.into(), arguments.into())).collect())
}

pub struct Provider {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Provider {
    pub fn start(script: impl IntoIterator<Item = Step>) -> Self {
        let script: Vec<_> = script.into_iter().collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = provider.requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                serve(stream.unwrap(), &script, &requests);
            }
        });
        provider
    }

    /// The bodies so far, each with its request line and headers under `head`.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(mut stream: TcpStream, script: &[Step], requests: &Mutex<Vec<Value>>) {
    let mut reader = BufReader::new(stream.try_clone().unwrap());
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut respond = |status: u16, headers: &str, body: &str| {
        write!(stream, "HTTP/1.1 {status} -\r\n{headers}Connection: close\r\n\r\n{body}").ok();
    };
    let Some(length) = head.iter().find_map(|line| line.strip_prefix("content-length: ")) else {
        return respond(200, "Content-Type: application/json\r\n", r#"{"data": [{"id": "the-only-one"}]}"#);
    };
    let mut request: Value = serde_json::from_reader(reader.by_ref().take(length.parse().unwrap())).unwrap();
    request["head"] = head.join("\n").into();
    let step = {
        let mut requests = requests.lock().unwrap();
        requests.push(request);
        &script[requests.len().min(script.len()) - 1]
    };
    let wire = match &head[0] {
        line if line.contains("/v1/messages") => anthropic,
        line if line.contains(":streamGenerateContent") => gemini,
        _ => openai,
    };
    let body = match step {
        Step::Raw(status, headers, body) => return respond(*status, headers, body),
        Step::Say(text) => wire(text, &[]).concat(),
        Step::Call(calls) => wire("", calls).concat(),
        Step::Cut(text) | Step::Stall(text) => wire(text, &[])[0].clone(),
    };
    respond(200, "Content-Type: text/event-stream\r\n", &body);
    if matches!(step, Step::Stall(_)) {
        reader.read_to_end(&mut Vec::new()).ok();
    }
}

pub fn data(frame: Value) -> String {
    format!("data: {frame}\n\n")
}

// Each wire gives a stream in two parts: up to the end of the text, and the rest. Every reply reads 100
// tokens and writes 10, and numbers its calls from 0, so ids repeat from one reply to the next.

fn openai(text: &str, calls: &[(String, String)]) -> [String; 2] {
    let delta = |delta: Value| data(json!({ "choices": [{ "delta": delta }] }));
    let mut rest = String::new();
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let (start, end) = arguments.split_at(arguments.len() / 2);
        let function = json!({ "name": name, "arguments": start });
        rest += &delta(
            json!({ "tool_calls": [{ "index": index, "id": format!("c{index}"), "function": function }] }),
        );
        rest += &delta(json!({ "tool_calls": [{ "index": index, "function": { "arguments": end } }] }));
    }
    let reason = if calls.is_empty() { "stop" } else { "tool_calls" };
    rest += &data(json!({ "choices": [{ "delta": {}, "finish_reason": reason }] }));
    rest += &data(json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 10 } }));
    [delta(json!({ "content": text })), rest + "data: [DONE]\n\n"]
}

fn anthropic(text: &str, calls: &[(String, String)]) -> [String; 2] {
    let event = |name: &str, frame: Value| format!("event: {name}\n{}", data(frame));
    let block = |start: Value, delta: Value| {
        event("content_block_start", json!({ "content_block": start }))
            + &event("content_block_delta", json!({ "delta": delta }))
            + &event("content_block_stop", json!({}))
    };
    let first = event("message_start", json!({ "message": { "usage": { "input_tokens": 100 } } }))
        + &block(json!({ "type": "thinking" }), json!({ "signature": "signed-thought" }))
        + &block(json!({ "type": "text" }), json!({ "text": text }));
    let mut rest = String::new();
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let start = json!({ "type": "tool_use", "id": format!("c{index}"), "name": name });
        rest += &block(start, json!({ "partial_json": arguments }));
    }
    let reason = if calls.is_empty() { "end_turn" } else { "tool_use" };
    rest += &event(
        "message_delta",
        json!({ "delta": { "stop_reason": reason }, "usage": { "output_tokens": 10 } }),
    );
    [first, rest + &event("message_stop", json!({}))]
}

fn gemini(text: &str, calls: &[(String, String)]) -> [String; 2] {
    let parts = calls.iter().map(|(name, arguments)| {
        let arguments = serde_json::from_str(arguments).unwrap_or(json!(arguments));
        json!({ "functionCall": { "name": name, "args": arguments }, "thoughtSignature": "signed-thought" })
    });
    let last = json!({ "content": { "parts": parts.collect::<Vec<_>>() }, "finishReason": "STOP" });
    let usage = json!({ "promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110 });
    [
        data(json!({ "candidates": [{ "content": { "parts": [{ "text": text }] } }] })),
        data(json!({ "candidates": [last], "usageMetadata": usage })),
    ]
}
