//! The servers that a manifest lets its plugin send HTTP to.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};
use url::Url;

/// Entries as they were written, so that the others still bind when one is wrong. That one allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowedHosts(pub Vec<String>);

impl AllowedHosts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the parsed URL that will be connected to, so that no two readings of it can differ.
    pub fn allows(&self, url: &Url) -> bool {
        self.0.iter().any(|entry| HostPattern::parse(entry).is_ok_and(|pattern| pattern.matches(url)))
    }

    /// Whether one of these allows every URL that `entry` does.
    pub fn covers(&self, entry: &str) -> bool {
        let Ok(narrow) = HostPattern::parse(entry) else { return false };
        self.0.iter().any(|entry| HostPattern::parse(entry).is_ok_and(|wide| wide.covers(&narrow)))
    }
}

/// `[SCHEME://][*.]HOST[:PORT]`
pub struct HostPattern {
    /// None: HTTP and HTTPS alike.
    scheme: Option<&'static str>,
    /// It stands for the names below `host`, and not for `host` itself.
    is_suffix: bool,
    /// As a parsed URL spells it.
    host: String,
    /// None: the scheme's own.
    port: Option<u16>,
}

impl HostPattern {
    pub fn parse(entry: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = match entry.split_once("://") {
            None => (None, entry),
            Some(("https", rest)) => (Some("https"), rest),
            Some(("http", rest)) => (Some("http"), rest),
            Some(_) => return Err("the scheme must be http or https"),
        };
        if rest.contains(['/', '\\', '?', '#', '@']) {
            return Err("give only a scheme, a host and a port: no path, query or user");
        }
        let (is_suffix, rest) = rest.strip_prefix("*.").map_or((false, rest), |suffix| (true, suffix));
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, _)) if host.contains(':') && !host.ends_with(']') => {
                return Err("an IPv6 address goes in brackets");
            }
            Some((host, port)) => {
                (host, Some(port.parse().ok().filter(|port| *port > 0).ok_or("the port must be from 1 to 65535")?))
            }
            None => (rest, None),
        };
        let malformed = "the host must be a name, an IP address, or `*.` and a name";
        let url = Url::parse(&format!("http://{host}")).map_err(|_| malformed)?;
        if !url.domain().map_or(!is_suffix, is_host_name) {
            return Err(malformed);
        }
        Ok(Self { scheme, is_suffix, host: url.host_str().ok_or(malformed)?.into(), port })
    }

    fn covers(&self, other: &Self) -> bool {
        let is_below = other.host.strip_suffix(&self.host).is_some_and(|start| start.ends_with('.'));
        let is_host = (self.is_suffix && is_below) || (self.is_suffix, &self.host) == (other.is_suffix, &other.host);
        is_host && other.endpoints().all(|endpoint| self.endpoints().any(|ours| ours == endpoint))
    }

    /// Each scheme, with its port.
    fn endpoints(&self) -> impl Iterator<Item = (&'static str, u16)> {
        let usual = [("http", 80), ("https", 443)].into_iter();
        let allowed = usual.filter(|(scheme, _)| self.scheme.is_none_or(|only| only == *scheme));
        allowed.map(|(scheme, port)| (scheme, self.port.unwrap_or(port)))
    }

    fn matches(&self, url: &Url) -> bool {
        let is_host = match self.is_suffix {
            true => {
                url.domain().and_then(|name| name.strip_suffix(&self.host)?.strip_suffix('.')).is_some_and(is_host_name)
            }
            false => url.host_str() == Some(&self.host),
        };
        // A parsed URL has no port where that is its scheme's own.
        let is_port = self.port.map_or(url.port().is_none(), |port| url.port_or_known_default() == Some(port));
        is_host
            && is_port
            && self.scheme.map_or(matches!(url.scheme(), "http" | "https"), |scheme| scheme == url.scheme())
    }
}

/// Whether it is link-local or a cloud's metadata service, where a node's own credentials are handed out.
pub fn is_node_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        // Alibaba's, Oracle's and Azure's are outside the link-local range.
        IpAddr::V4(v4) => {
            v4.is_link_local() || matches!(v4.octets(), [100, 100, 100, 200] | [192, 0, 0, 192] | [168, 63, 129, 16])
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 leads to the IPv4 address at the end.
            [0x64, 0xff9b, ..] => is_node_local(Ipv4Addr::from_bits(v6.to_bits() as u32).into()),
            // AWS, Google, Oracle, Akamai and Scaleway.
            [0xfd00, 0xec2, 0, ..] | [0xfd20, 0xce, 0, ..] | [0xfd00, 0xc1, .., 0xa9fe, 0xa9fe] => true,
            [0xfd00, 0xa9fe, 0xa9fe, ..] | [0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42] => true,
            _ => v6.is_unicast_link_local(),
        },
    }
}

