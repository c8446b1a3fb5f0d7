//! The object that `explain` is asked about, and the gates at which it can stop.

use std::{fmt::Display, sync::Arc, time::Duration};

use pintle_core::{ApiError, Key, Object, Projection, ServedKind, reason};
use pintle_kube::Cluster;
use smol_str::SmolStr;
use tokio::time::timeout;

use super::report::ObjectQuery;
use crate::plugin::Source;

/// For each request to the API server or call of a guest. The rest of the answer holds without it.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// The object that is asked about.
pub(super) struct Inquiry {
    pub key: Key,
    pub cluster: Arc<Cluster>,
    pub kind: Arc<ServedKind>,
    /// Its metadata, as the API server has it now.
    pub live: Result<Option<Arc<Object>>, ApiError>,
}

/// A cache of the controller's that has the object.
pub(super) type CachedCopy = (Arc<Source>, Arc<Object>);

/// In the order in which an object meets them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gate {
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
    Shard,
    Parked,
    Brake,
    BackOff,
    Terminal,
}

pub(super) struct Stop {
    pub gate: Gate,
    pub message: String,
    pub predicate: Option<SmolStr>,
}

impl Gate {
    pub(super) fn name(self) -> &'static str {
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
            Self::Shard => "shard",
            Self::Parked => "parked",
            Self::Brake => "brake",
            Self::BackOff => "backOff",
            Self::Terminal => "terminal",
        }
    }

    pub(super) fn stop<T>(self, message: impl Display) -> Result<T, Stop> {
        Err(Stop { gate: self, message: message.to_string(), predicate: None })
    }
}

impl Inquiry {
    pub(super) async fn open(cluster: Arc<Cluster>, question: &ObjectQuery) -> Result<Self, ApiError> {
        let kind = cluster.current_catalog().find(&question.kind)?;
        let resource = kind.preferred();
        let key = Key {
            cluster: question.cluster.as_str().into(),
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            namespace: if resource.namespaced { question.namespace.as_str().into() } else { SmolStr::default() },
            name: question.name.as_str().into(),
        };
        match with_timeout(cluster.client().look_up(resource, &key.namespace, &key.name, Projection::METADATA)).await {
            Err(error) if error.reason == reason::INVALID_ARGUMENT => Err(error),
            live => Ok(Self { key, cluster, kind, live }),
        }
    }
}

pub(super) async fn with_timeout<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::new(reason::UNREACHABLE, format_args!("no answer within {TIMEOUT:?}"));
    timeout(TIMEOUT, request).await.map_err(late)?
}
