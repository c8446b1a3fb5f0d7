//! The task that holds a manifest's `lease`, so that the controller never runs beside a program that elects its leader by it.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{
    ApiError,
    manifest::{LeaseRef, ServiceAccount},
    reason::UNREACHABLE,
    status::{Problem, reason},
};
use pintle_kube::{
    WriteGate,
    lease::{LeaseLock, LockState},
};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::workers::Workers;
use crate::plugin::{Campaign, Plugin, Version};

/// These three are controller-runtime's defaults.
const LEASE_DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) async fn run(plugin: Arc<Plugin>, workers: Arc<Workers>) {
    while let Some((lease, version)) = plugin.draining.run_until_cancelled(plugin.until(|| wanted(&plugin))).await {
        let client = version.clusters[""].cluster.client().clone();
        let (account, gate) = (version.spec.service_account.clone(), WriteGate::closed());
        drop(version);
        let mut lock = LeaseLock::new(client, lease.clone(), plugin.field_manager.clone());
        plugin.lease.0.send_replace(Some(Campaign { lease: lease.clone(), gate: gate.clone(), obstacle: None }));
        tokio::select! {
            never = campaign(&plugin, &lease, &mut lock, &gate) => match never {},
            () = end_of_need(&plugin, &workers, &lease, &account) => {}
        }
        gate.close();
        plugin.changed.send_replace(());
        if let Err(error) = within_time(lock.release()).await {
            warn!(%lease, %error, "could not release its Lease");
        }
        plugin.lease.0.send_replace(None);
        plugin.changed.send_replace(());
    }
}

/// A version that cannot work takes the Lease from nobody.
fn wanted(plugin: &Plugin) -> Option<(LeaseRef, Arc<Version>)> {
    let version = plugin.eligible().filter(|version| version.watches.blocker().is_none())?;
    Some((plugin.permissions.newest()?.lease.clone()?, version))
}

async fn end_of_need(plugin: &Plugin, workers: &Workers, lease: &LeaseRef, account: &Option<ServiceAccount>) {
    let is_named = || plugin.permissions.newest().is_some_and(|spec| spec.lease.as_ref() == Some(lease));
    let may_run = || plugin.eligible().is_some_and(|version| version.spec.service_account == *account);
    plugin.draining.run_until_cancelled(plugin.until(|| (!is_named() || !may_run()).then_some(()))).await;
    // The reconciles in flight finish under the Lease, if no more can start.
    if is_named() && (plugin.draining.is_cancelled() || plugin.eligible().is_none()) {
        workers.idle().await;
    }
}

async fn campaign(plugin: &Plugin, lease: &LeaseRef, lock: &mut LeaseLock, gate: &WriteGate) -> Infallible {
    let mut deadline = None;
    loop {
        let (outcome, was_held) = (within_time(lock.claim(LEASE_DURATION)).await, deadline.is_some());
        // A gate does not tick as its deadline passes. So after a pause it closes, before it may open again.
        let has_lapsed = deadline.take_if(|deadline| *deadline <= Instant::now()).is_some();
        let obstacle = match outcome {
            Ok(LockState::Held(sent)) => {
                deadline = (!has_lapsed).then_some(sent + RENEW_DEADLINE);
                None
            }
            Ok(LockState::HeldBy(holder)) => {
                deadline = None;
                let message = format_args!("it waits for the Lease {lease}, which {holder} holds");
                Some(Problem::new(reason::WAITING_FOR_LEASE, message))
            }
            Err(error) if deadline.is_some() || error.is_conflict() => None,
            Err(error) => Some(Problem::new("LeaseFailed", format_args!("cannot take the Lease {lease}: {error}"))),
        };
        deadline.map_or_else(|| gate.close(), |deadline| gate.open_until(deadline));
        match (was_held, deadline.is_some()) {
            (false, true) => info!(%lease, "took its Lease"),
            (true, false) => warn!(%lease, "lost its Lease"),
            _ => {}
        }
        if was_held != deadline.is_some() || obstacle != plugin.lease.obstacle() {
            plugin.lease.0.send_modify(|campaign| campaign.iter_mut().for_each(|it| it.obstacle = obstacle.clone()));
            plugin.changed.send_replace(());
        }
        sleep(RETRY_PERIOD).await;
    }
}

async fn within_time<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::new(UNREACHABLE, format_args!("no answer within {REQUEST_TIMEOUT:?}"));
    timeout(REQUEST_TIMEOUT, request).await.map_err(late)?
}
