//! Forwards each connection to a local socket to a replica's admin port.
//!
//! The endpoint admits every port-forward, so the socket is in a folder that only this user can enter.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::PathBuf, sync::Arc};

use anyhow::Context;
use futures::FutureExt;
use parking_lot::Mutex;
use pintle_kube::Client;
use tempfile::TempDir;
use tokio::{
    io::copy,
    net::{UnixListener, UnixStream},
};
use tokio_util::task::AbortOnDropHandle;

use super::replica::Replica;

const SOCKET: &str = "admin";

pub(super) struct Tunnel {
    way: Arc<Way>,
    place: String,
    dir: TempDir,
    _accepting: AbortOnDropHandle<()>,
}

struct Way {
    client: Client,
    replica: Replica,
    port: u16,
    /// A client sees only that its connection has closed.
    failure: Mutex<Option<String>>,
}

impl Tunnel {
    pub fn open(client: Client, replica: Replica) -> anyhow::Result<Self> {
        let port = replica.port()?;
        let dir = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
        let dir = dir.context("could not make a temporary folder")?;
        let socket = dir.path().join(SOCKET);
        let listener =
            UnixListener::bind(&socket).with_context(|| format!("could not listen on {}", socket.display()))?;
        let place = format!("port {port} of the Pod {}/{}", replica.namespace, replica.pod);
        let way = Arc::new(Way { client, replica, port, failure: Mutex::default() });
        Ok(Self { _accepting: AbortOnDropHandle::new(tokio::spawn(way.clone().serve(listener))), way, place, dir })
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.path().join(SOCKET)
    }

    pub fn port(&self) -> u16 {
        self.way.port
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    pub fn take_failure(&self) -> Option<String> {
        self.way.failure.lock().take()
    }
}

impl Way {
    async fn serve(self: Arc<Self>, listener: UnixListener) {
        while let Ok((mut connection, _)) = listener.accept().await {
            let way = self.clone();
            tokio::spawn(async move {
                // Noted while the connection is still open, so that it is there when the client asks.
                if let Err(failure) = way.carry(&mut connection).await {
                    *way.failure.lock() = Some(failure);
                }
            });
        }
    }

    /// Until either side has finished. There is no deadline: that is each request's own affair.
    async fn carry(&self, connection: &mut UnixStream) -> Result<(), String> {
        let Self { replica: Replica { namespace, pod, .. }, port, .. } = self;
        let mut forwarder = self.client.forward(namespace, pod, *port).await.map_err(|error| error.message)?;
        let (stream, complaint) =
            forwarder.take_stream(*port).zip(forwarder.take_error(*port)).expect("the port was asked for");
        let mut complaint = std::pin::pin!(complaint.fuse());
        let ((mut from_pod, mut to_pod), (mut from_us, mut to_us)) = (tokio::io::split(stream), connection.split());
        let failure = tokio::select! {
            biased;
            Some(complaint) = &mut complaint => Some(complaint),
            _ = copy(&mut from_pod, &mut to_us) => complaint.now_or_never().flatten(),
            // If the Pod takes no more, its answer may still be on the way.
            Ok(_) = copy(&mut from_us, &mut to_pod) => None,
        };
        forwarder.abort();
        failure.map_or(Ok(()), Err)
    }
}
