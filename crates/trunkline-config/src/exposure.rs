//! The ways in which a config shows a secret to others than its server.

use std::collections::HashSet;

use trunkline_secrets::{Secret, secrets_in_args};
use url::{Host, Url};

use crate::model::{Config, Launch};

impl Config {
    /// A warning for each secret that others can see on its way to a server.
    pub fn exposures(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for entry in &self.servers {
            let (texts, named, how): (Vec<&str>, _, _) = match &entry.launch {
                Ok(Launch::Command { args, .. }) => (
                    args.iter().map(String::as_str).collect(),
                    secrets_in_args(args),
                    "on its command line, where other users of this machine can see it. Pass it in `env` if you can",
                ),
                Ok(launch @ Launch::Url { url, .. }) if is_in_the_clear(url) => (
                    launch.texts().collect(),
                    launch.secrets(),
                    "over http://, where others on the network can see it. Use https://",
                ),
                _ => continue,
            };
            let is_there =
                |secret: &&Secret| secret.is_distinct() && texts.iter().any(|it| it.contains(secret.value()));
            let mut seen = HashSet::new();
            let exposed =
                self.secrets.iter().filter(is_there).chain(&named).filter(|it| seen.insert(it.value()));
            warnings.extend(
                exposed.map(|it| {
                    format!("{}: `{}` gets the secret {} {how}", entry.place, entry.name, it.name())
                }),
            );
        }
        warnings
    }
}

fn is_in_the_clear(url: &str) -> bool {
    let is_local = |host: Host<&str>| match host {
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    Url::parse(url).is_ok_and(|url| url.scheme() == "http" && !url.host().is_some_and(is_local))
}
