//! One server's entry, in any application's spelling.

use std::time::Duration;

use trunkline_secrets::{Secret, secrets_in, secrets_in_args};

use super::dialect::TimeUnit;
use super::layout::Found;
use super::variables::{Mode, Variables};
use super::{Notes, launch, restrictions};
use crate::error::Result;
use crate::model::{Off, ServerEntry};
use crate::node::Node;
use crate::settings::ServerSettings;

impl<'a> Found<'a> {
    /// Reads the entry. A fault in it turns off this server, and no other.
    pub(super) fn server(&self, settings: ServerSettings, notes: &mut Notes) -> ServerEntry {
        let mut server = self.blank(settings);
        let outcome = match self.is_disabled() {
            Ok(true) => Ok(()),
            Ok(false) => self.read_into(&mut server, &mut self.variables(Mode::Fill, notes)),
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            server.launch = Err(Off::Broken(error.0));
        }
        server
    }

    /// The credentials that stand in the entry of a server that is off. Another server may read the file.
    pub(super) fn written_secrets(&self) -> Vec<Secret> {
        let maps = self.node.any(&["env", "headers", "http_headers"]);
        let named =
            maps.flat_map(|map| map.members().unwrap_or_default()).chain(self.node.any(&launch::URL_KEYS));
        let named = named.flat_map(|node| secrets_in(node.key(), &node.text().unwrap_or_default()));
        let args = self.node.get("args").and_then(|args| args.texts().ok()).unwrap_or_default();
        named.chain(secrets_in_args(&args)).collect()
    }

    pub(super) fn is_disabled(&self) -> Result<bool> {
        Ok(self.switched_off || restrictions::is_disabled(&self.node)?)
    }

    pub(super) fn variables<'v>(&self, mode: Mode, notes: &'v mut Notes) -> Variables<'v>
    where
        'a: 'v,
    {
        Variables { file: self.file, environment: self.environment, mode, notes, own: Vec::new() }
    }

    pub(super) fn blank(&self, settings: ServerSettings) -> ServerEntry {
        ServerEntry {
            name: self.node.key().into(),
            place: self.node.place(),
            launch: Err(Off::Disabled),
            start_timeout: None,
            call_timeout: None,
            settings,
        }
    }

    pub(super) fn read_into(&self, server: &mut ServerEntry, variables: &mut Variables) -> Result<()> {
        let entry = &self.node;
        if server.name.trim().is_empty() || server.name.contains(char::is_control) {
            return Err(entry.error("a server needs a name, without control characters"));
        }
        entry.refuse_repeats()?;
        restrictions::apply(entry, &mut server.settings, variables.notes)?;
        server.settings.exclude.extend(self.denied.iter().cloned());
        server.start_timeout =
            duration(entry, "startup_timeout_sec", 1.0)?.or(duration(entry, "startup_timeout_ms", 1e-3)?);
        server.call_timeout = call_timeout(self, variables.notes)?;
        server.launch = Ok(launch::read(entry, variables)?);
        Ok(())
    }
}

fn call_timeout(found: &Found, notes: &mut Notes) -> Result<Option<Duration>> {
    let entry = &found.node;
    let explicit = duration(entry, "tool_timeout_sec", 1.0)?;
    let (None, Some(as_seconds)) = (explicit, duration(entry, "timeout", 1.0)?) else { return Ok(explicit) };
    Ok(Some(match (found.file.dialect.timeout, as_seconds.as_secs()) {
        (TimeUnit::Seconds, _) | (TimeUnit::Unknown, ..1000) => as_seconds,
        (TimeUnit::Unknown, 1000..=3600) => {
            let advice = "read as milliseconds. For seconds, write `tool_timeout_sec`.";
            notes.warnings.push(entry.error_at(&["timeout".into()], advice).0);
            as_seconds / 1000
        }
        _ => as_seconds / 1000,
    }))
}

/// The time under `key`, whose unit is `seconds` long. Zero sets no time.
fn duration(entry: &Node, key: &str, seconds: f64) -> Result<Option<Duration>> {
    const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);
    let Some(node) = entry.get(key) else { return Ok(None) };
    let number = node.text().ok().and_then(|text| text.trim().parse::<f64>().ok());
    match number.and_then(|number| Duration::try_from_secs_f64(number * seconds).ok()) {
        Some(time) => Ok(Some(time.min(LONGEST)).filter(|time| !time.is_zero())),
        None => Err(node.error("expected a number that is not negative")),
    }
}
