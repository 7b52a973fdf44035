use trunkline_macros::{prompt, resource, tool};

#[tool(readonly)]
fn unknown_option() {}

#[tool(read_only, destructive)]
fn two_effects() {}

#[tool]
fn borrowed(text: &str) {}

#[tool]
fn generic<T>(value: T) {}

#[prompt]
fn pattern((a, b): (String, String)) {}

#[resource]
fn no_uri() {}

#[resource("note://{name}")]
fn wrong_variable(title: String) {}

struct Notes;

impl Notes {
    #[tool]
    fn method(&self) {}
}

fn main() {}
