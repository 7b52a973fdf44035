//! Where a URL that a server supplies may lead: never nearer to us than that server is itself.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// How near an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    Public,
    Private,
    Loopback,
    /// Link-local, multicast and the like. Clouds serve their machines' credentials here.
    Special,
}

impl Zone {
    pub fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            [127, ..] => Self::Loopback,
            [0 | 224.., ..] | [169, 254, ..] | [192, 0, 0, _] | [100, 100, 100, 200] => Self::Special,
            [10, ..] | [172, 16..32, ..] | [192, 168, ..] | [100, 64..128, ..] | [198, 18..20, ..] => {
                Self::Private
            }
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let inner = |high: u16, low: u16| Self::of_v4((u32::from(high) << 16 | u32::from(low)).into());
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 1] => Self::Loopback,
            // NAT64 and 6to4 lead to the IPv4 address inside.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inner(high, low),
            [0xfd00, 0xec2, ..] => Self::Special,
            [0xfc00..0xfe00, ..] | [0x64, 0xff9b, 1, ..] => Self::Private,
            [0x2000..0x4000, ..] => Self::Public,
            _ => Self::Special,
        }
    }
}

/// Whether the URL names this machine outright, so that no DNS answer has a say.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether `server` may name `url`, as far as the scheme goes.
pub fn is_secure(url: &Url, server: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url) && is_loopback(server))
}

/// Whether a server at the addresses `server` may send us to the addresses `target`.
/// A server counts as its farthest address, and as public if it has none.
pub fn may_lead(server: &[IpAddr], target: &[IpAddr]) -> bool {
    let own = server.iter().copied().map(Zone::of).min().unwrap_or(Zone::Public);
    target.iter().all(|address| Zone::of(*address) <= own.min(Zone::Loopback))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leads(server: &str, target: &str) -> bool {
        let parse = |list: &str| list.split_whitespace().map(|it| it.parse().unwrap()).collect::<Vec<_>>();
        may_lead(&parse(server), &parse(target))
    }

    #[test]
    fn a_server_leads_no_nearer_than_it_is() {
        let near = "10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 127.0.0.2 0.0.0.0 169.254.0.1 255.255.255.255 \
                    :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: fd12::1 fe80::1 ff02::1";
        for target in near.split_whitespace() {
            for server in ["203.0.113.1", "203.0.113.1 127.0.0.1", ""] {
                assert!(!leads(server, &format!("203.0.113.2 {target}")), "{server} to {target}");
            }
        }
        assert!(leads("203.0.113.1", "172.32.0.1 2001:db8::1 64:ff9b::cb00:7101"));
        assert!(leads("10.0.0.1", "192.168.0.1 203.0.113.1") && !leads("10.0.0.1", "127.0.0.1"));
        assert!(leads("::1", "127.0.0.1 10.0.0.1") && !leads("::1", "169.254.0.1"));
    }

    #[test]
    fn plain_http_is_for_loopback_servers_only() {
        let secure = |url: &str, server: &str| is_secure(&url.parse().unwrap(), &server.parse().unwrap());
        assert!(secure("https://id.example", "https://mcp.example"));
        assert!(secure("http://[::1]:1", "http://localhost:2"));
        assert!(!secure("http://localhost:1", "https://mcp.example"));
        assert!(!secure("http://id.example", "http://localhost:2"));
        assert!(!secure("file:///etc/hosts", "http://localhost:2"));
        assert!(!secure("javascript://localhost/", "http://localhost:2"));
    }
}
