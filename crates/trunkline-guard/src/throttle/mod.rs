//! Rate and concurrency limits. The counts outlive a reload of the config.

mod fleet;
mod local;

use std::sync::Arc;
use std::time::{Duration, Instant};

use trunkline_config::settings::RateSettings;
use trunkline_proto::{Object, RpcError};
use trunkline_store::Store;

/// Whose calls one limit counts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    pub user: Option<String>,
    pub server: Option<String>,
}

pub type Limit<'a> = (Scope, &'a RateSettings);

/// Where calls are counted.
pub enum Throttle {
    Local(local::Throttle),
    Fleet(Arc<fleet::Throttle>),
}

/// A call's place among those in progress.
pub enum Slot<'a> {
    Local(local::Slot<'a>),
    Fleet(fleet::Slot<'a>),
}

/// A limit on calls a minute.
struct Rate<'a> {
    scope: &'a Scope,
    per_minute: u32,
    /// The time that each call uses up.
    interval: Duration,
    /// How much time may be used up in advance.
    credit: Duration,
}

/// A limit on calls in progress.
struct Room<'a> {
    scope: &'a Scope,
    most: u32,
}

pub fn is_set(settings: &RateSettings) -> bool {
    settings.calls_per_minute.is_some() || settings.concurrent.is_some()
}

impl Throttle {
    pub async fn open(store: &Store) -> trunkline_store::Result<Self> {
        Ok(match store.is_shared() {
            true => Self::Fleet(fleet::Throttle::open(store.clone()).await?),
            false => Self::Local(local::Throttle::default()),
        })
    }

    /// Counts a call against every rate, or against none: a user who is refused uses up nothing of the server's.
    pub async fn spend(&self, limits: &[Limit<'_>]) -> Result<(), RpcError> {
        let rates = rates(limits);
        match self {
            _ if rates.is_empty() => Ok(()),
            Self::Local(throttle) => throttle.spend(&rates, Instant::now()),
            Self::Fleet(throttle) => Box::pin(throttle.spend(&rates)).await,
        }
    }

    /// Takes back what [`Self::spend`] has counted, for a call that another limit has refused.
    pub async fn refund(&self, limits: &[Limit<'_>]) {
        match self {
            Self::Local(throttle) => throttle.refund(&rates(limits)),
            Self::Fleet(throttle) => Box::pin(throttle.refund(&rates(limits))).await,
        }
    }

    /// Takes a place under every limit on calls in progress, or under none.
    pub async fn enter<'a>(&'a self, limits: &'a [Limit<'_>]) -> Result<Option<Slot<'a>>, RpcError> {
        let room = |(scope, settings): &'a Limit| Some(Room { scope, most: settings.concurrent?.get() });
        let rooms: Vec<_> = limits.iter().filter_map(room).collect();
        Ok(match self {
            _ if rooms.is_empty() => None,
            Self::Local(throttle) => Some(Slot::Local(throttle.enter(rooms, Instant::now())?)),
            Self::Fleet(throttle) => Some(Slot::Fleet(Box::pin(throttle.enter(&rooms)).await?)),
        })
    }
}

impl Slot<'_> {
    /// Frees the place before the caller has the reply, so that its next call finds it free.
    pub async fn leave(self) {
        match self {
            Self::Local(slot) => drop(slot),
            Self::Fleet(slot) => Box::pin(slot.leave()).await,
        }
    }
}

fn rates<'a>(limits: &'a [Limit<'_>]) -> Vec<Rate<'a>> {
    let rate = |(scope, settings): &'a Limit| {
        let per_minute = settings.calls_per_minute?;
        let interval = Duration::from_secs(60) / per_minute.get();
        let credit = interval * (settings.burst.unwrap_or(per_minute).get() - 1);
        Some(Rate { scope, per_minute: per_minute.get(), interval, credit })
    };
    limits.iter().filter_map(rate).collect()
}

impl Rate<'_> {
    fn refusal(&self, wait: Duration) -> RpcError {
        let advice = format!("in {:.0} s", wait.as_secs_f64().ceil());
        let refusal = self.scope.refusal("callsPerMinute", self.per_minute, &advice);
        refusal.with_data(Object::new().with("retryAfterMs", wait.as_millis() as u64 + 1))
    }
}

impl Room<'_> {
    fn refusal(&self) -> RpcError {
        self.scope.refusal("concurrent", self.most, "when a call has ended")
    }
}

impl Scope {
    fn refusal(&self, key: &str, limit: u32, advice: &str) -> RpcError {
        let setting = match (&self.server, &self.user) {
            (None, _) => "perUser".into(),
            (Some(server), Some(_)) => format!("servers.{server}.perUser"),
            (Some(server), None) => format!("servers.{server}.rate"),
        };
        RpcError::busy(format_args!("rate limit reached: `{setting}.{key}` is {limit}. Try again {advice}"))
    }
}
