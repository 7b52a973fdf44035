//! Whatever the config, no route leads to a target that is denied or blocked.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use trunkline::types::Filter;
use trunkline::{Client, Revision, RpcError};

use super::{bearer, mock};
use crate::gateway::{Place, eventually};

#[derive(Clone, Debug)]
struct Case {
    is_group: bool,
    prefix: Option<&'static str>,
    is_renamed: bool,
    has_search: bool,
    is_legacy: bool,
    is_block: bool,
    /// `server`, `user` or `tool`.
    kind: &'static str,
    /// Which of that thing's names the restriction uses.
    name: usize,
    is_shouted: bool,
}

prop_compose! {
    fn cases()(
        switches in any::<[bool; 6]>(),
        prefix in select(&[None, Some("p"), Some("")][..]),
        kind in select(&["server", "user", "tool"][..]),
        name in 0..12_usize,
    ) -> Case {
        let [is_group, is_renamed, has_search, is_legacy, is_block, is_shouted] = switches;
        Case { is_group, prefix, is_renamed, has_search, is_legacy, is_block, kind, name, is_shouted }
    }
}

impl Case {
    fn servers(&self) -> &[&str] {
        if self.is_group { &["one", "two", "docs"] } else { &["one"] }
    }

    /// Every name for something that the server calls `original`.
    fn names(&self, original: &str) -> Vec<String> {
        let prefix = self.prefix.unwrap_or(self.servers().last().unwrap());
        let under = |prefix: &str, name: &str| {
            if prefix.is_empty() { name.into() } else { format!("{prefix}__{name}") }
        };
        let mut names: Vec<_> =
            self.servers().iter().chain([&prefix]).map(|it| under(it, original)).collect();
        names.extend((self.is_renamed && original == "work").then(|| under(prefix, "toil")));
        names
    }

    fn restricted_name(&self) -> String {
        let names = match self.kind {
            "server" => self.servers().iter().map(|name| name.to_string()).chain(["o*".into()]).collect(),
            "user" => ["ada", "group:interns", "a*"].map(String::from).into(),
            _ => [self.names("work"), vec!["*work".into()]].concat(),
        };
        let name = &names[self.name % names.len()];
        if self.is_shouted { name.to_uppercase() } else { name.clone() }
    }

    fn configure(&self, place: &Place, rules: Value) {
        let (mut servers, group) = (json!({ "one": mock("one") }), self.is_group.then_some("docs"));
        let rename = if self.is_renamed { json!({ "work": "toil" }) } else { json!({}) };
        let mut own = json!({ "one": { "group": group, "prefix": self.prefix, "rename": rename } });
        if self.is_group {
            (servers["two"], own["two"]) = (mock("two"), json!({ "group": group }));
        }
        place.configure(servers, json!({ "servers": own, "search": self.has_search, "rules": rules }));
    }

    /// Tries each route, and gives the outcomes.
    async fn try_routes(&self, client: &Client, task: &str) -> Vec<Result<(), String>> {
        fn outcome<T>(route: &str, reply: Result<T, RpcError>) -> Result<(), String> {
            reply.map(drop).map_err(|error| format!("{route}: {error}"))
        }
        let mut outcomes = Vec::new();
        for name in self.names("work") {
            outcomes.push(outcome(&name, client.call(&name, json!({})).await));
            outcomes.push(outcome(&name, client.start_task(&name, json!({})).await));
            if self.has_search {
                let reply = client.call("call_tool", json!({ "name": name })).await;
                outcomes.push(reply.ok().filter(|result| !result.is_error).map(drop).ok_or(name));
            }
        }
        // A legacy client asks for a task only of a tool that it has seen in the list.
        if !(self.is_legacy && self.has_search) {
            outcomes.push(outcome("the task", client.task(task).await));
        }
        if !self.is_legacy {
            let _ = client.listen(Filter { task_ids: vec![task.into()], ..Filter::default() }).await;
        }
        if self.kind != "tool" {
            for name in self.names("note") {
                outcomes.push(outcome(&name, client.prompt(&name, json!({})).await));
                outcomes.push(outcome(&name, client.complete(&name, "x", "").await));
            }
            let qualified = format!("trunkline://{}/note://all/c", self.servers().last().unwrap());
            for uri in ["note://all/a", "note://all/b", &qualified] {
                outcomes.push(outcome(uri, client.read(uri).await));
                let _ = client.listen(Filter::resources([uri.to_owned()])).await;
            }
            outcomes.push(outcome("the template", client.complete("note://all/{name}", "name", "").await));
        }
        outcomes
    }

    async fn run(&self) {
        let place = Place::new(json!({}), json!({}));
        self.configure(&place, json!([]));
        // The gateway polls a task that nobody else does, to record its end. This keeps that out of the ledger.
        place.write("interval", "60000");
        let (key, gateway) = (place.key("ada --group interns"), place.serve_with_tokens(&[]));
        let revision = if self.is_legacy { Revision::LATEST_LEGACY } else { Revision::LATEST };
        let client = bearer(&key).revision(revision).connect(gateway.url()).await.unwrap();
        let tool = self.names("work").pop().unwrap();
        let task = client.start_task(&tool, json!({})).await.unwrap().task_id;
        self.try_routes(&client, &task)
            .await
            .into_iter()
            .for_each(|it| it.expect("it works before the restriction"));

        let name = self.restricted_name();
        if self.is_block {
            place.succeed(&format!("block {} {name}", self.kind));
        } else {
            let key = if self.kind == "user" { "who".into() } else { format!("{}s", self.kind) };
            self.configure(&place, json!([{ "tools": "*echo", "who": "nobody", "action": "allow" }, { key: name, "action": "deny" }]));
        }
        eventually("it is in force", async || client.call(&tool, json!({})).await.is_err()).await;
        let is_routed = |line: &&str| {
            let method = serde_json::from_str::<Value>(line).unwrap()["method"].to_string();
            ["call", "get", "read", "complete", "/subscribe", "result"].iter().any(|it| method.contains(it))
        };
        let reached =
            || ["one", "two"].map(|it| place.read(&format!("{it}.ledger")).lines().filter(is_routed).count());
        // A cancelled task is looked at once, on its way to being cancelled.
        let tasks = || place.audit().iter().filter(|call| call["outcome"] == "task").count();
        eventually("the block has cancelled the tasks", async || !self.is_block || tasks() == 0).await;
        let before = reached();
        let outcomes = self.try_routes(&client, &task).await;
        assert!(outcomes.iter().all(Result::is_err), "{outcomes:?}");
        assert_eq!(reached(), before);
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(16), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn no_route_reaches_a_denied_or_blocked_target(case in cases()) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(case.run());
    }
}
