//! Reading a `postgres://` URL, and connecting to it. No error here holds the password.

mod certificates;

use std::error::Error;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::certificates::Certificates;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long each of several hosts gets. The driver's own timeout ends with the TCP handshake.
const TIME_PER_HOST: Duration = Duration::from_secs(2);
/// For this long, a host that did not answer is tried last.
const AVOID_TIME: Duration = Duration::from_secs(10);

/// The half of a connection that does its I/O. It must be polled for as long as its client is used.
pub type Connection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// A PostgreSQL database, and how to reach it.
#[derive(Clone)]
pub struct Address {
    endpoints: Arc<[Endpoint]>,
    tls: MakeRustlsConnect,
}

/// One of a URL's hosts.
struct Endpoint {
    config: Config,
    timed_out_at: Mutex<Option<Instant>>,
}

/// Why no connection was opened.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The server does not accept the URL's user, password or database.
    #[error("PostgreSQL refused the connection: {0}. Check the URL's user, password and database")]
    Refused(String),
    /// No server was reached.
    #[error("cannot connect to PostgreSQL: {0}")]
    Unreachable(String),
}

impl From<tokio_postgres::Error> for ConnectError {
    fn from(error: tokio_postgres::Error) -> Self {
        let refusals = [
            SqlState::INVALID_PASSWORD,
            SqlState::INVALID_AUTHORIZATION_SPECIFICATION,
            SqlState::INVALID_CATALOG_NAME,
        ];
        let cause = describe(&error);
        if error.code().is_some_and(|code| refusals.contains(code)) {
            return Self::Refused(cause);
        }
        let advice = if cause.contains("not valid for name") {
            ". Use a host name that its certificate has, or `sslmode=verify-ca` with `sslrootcert`"
        } else if cause.contains("TLS") {
            ". Add `sslrootcert=FILE` to the URL to trust its certificate, or `sslmode=disable`"
        } else {
            ""
        };
        Self::Unreachable(cause + advice)
    }
}

impl Address {
    /// Reads a URL in libpq's form. Relative paths in it start at `base`.
    ///
    /// Another machine is reached with TLS and a checked certificate, unless the URL has `sslmode=disable`.
    pub fn parse(url: &str, base: &Path) -> Result<Self, String> {
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let (certificates, query) = Certificates::take_from(query, base)?;
        let read = |place: &str| {
            format!("{place}?{query}").parse::<Config>().map_err(|error| unreadable(url, &error))
        };
        let whole = read(place)?;
        let is_local =
            whole.get_hosts().iter().all(is_local) && whole.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let usual_mode =
            if is_local && certificates.is_empty() { SslMode::Disable } else { SslMode::Require };
        let places = one_for_each_host(place);
        let is_plain_list = places.len() == whole.get_hosts().len()
            && whole.get_hostaddrs().is_empty()
            && whole.get_load_balance_hosts() == LoadBalanceHosts::Disable;
        let configs = match is_plain_list {
            true => places.iter().map(|place| read(place)).collect::<Result<_, _>>()?,
            false => vec![whole],
        };
        let endpoints = configs.into_iter().map(|config| Endpoint::new(config, usual_mode)).collect();
        Ok(Self { endpoints, tls: MakeRustlsConnect::new(certificates.into_config()?) })
    }

    /// Opens a connection to the first host that takes it.
    pub async fn connect(&self) -> Result<(Client, Connection), ConnectError> {
        let patience = if self.endpoints.len() > 1 { TIME_PER_HOST } else { Duration::MAX };
        let mut in_order: Vec<_> = self.endpoints.iter().collect();
        in_order.sort_by_cached_key(|it| it.timed_out_at.lock().is_some_and(|at| at.elapsed() < AVOID_TIME));
        let mut failure = None;
        for endpoint in in_order {
            match tokio::time::timeout(patience, endpoint.config.connect(self.tls())).await {
                Ok(Ok(opened)) => return Ok(opened),
                Ok(Err(error)) => failure = Some(error.into()),
                Err(_) => *endpoint.timed_out_at.lock() = Some(Instant::now()),
            }
        }
        Err(failure.unwrap_or_else(|| {
            ConnectError::Unreachable(format!("no host answered within {} s", TIME_PER_HOST.as_secs()))
        }))
    }

    /// What a request to cancel a query connects with.
    pub fn tls(&self) -> MakeRustlsConnect {
        self.tls.clone()
    }
}

impl Endpoint {
    fn new(mut config: Config, usual_mode: SslMode) -> Self {
        if config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(usual_mode);
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
        config.application_name(config.get_application_name().unwrap_or("trunkline").to_owned());
        Self { config, timed_out_at: Mutex::default() }
    }
}

/// `postgres://ada@one,two/shop` as a URL for `one` and a URL for `two`.
fn one_for_each_host(place: &str) -> Vec<String> {
    let start = place.find('@').map(|at| at + 1).or(place.find("://").map(|at| at + 3)).unwrap_or(0);
    let (before, rest) = place.split_at(start);
    let (hosts, database) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    hosts.split(',').map(|host| format!("{before}{host}{database}")).collect()
}

/// The driver's error with its cause. The server's details are left out, since they quote rows.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Part of a password that is not escaped may be read as a setting's name, which the driver would repeat.
fn unreadable(url: &str, error: &tokio_postgres::Error) -> String {
    if url.matches('@').count() > 1 || url.contains("password=") {
        return "the PostgreSQL URL cannot be read: check its settings, and percent-encode its password"
            .into();
    }
    describe(error)
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::{Address, SslMode};

    #[test]
    fn only_this_machine_is_reached_without_tls_by_default() {
        for (url, expected) in [
            ("postgres://ada@localhost/shop", SslMode::Disable),
            ("postgres://ada@db.example/shop", SslMode::Require),
            ("postgres://ada@db.example/shop?sslmode=disable", SslMode::Disable),
            ("postgres://ada@127.0.0.1/shop?sslmode=verify-full&sslrootcert=system", SslMode::Require),
        ] {
            assert_eq!(
                Address::parse(url, "".as_ref()).unwrap().endpoints[0].config.get_ssl_mode(),
                expected,
                "{url}"
            );
        }
    }

    #[test]
    fn a_mistake_is_named_unless_it_may_be_part_of_the_password() {
        let refusal = |url| Address::parse(url, "".as_ref()).err().unwrap();
        assert!(refusal("postgres://ada:hunter2@localhost/shop?sslmod=disable").contains("sslmod"));
        for url in
            ["postgres://ada:a@b?hunter2=c@localhost/shop", "postgres://localhost?password=a&hunter2=b"]
        {
            assert!(!refusal(url).contains("hunter2"), "{url}");
        }
    }
}