/// A final dot is allowed: it keeps a resolver from trying its search domains.
fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.strip_suffix('.').unwrap_or(name).split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_allows(entry: &str, allowed: &[&str], refused: &[&str]) {
        let allows = |url: &str| AllowedHosts(vec![entry.into()]).allows(&url.parse().unwrap());
        allowed.iter().for_each(|url| assert!(allows(url), "{entry} refuses {url}"));
        refused.iter().for_each(|url| assert!(!allows(url), "{entry} allows {url}"));
    }

    #[test]
    fn a_bare_host_allows_both_schemes_on_their_own_ports() {
        assert_allows(
            "API.example.com",
            &["https://api.example.com/a?b", "http://api.EXAMPLE.com", "https://api.example.com:443"],
            &["https://api.example.com:8443", "https://api.example.com:80", "ftp://api.example.com"],
        );
    }

    #[test]
    fn a_scheme_or_a_port_allows_only_itself() {
        assert_allows("https://a.test", &["https://a.test"], &["http://a.test", "http://a.test:443"]);
        assert_allows("a.test:80", &["http://a.test", "https://a.test:80"], &["https://a.test"]);
        assert_allows("http://[::1]:81", &["http://[0::1]:81"], &["https://[::1]:81", "http://[::1]"]);
    }

    #[test]
    fn a_url_that_only_looks_like_the_host_is_refused() {
        let lookalikes = [
            "https://a.test@b.test",
            "https://a.test:443@b.test",
            "https://b.test/a.test",
            "https://b.test#@a.test",
            "https://b.test\\@a.test",
            "https://a.test.b.test",
            "https://xa.test",
            "https://x.a.test",
        ];
        assert_allows("a.test", &[], &lookalikes);
    }

    #[test]
    fn a_wildcard_allows_the_names_below_its_suffix() {
        assert_allows(
            "*.a.test",
            &["https://x.a.test", "https://x.y.a.test"],
            &["https://a.test", "https://xa.test", "https://.a.test", "https://x.a.test.b.test"],
        );
    }

    #[test]
    fn link_local_and_metadata_addresses_are_known_in_any_spelling() {
        let node_local = |list: &str| Vec::from_iter(list.split(' ').map(|it| is_node_local(it.parse().unwrap())));
        let v4 = "169.254.169.254 169.254.170.23 100.100.100.200 192.0.0.192 168.63.129.16";
        let v6 = "fe80::1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fd00:ec2::254 fd00:ec2::23 fd20:ce::254";
        assert_eq!((node_local(v4), node_local(v6)), (vec![true; 5], vec![true; 6]));
        assert_eq!(node_local("10.96.0.1 127.0.0.1 100.64.0.1 fd00:10:96::1 64:ff9b::c000:201 ::1"), [false; 6]);
    }

    #[test]
    fn a_malformed_entry_is_refused_with_its_cause_and_allows_nothing() {
        for (entry, cause) in [
            ("", "must be a name"),
            ("*", "must be a name"),
            ("a.*.test", "must be a name"),
            ("a.test,b.test", "must be a name"),
            ("*.192.0.2.1", "must be a name"),
            ("ftp://a.test", "scheme"),
            ("https://a.test/", "no path"),
            ("me@a.test", "no path"),
            ("a.test:0", "port"),
            ("a.test:*", "port"),
            ("::1", "brackets"),
        ] {
            assert!(HostPattern::parse(entry).is_err_and(|error| error.contains(cause)), "{entry}");
            assert_allows(entry, &[], &["https://a.test"]);
        }
    }

    #[test]
    fn an_entry_is_covered_only_by_one_that_is_as_wide() {
        let cap = AllowedHosts(["https://*.example.com", "vault.svc:8200"].map(Into::into).into());
        for entry in
            ["https://a.example.com:443", "https://*.example.com", "https://*.a.example.com", "http://vault.svc:8200"]
        {
            assert!(cap.covers(entry), "{entry}");
        }
        for entry in [
            "a.example.com",
            "https://example.com",
            "https://*.com",
            "https://anexample.com",
            "vault.svc",
            "*.vault.svc:8200",
        ] {
            assert!(!cap.covers(entry), "{entry}");
        }
    }
}
