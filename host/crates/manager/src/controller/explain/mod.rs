//! Why each controller has or has not reconciled one object.
//!
//! The answer comes from the present state wherever it can: the API server, the watches, the queue
//! and the ledger. History adds only what has passed, such as an update that a predicate refused.

mod case;
mod reach;

use std::{fmt::Display, sync::Arc, time::Duration};

use futures::future::join_all;
use pintle_core::{ApiError, Key, Object, Projection, ServedKind, reason};
use pintle_kube::Cluster;
use smol_str::SmolStr;
use tokio::time::timeout;
use tracing::Instrument;

use super::{Controller, Feed, Host};
use crate::debug::explain::report::{Explanation, Question};

/// For each request to the API server or call of a guest. The rest of the answer holds without it.
const PATIENCE: Duration = Duration::from_secs(5);

/// The object that is asked about.
struct Inquiry {
    key: Key,
    cluster: Arc<Cluster>,
    kind: Arc<ServedKind>,
    /// Its metadata, as the API server has it now.
    live: Result<Option<Arc<Object>>, ApiError>,
}

/// A cache of the controller's that has the object.
type Holding = (Arc<Feed>, Arc<Object>);

/// In the order in which an object meets them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gate {
    Load,
    Watch,
    Selector,
    Grant,
    Cache,
    Absent,
    Mailbox,
    Predicate,
    Route,
    Suspend,
    Standby,
    Parked,
    Brake,
    BackOff,
    Terminal,
}

struct Stop {
    gate: Gate,
    message: String,
    predicate: Option<SmolStr>,
}

impl Gate {
    fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Watch => "watch",
            Self::Selector => "selector",
            Self::Grant => "grant",
            Self::Cache => "cache",
            Self::Absent => "absent",
            Self::Mailbox => "mailbox",
            Self::Predicate => "predicate",
            Self::Route => "route",
            Self::Suspend => "suspend",
            Self::Standby => "standby",
            Self::Parked => "parked",
            Self::Brake => "brake",
            Self::BackOff => "backOff",
            Self::Terminal => "terminal",
        }
    }

    fn stop<T>(self, message: impl Display) -> Result<T, Stop> {
        Err(Stop { gate: self, message: message.to_string(), predicate: None })
    }
}

impl Host {
    pub async fn explain(&self, question: &Question) -> Result<Explanation, ApiError> {
        let mut controllers = self.controllers();
        if !question.controller.is_empty() {
            controllers.retain(|controller| controller.name() == question.controller);
            if controllers.is_empty() {
                return Err(ApiError::invalid(format_args!("the host has no controller {:?}", question.controller)));
            }
        }
        let cluster = match question.cluster.as_str() {
            "" => self.home().clone(),
            name => cluster_named(name, &mut controllers)?,
        };
        let inquiry = Inquiry::open(cluster, question).await?;
        let mut accounts = Vec::new();
        for controller in &controllers {
            accounts.push(controller.account_for(&inquiry).instrument(controller.span()));
        }
        let controllers = join_all(accounts).await;
        let Key { cluster, group, kind, namespace, name } = inquiry.key;
        Ok(Explanation {
            cluster: cluster.into(),
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            exists: inquiry.live.ok().map(|found| found.is_some()),
            leader: self.gate().is_open(),
            controllers,
        })
    }
}

/// Also leaves only the controllers that have a cluster of this name.
fn cluster_named(name: &str, controllers: &mut Vec<Arc<Controller>>) -> Result<Arc<Cluster>, ApiError> {
    let named = |controller: &Arc<Controller>| controller.running()?.cluster(name).ok().cloned();
    controllers.retain(|controller| named(controller).is_some());
    let mut clusters: Vec<_> = controllers.iter().filter_map(named).collect();
    clusters.dedup_by(|a, b| Arc::ptr_eq(a, b));
    match &clusters[..] {
        [cluster] => Ok(cluster.clone()),
        [] => Err(ApiError::invalid(format_args!("no running controller has a cluster named {name:?}"))),
        _ => Err(ApiError::invalid(format_args!("{name:?} stands for several clusters, so name a controller too"))),
    }
}

impl Inquiry {
    async fn open(cluster: Arc<Cluster>, question: &Question) -> Result<Self, ApiError> {
        let kind = cluster.current_catalog().find(&question.kind)?;
        let resource = kind.preferred();
        let key = Key {
            cluster: question.cluster.as_str().into(),
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            namespace: if resource.namespaced { question.namespace.as_str().into() } else { SmolStr::default() },
            name: question.name.as_str().into(),
        };
        match patiently(cluster.client().look_up(resource, &key.namespace, &key.name, Projection::METADATA)).await {
            Err(error) if error.reason == reason::INVALID_ARGUMENT => Err(error),
            live => Ok(Self { key, cluster, kind, live }),
        }
    }
}

async fn patiently<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::new(reason::UNREACHABLE, format_args!("no answer within {PATIENCE:?}"));
    timeout(PATIENCE, request).await.map_err(late)?
}
