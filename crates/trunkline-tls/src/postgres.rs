//! Reading a `postgres://` URL, and connecting to it. No error here holds the password.

use std::error::Error;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// The half of a connection that does its I/O. It must be polled for as long as its client is used.
pub type Connection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// A PostgreSQL database, and how to reach it.
#[derive(Clone)]
pub struct Address {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Address {
    /// Reads a URL in libpq's form. A relative `sslrootcert` starts at `base`.
    ///
    /// Another machine is reached with TLS and a checked certificate, unless the URL has `sslmode=disable`.
    pub fn parse(url: &str, base: &Path) -> Result<Self, String> {
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut kept, mut authorities) = (Vec::new(), Vec::new());
        // The driver knows neither of these settings of libpq.
        for setting in query.split('&').filter(|setting| !setting.is_empty()) {
            match setting.split_once('=') {
                Some(("sslmode", "verify-ca" | "verify-full")) => kept.push("sslmode=require"),
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", path)) => {
                    let path = base.join(&*percent_decode_str(path).decode_utf8_lossy());
                    let read = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect);
                    authorities = read.ok().filter(|read: &Vec<_>| !read.is_empty()).ok_or_else(|| {
                        let path = path.display();
                        format!("`sslrootcert` must name a file of PEM certificates, and {path} is not one")
                    })?;
                }
                _ => kept.push(setting),
            }
        }
        let mut config: Config =
            format!("{place}?{}", kept.join("&")).parse().map_err(|error| unreadable(url, &error))?;
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(is_local)
                && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
            let is_plain = is_local && authorities.is_empty();
            config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
        config.application_name(config.get_application_name().unwrap_or("trunkline").to_owned());
        let tls = crate::config(authorities).map_err(|error| error.to_string())?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    /// Opens a connection, or says why that failed.
    pub async fn connect(&self) -> Result<(Client, Connection), String> {
        self.config.connect(self.tls()).await.map_err(|error| {
            let error = describe(&error);
            let advice = if error.contains("not valid for name") {
                ". Use a host name that its certificate has"
            } else if error.contains("TLS") {
                ". Add `sslrootcert=FILE` to the URL to trust its certificate, or `sslmode=disable`"
            } else {
                ""
            };
            format!("cannot connect to PostgreSQL: {error}{advice}")
        })
    }

    /// What a request to cancel a query connects with.
    pub fn tls(&self) -> MakeRustlsConnect {
        self.tls.clone()
    }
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
            assert_eq!(Address::parse(url, "".as_ref()).unwrap().config.get_ssl_mode(), expected, "{url}");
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
