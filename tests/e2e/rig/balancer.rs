//! Stands in for a Service: each new connection goes to the next of its endpoints.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::runtime;

pub struct Balancer {
    pub port: u16,
    endpoints: Arc<Mutex<VecDeque<String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Balancer {
    pub fn start() -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, endpoints) = (listener.local_addr().unwrap().port(), Arc::default());
        let task = runtime().spawn(serve(listener, Arc::clone(&endpoints)));
        Self { port, endpoints, _task: AbortOnDropHandle::new(task) }
    }

    pub fn add(&self, address: String) {
        self.endpoints.lock().push_front(address);
    }

    /// Its open connections stay, as they do with a Service.
    pub fn remove(&self, address: &str) {
        self.endpoints.lock().retain(|it| it != address);
    }
}

async fn serve(listener: TcpListener, endpoints: Arc<Mutex<VecDeque<String>>>) {
    while let Ok((mut client, _)) = listener.accept().await {
        let mut endpoints = endpoints.lock();
        let Some(address) = endpoints.pop_front() else { continue };
        endpoints.push_back(address.clone());
        tokio::spawn(async move {
            let mut server = TcpStream::connect(address).await?;
            [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
