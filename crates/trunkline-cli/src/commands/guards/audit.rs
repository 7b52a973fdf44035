use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use trunkline_guard::{AuditEntry, AuditPage, AuditQuery, Outcome, Verification, method};
use trunkline_proto::{Json, Object};

use super::admin::{Admin, Common};
use super::{row, shown_time};
use crate::exit::finding;
use crate::terminal;

const SHOWN_BY_DEFAULT: usize = 50;
const SHOWN_ARGUMENT_CHARS: usize = 120;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    common: Common,
    /// Only this user's calls. Names take * for any text
    #[arg(long)]
    user: Option<String>,
    /// Only the calls of this tool, prompt or resource
    #[arg(long)]
    tool: Option<String>,
    /// Only the calls to this server
    #[arg(long)]
    server: Option<String>,
    /// ok, error, denied, limited, asked, task, cancelled or unknown
    #[arg(long, value_parser = outcome)]
    outcome: Option<Outcome>,
    /// From this time on: 2h, 7d, 2027-01-31 or 2027-01-31T09:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<i64>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<i64>,
    /// Only the latest so many. The default is 50, or all with --json or --since
    #[arg(long, short = 'n', value_name = "COUNT", visible_alias = "limit")]
    last: Option<usize>,
    /// Keep printing calls as they end
    #[arg(long, short)]
    follow: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the hash chain for edits and gaps
    #[command(after_help = "Example: trunkline audit verify --config mcp.json")]
    Verify {
        /// A head that an earlier check printed, which must still be in the log
        #[arg(long)]
        head: Option<String>,
    },
    /// Delete old records. The chain still verifies
    #[command(after_help = "Example: trunkline audit prune --before 90d")]
    Prune {
        /// Those from before this time: 90d, 2027-01-31 or 2027-01-31T09:00Z
        #[arg(long, value_name = "TIME", value_parser = moment, visible_alias = "older-than")]
        before: i64,
    },
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { action, common, user, tool, server, outcome, since, until, last, follow } = self;
        let json = common.json;
        let last = last.or((!json && since.is_none()).then_some(SHOWN_BY_DEFAULT));
        let query = AuditQuery { user, tool, server, outcome, since, until, last, ..AuditQuery::default() };
        let work = async |admin: &Admin| match action {
            None => show(admin, query, follow, json).await,
            Some(Action::Verify { head }) => verify(admin, head, json).await,
            Some(Action::Prune { before }) => {
                let calls: u64 = admin
                    .get(method::PRUNE, Object::new().with("before", Json::of(&before)), "calls")
                    .await?;
                eprintln!("Deleted {calls} calls from before {}.", shown_time(before));
                Ok(())
            }
        };
        common.with_admin(work).await
    }
}

async fn show(admin: &Admin, mut query: AuditQuery, follow: bool, json: bool) -> Result<()> {
    loop {
        let page: AuditPage = admin.ask(method::AUDIT, Object::of(&query)).await?.decode()?;
        // When following, a call is printed once it has ended.
        for call in page.calls.iter().filter(|call| !follow || call.outcome != Outcome::Unknown) {
            if json { terminal::json(Json::of(call))? } else { row(describe(call))? }
        }
        (query.last, query.after, query.head) = (None, page.next, Some(page.head));
        if page.next.is_none() {
            if !follow {
                return Ok(());
            }
            (query.follow, query.after, query.head) = (true, Some(page.head), None);
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }
}

fn describe(call: &AuditEntry) -> String {
    let AuditEntry { id, user, tool, .. } = call;
    let outcome = Json::of(&call.outcome);
    let notes = [
        outcome.as_str().map(Into::into),
        call.duration_ms.map(|duration| format!("{duration:.1} ms")),
        call.rule.as_ref().map(|rule| format!("by {rule}")),
        call.approved_by.as_ref().map(|by| format!("approved by {by}")),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    let whole = call.arguments.as_str().unwrap_or(call.arguments.text().into());
    let arguments: String = whole.chars().take(SHOWN_ARGUMENT_CHARS).collect();
    let more = if arguments.len() < whole.len() { "…" } else { "" };
    format!("{}  {id}  {user}  {tool}  {}  {arguments}{more}", shown_time(call.time), notes.join(", "))
}

async fn verify(admin: &Admin, head: Option<String>, json: bool) -> Result<()> {
    let found: Verification =
        admin.ask(method::VERIFY, Object::new().with_some("head", head)).await?.decode()?;
    match &found.head {
        _ if json => terminal::json(Json::of(&found))?,
        _ if !found.faults.is_empty() => found.faults.iter().try_for_each(row)?,
        Some(head) => row(format_args!("The chain holds: {} calls, head {head}", found.calls))?,
        None => row("The log is empty.")?,
    }
    if found.faults.is_empty() { Ok(()) } else { Err(finding()) }
}

fn outcome(text: &str) -> Result<Outcome, &'static str> {
    Json::string(text)
        .decode()
        .map_err(|_| "use ok, error, denied, limited, asked, task, cancelled or unknown")
}

/// A time, a date in UTC, or a span back from now.
fn moment(text: &str) -> Result<i64, &'static str> {
    let ago = || Timestamp::now().to_zoned(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs());
    let in_utc = || text.parse::<civil::DateTime>()?.to_zoned(TimeZone::UTC);
    let moment = text.parse().or_else(|_| ago().or_else(|_| in_utc()).map(|zoned| zoned.timestamp()));
    moment.map(Timestamp::as_millisecond).map_err(|_| "write it as 2h, 7d, 2027-01-31 or 2027-01-31T09:00Z")
}
