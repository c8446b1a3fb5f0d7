//! The other clusters that manifests name. Each follows its kubeconfig as that is rotated.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Weak},
};

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use pintle_core::{
    ApiError, Projection, Query, Timers,
    manifest::{ClusterSource, KeyRef},
    reason,
};

use crate::{
    Client, Cluster, InformerHandle, InformerSpec,
    files::Turns,
    kubeconfig, resource_of,
    transport::{Connection, Transport},
};

/// Controllers that name the same kubeconfig share one [`Cluster`], and so its informers.
pub struct Remotes {
    home: Arc<Cluster>,
    timers: Timers,
    /// Shared, so that any number of clusters fit the limit on open files.
    turns: Arc<Turns>,
    connected: Mutex<HashMap<ClusterSource, Weak<Cluster>>>,
}

impl Remotes {
    pub fn new(home: Arc<Cluster>, timers: Timers) -> Self {
        Self { home, timers, turns: Arc::default(), connected: Mutex::default() }
    }

    /// Returns at once. Until the kubeconfig has been read, [`Client::problem`] says why not.
    pub fn connect(&self, source: &ClusterSource) -> Arc<Cluster> {
        let mut connected = self.connected.lock();
        if let Some(cluster) = connected.get(source).and_then(Weak::upgrade) {
            return cluster;
        }
        let label = match source {
            ClusterSource::Kubeconfig(path) => path.display().to_string(),
            ClusterSource::Secret(KeyRef { namespace, name, key }) => format!("Secret {namespace}/{name}, key {key}"),
        };
        let unread = ApiError::new(reason::NOT_SYNCED, format_args!("the kubeconfig in {label} has not been read yet"));
        let cluster = Cluster::with_client(
            &label,
            Client::with_connection(Err(unread), self.turns.clone(), self.timers),
            self.timers,
        );
        let follower = Follower { label, client: cluster.client().clone(), last: None };
        match source.clone() {
            ClusterSource::Kubeconfig(path) => cluster.link.spawn(follower.follow_file(path, self.timers)),
            ClusterSource::Secret(entry) => {
                let query = Query::one(&entry.namespace, &entry.name);
                let spec = InformerSpec { resource: resource_of::<Secret>(), query, projection: Projection::default() };
                cluster.link.spawn(follower.follow_secret(self.home.informer(spec), entry));
            }
        }
        connected.retain(|_, cluster| cluster.strong_count() > 0);
        connected.insert(source.clone(), Arc::downgrade(&cluster));
        cluster
    }

    pub fn all(&self) -> Vec<Arc<Cluster>> {
        self.connected.lock().values().filter_map(Weak::upgrade).collect()
    }
}

type Content = Result<Vec<u8>, ApiError>;

struct Follower {
    label: String,
    client: Client,
    last: Option<Content>,
}

impl Follower {
    async fn follow_file(mut self, path: PathBuf, timers: Timers) {
        loop {
            let content = tokio::fs::read(&path).await.map_err(|error| self.unusable(error));
            self.update(content, kubeconfig::from_file(&path, None)).await;
            tokio::time::sleep(timers.rescan).await;
        }
    }

    async fn follow_secret(mut self, informer: InformerHandle, entry: KeyRef) {
        let mut changes = informer.changes();
        loop {
            let content = informer.get(&entry.namespace, &entry.name).and_then(|secret| {
                let secret = secret.ok_or_else(|| self.unusable("there is no such Secret"))?;
                let data = secret.decode::<Secret>().ok().and_then(|secret| secret.data?.remove(&entry.key));
                Ok(data.ok_or_else(|| self.unusable("the Secret has no such key"))?.0)
            });
            let bytes = content.clone().unwrap_or_default();
            self.update(content, kubeconfig::from_secret(&bytes)).await;
            drop(changes.changed().await);
        }
    }

    /// Runs `parse` only if `content` was read, and is new or could not be used before: it may name files and programs.
    async fn update(&mut self, content: Content, parse: impl Future<Output = anyhow::Result<kube::Config>>) {
        if self.last.as_ref() == Some(&content) && (content.is_err() || self.client.problem().is_none()) {
            return;
        }
        let connect = async { Transport::connect(parse.await?).await };
        let connection: Connection = match &content {
            Ok(_) => connect.await.map_err(|error| self.unusable(format!("{error:#}"))),
            Err(error) => Err(error.clone()),
        };
        if connection.is_ok() {
            tracing::info!(cluster = self.label, "read the kubeconfig");
        }
        self.client.set_connection(connection);
        self.last = Some(content);
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> ApiError {
        ApiError::new(reason::INVALID_KUBECONFIG, format_args!("cannot use the kubeconfig in {}: {cause}", self.label))
    }
}
