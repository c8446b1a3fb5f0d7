//! A loopback port for a server that cannot be told to pick its own.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
};

use tokio::net::TcpSocket;

/// On Linux, a socket that is bound with `SO_REUSEADDR` but never listens keeps the kernel from
/// giving its port to anyone else, while a server that asks for the port by number still gets it.
/// So there is no race to lose, at the first start or during a restart. Other systems refuse the
/// second bind, and there the port is merely one that was free a moment ago.
pub struct Port {
    address: SocketAddr,
    _reservation: Option<TcpSocket>,
}

impl Port {
    pub fn reserve() -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self { address: socket.local_addr()?, _reservation: cfg!(target_os = "linux").then_some(socket) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
