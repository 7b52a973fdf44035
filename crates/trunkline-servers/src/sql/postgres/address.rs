//! Reading a `postgres://` URL.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use trunkline::Result;

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// Another machine is reached with TLS and a checked certificate, unless the URL has `sslmode=disable`.
pub fn parse(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut kept, mut authorities) = (Vec::new(), Vec::new());
    // The driver knows neither of these settings of libpq.
    for setting in query.split('&').filter(|setting| !setting.is_empty()) {
        match setting.split_once('=') {
            Some(("sslmode", "verify-ca" | "verify-full")) => kept.push("sslmode=require"),
            Some(("sslrootcert", "system")) => {}
            Some(("sslrootcert", path)) => {
                let path = percent_decode_str(path).decode_utf8_lossy();
                let read = CertificateDer::pem_file_iter(&*path).and_then(Iterator::collect);
                authorities = read.ok().filter(|read: &Vec<_>| !read.is_empty()).ok_or_else(|| {
                    format!("`sslrootcert` must name a file of PEM certificates, and {path} is not one")
                })?;
            }
            _ => kept.push(setting),
        }
    }
    let mut config: Config = format!("{base}?{}", kept.join("&")).parse()?;
    if config.get_ssl_mode() == SslMode::Prefer {
        let is_local =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(if is_local && authorities.is_empty() { SslMode::Disable } else { SslMode::Require });
    }
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
    config.application_name(config.get_application_name().unwrap_or("trunkline").to_owned());
    Ok((config, MakeRustlsConnect::new(crate::tls::config(authorities)?)))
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
    use super::{SslMode, parse};

    #[test]
    fn only_this_machine_is_reached_without_tls_by_default() {
        for (url, expected) in [
            ("postgres://ada@localhost/shop", SslMode::Disable),
            ("postgres://ada@db.example/shop", SslMode::Require),
            ("postgres://ada@db.example/shop?sslmode=disable", SslMode::Disable),
            ("postgres://ada@127.0.0.1/shop?sslmode=verify-full&sslrootcert=system", SslMode::Require),
        ] {
            assert_eq!(parse(url).unwrap().0.get_ssl_mode(), expected, "{url}");
        }
    }
}
