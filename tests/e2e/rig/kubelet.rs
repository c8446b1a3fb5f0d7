//! A stand-in for a kubelet, which runs nothing and only forwards one port of any Pod to an address.
//!
//! The API server passes a port-forward's WebSocket on to the kubelet of the Pod's Node. In that
//! protocol each message starts with a channel, 0 for data and 1 for an error, and each channel with the port.

use std::{net::Ipv4Addr, sync::Arc};

use futures::{SinkExt, StreamExt};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::{
    Message,
    handshake::server::{Request, Response},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Cluster, json, runtime, unique};

pub struct Kubelet {
    /// The name of its Node.
    pub node: String,
    _serving: AbortOnDropHandle<()>,
}

impl Kubelet {
    pub fn forwarding(cluster: &Cluster, port: u16, to: &str) -> Self {
        let listener = runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let node = unique("node");
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr().unwrap().port()}},
        });
        cluster.create(json!({"kind": "Node", "metadata": {"name": node}, "status": status}));

        let (tls, to) = (acceptor(), to.to_owned());
        let serving = runtime().spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(forward(connection, tls.clone(), port, to.clone()));
            }
        });
        Self { node, _serving: AbortOnDropHandle::new(serving) }
    }
}

/// With no authority for kubelets, the API server takes any certificate.
fn acceptor() -> TlsAcceptor {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key.into());
    Arc::new(config.unwrap()).into()
}

async fn forward(connection: TcpStream, tls: TlsAcceptor, open_port: u16, to: String) -> anyhow::Result<()> {
    let mut port = 0_u16;
    let agree = |request: &Request, mut response: Response| {
        port = request.uri().query().and_then(|query| query.strip_prefix("port=")?.parse().ok()).unwrap();
        response.headers_mut().insert("Sec-WebSocket-Protocol", "v4.channel.k8s.io".parse().unwrap());
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(tls.accept(connection).await?, agree).await?;
    let message = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [0, 1] {
        socket.send(message(channel, &port.to_le_bytes())).await?;
    }
    if port != open_port {
        socket.send(message(1, format!("nothing listens on port {port}").as_bytes())).await?;
        while socket.next().await.transpose()?.is_some() {}
        return Ok(());
    }

    let (mut pod, mut buffer) = (TcpStream::connect(to).await?, vec![0; 32 << 10]);
    loop {
        tokio::select! {
            received = socket.next() => match received.transpose()? {
                Some(Message::Binary(bytes)) => pod.write_all(&bytes[1..]).await?,
                _ => return Ok(()),
            },
            read = pod.read(&mut buffer) => match read? {
                0 => return Ok(socket.close(None).await?),
                length => socket.send(message(0, &buffer[..length])).await?,
            },
        }
    }
}
