//! Lets into the admin endpoint only the host's own user and root, and no web page.
//!
//! The kernel knows whose each loopback socket is, so clients need no credentials. A port-forward
//! arrives as root, since the container runtime makes that connection.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::{
    extract::{ConnectInfo, Request, State, connect_info::Connected},
    http::{StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
    serve::IncomingStream,
};
use tokio::{net::TcpListener, sync::OnceCell, task::spawn_blocking};

use super::socket_owner;

pub(super) struct Policy {
    pub listening_on: SocketAddr,
    /// As the flag gave it, which may be a name.
    pub bound_as: String,
    pub users: Vec<u32>,
}

/// The other end of one connection.
#[derive(Clone)]
pub(super) struct Peer {
    address: SocketAddr,
    user: Arc<OnceCell<Option<u32>>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        Self { address: *stream.remote_addr(), user: Arc::default() }
    }
}

pub(super) async fn guard(
    State(policy): State<Arc<Policy>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    // A web page that has its own name resolve to this address still sends that name.
    if !host.is_some_and(|host| policy.is_own_name(host.host())) {
        return (StatusCode::FORBIDDEN, "the Host header must be localhost or a loopback address").into_response();
    }
    let (from, to) = (peer.address, policy.listening_on);
    let look_up = async || spawn_blocking(move || socket_owner::of(from, to)).await.ok().flatten();
    let refusal = match *peer.user.get_or_init(look_up).await {
        Some(user) if policy.users.contains(&user) => return next.run(request).await,
        Some(user) => format!("the admin endpoint does not admit the user {user}; see the host's --admin-users"),
        None => "the admin endpoint cannot tell whose connection this is".into(),
    };
    (StatusCode::FORBIDDEN, refusal).into_response()
}

impl Policy {
    fn is_own_name(&self, name: &str) -> bool {
        let bound_as = self.bound_as.rsplit_once(':').map_or("", |(name, _)| name);
        ["localhost", bound_as].iter().any(|own| own.eq_ignore_ascii_case(name))
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}
