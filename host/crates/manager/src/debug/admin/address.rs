//! Where an endpoint listens, in the spellings that Go's controllers take.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use tokio::net::TcpListener;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindAddress {
    /// `0`
    Off,
    /// `:PORT`
    Everywhere(u16),
    /// `HOST:PORT`
    At(String),
}

impl BindAddress {
    pub async fn bind(&self) -> io::Result<Option<TcpListener>> {
        let listener = match self {
            Self::Off => return Ok(None),
            Self::At(address) => TcpListener::bind(address).await,
            // An IPv6 socket takes IPv4 too, but not every machine has IPv6.
            Self::Everywhere(port) => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, *port)).await {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).await
                }
                outcome => outcome,
            },
        };
        listener.map(Some)
    }
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            None if text == "0" => Ok(Self::Off),
            Some(("", Ok(port))) => Ok(Self::Everywhere(port)),
            Some((_, Ok(_))) => Ok(Self::At(text.into())),
            _ => Err("it must be HOST:PORT, :PORT, or 0 for none"),
        }
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("0"),
            Self::Everywhere(port) => write!(f, ":{port}"),
            Self::At(address) => f.write_str(address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_spelled_as_in_go() {
        assert_eq!("0".parse(), Ok(BindAddress::Off));
        assert_eq!(":8081".parse(), Ok(BindAddress::Everywhere(8081)));
        for address in ["127.0.0.1:0", "[::1]:80", "localhost:80"] {
            assert_eq!(address.parse(), Ok(BindAddress::At(address.into())));
        }
        for wrong in ["", "8081", "localhost", ":http", ":70000"] {
            assert!(wrong.parse::<BindAddress>().is_err(), "{wrong}");
        }
    }
}
