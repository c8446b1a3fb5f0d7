//! Why each controller has or has not reconciled one object.
//!
//! The answer comes from the present state wherever it can: the API server, the watches and the
//! key table. History adds only what has passed, such as an update that a predicate refused.

mod account;
mod hooks;
mod inquiry;
mod reach;
pub mod report;

use std::sync::Arc;

use futures::future::join_all;
use pintle_core::{ApiError, Key};
use pintle_kube::Cluster;
use tracing::Instrument;

use self::{
    inquiry::Inquiry,
    report::{Explanation, ObjectQuery},
};
use crate::{Host, controller::Controller};

pub async fn explain(host: &Host, question: &ObjectQuery) -> Result<Explanation, ApiError> {
    let mut controllers = host.controllers();
    if !question.controller.is_empty() {
        controllers.retain(|controller| controller.name() == question.controller);
        if controllers.is_empty() {
            return Err(ApiError::invalid(format_args!("the host has no controller {:?}", question.controller)));
        }
    }
    let cluster = match question.cluster.as_str() {
        "" => host.home().clone(),
        name => cluster_named(name, &mut controllers)?,
    };
    let inquiry = Inquiry::open(cluster, question).await?;
    let mut accounts = Vec::new();
    for controller in &controllers {
        accounts.push(account::of(controller, &inquiry).instrument(controller.plugin.span()));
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
        leader: host.gate().is_open(),
        controllers,
    })
}

/// Also leaves only the controllers that have a cluster of this name.
fn cluster_named(name: &str, controllers: &mut Vec<Arc<Controller>>) -> Result<Arc<Cluster>, ApiError> {
    let named = |controller: &Arc<Controller>| controller.plugin.running()?.cluster(name).ok().cloned();
    controllers.retain(|controller| named(controller).is_some());
    let mut clusters: Vec<_> = controllers.iter().filter_map(named).collect();
    clusters.dedup_by(|a, b| Arc::ptr_eq(a, b));
    match &clusters[..] {
        [cluster] => Ok(cluster.clone()),
        [] => Err(ApiError::invalid(format_args!("no running controller has a cluster named {name:?}"))),
        _ => Err(ApiError::invalid(format_args!("{name:?} matches several clusters; also pass --controller"))),
    }
}
