//! The reports and the plan, as annotations on two Leases.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::coordination::v1::Lease;
use pintle_core::{
    ApiError, Object, Projection, Resource,
    manifest::MAX_SHARDS,
    reason,
    request::{Target, Verb, Write},
};
use pintle_kube::{
    Client, Cluster,
    lease::{Settings, within},
    resource_of,
};
use pintle_runtime::shards::{ReportId, ReportUpdate, ShardPlan, ShardReport};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::plugin::PLAN_PREFIX;

const FIELD_MANAGER: &str = "pintle";
/// On the shards' Lease.
const REPORT_PREFIX: &str = "report.pintle.dev/";
/// On the election's, beside the counts.
const LEASE_UID: &str = "pintle.dev/shards-lease";

pub(super) struct Leases<'a> {
    cluster: &'a Cluster,
    client: OnceCell<Client>,
    resource: Arc<Resource>,
    pub settings: Settings,
}

impl<'a> Leases<'a> {
    pub fn new(cluster: &'a Cluster, settings: Settings) -> Self {
        Self { cluster, client: OnceCell::new(), resource: resource_of::<Lease>(), settings }
    }

    /// Gives the Lease's UID and all its reports, as this very write left them. It is a patch with no precondition, so
    /// replicas do not make each other retry.
    pub async fn exchange(&self, update: ReportUpdate) -> Result<(String, Vec<(ReportId, ShardReport)>), ApiError> {
        let mut annotations = removals(&update.remove);
        annotations.insert(annotation(&update.id), Some(json!(update.report).to_string()));
        let lease = match self.annotate(&annotations).await {
            Err(error) if error.is_not_found() => {
                match self.write(Verb::Create, &self.settings.shards_name(), &json!({})).await {
                    Err(error) if !error.is_conflict() => Err(error),
                    _ => self.annotate(&annotations).await,
                }
            }
            patched => patched,
        }?;

        let mut reports = Vec::new();
        for (name, text) in lease.metadata.annotations.iter().flatten() {
            let Some(id) = name.strip_prefix(REPORT_PREFIX).and_then(|id| id.parse().ok()) else { continue };
            // To pass over it could be to pass over a claim.
            let unreadable = |error| ApiError::invalid(format_args!("its annotation {name} is no report: {error}"));
            reports.push((id, serde_json::from_str(text).map_err(unreadable)?));
        }
        Ok((lease.metadata.uid.unwrap_or_default(), reports))
    }

    pub async fn remove(&self, reports: &[ReportId]) -> Result<(), ApiError> {
        self.annotate(&removals(reports)).await.map(drop)
    }

    async fn annotate(&self, annotations: &BTreeMap<String, Option<String>>) -> Result<Lease, ApiError> {
        let patch = json!({"metadata": {"annotations": annotations}});
        self.write(Verb::MergePatch, &self.settings.shards_name(), &patch).await
    }

    /// From the server, since a cache could show a plan from before this round's claims.
    pub async fn read_plan(&self) -> Result<(ShardPlan, Lease), ApiError> {
        let target = Target::of(&self.resource, &self.settings.namespace, &self.settings.name);
        let request = async { self.client().await?.get(&self.resource, &target, Projection::default()).await };
        let lease = decode(within(self.settings.request_timeout(), request).await?)?;

        let annotations = || lease.metadata.annotations.iter().flatten();
        let counts = annotations().filter_map(|(name, count)| {
            // With 1, nobody runs it until the leader has written a count that makes sense.
            let count = count.parse().ok().filter(|count| (1..=MAX_SHARDS).contains(count)).unwrap_or(1);
            Some((name.strip_prefix(PLAN_PREFIX)?.into(), count))
        });
        let plan = ShardPlan {
            version: lease.metadata.resource_version.as_deref().unwrap_or_default().into(),
            term: lease.spec.as_ref().and_then(|spec| spec.lease_transitions).unwrap_or_default(),
            lease: annotations().find(|(name, _)| *name == LEASE_UID).map(|(_, uid)| uid.into()).unwrap_or_default(),
            counts: counts.collect(),
        };
        Ok((plan, lease))
    }

    /// Fails if `lease` has changed since it was read, as it has if another host leads by now.
    pub async fn write_plan(&self, plan: &ShardPlan, mut lease: Lease) -> Result<(), ApiError> {
        let annotations = lease.metadata.annotations.get_or_insert_default();
        annotations.retain(|name, _| !name.starts_with(PLAN_PREFIX));
        annotations.extend(plan.counts.iter().map(|(name, count)| (format!("{PLAN_PREFIX}{name}"), count.to_string())));
        annotations.insert(LEASE_UID.into(), plan.lease.to_string());
        self.write(Verb::Update, &self.settings.name, &json!(lease)).await.map(drop)
    }

    async fn write(&self, verb: Verb, name: &str, body: &Value) -> Result<Lease, ApiError> {
        let write = Write::new(verb, &self.resource, &self.settings.namespace, name, body);
        let request = async { self.client().await?.write(&self.resource, &write, FIELD_MANAGER).await };
        decode(within(self.settings.request_timeout(), request).await?)
    }

    async fn client(&self) -> Result<&Client, ApiError> {
        let client = self.client.get_or_try_init(|| self.cluster.separate_client()).await;
        client.map_err(|error| ApiError::new(reason::UNREACHABLE, format_args!("{error:#}")))
    }
}

fn annotation(id: &ReportId) -> String {
    format!("{REPORT_PREFIX}{id}")
}

fn removals(reports: &[ReportId]) -> BTreeMap<String, Option<String>> {
    reports.iter().map(|id| (annotation(id), None)).collect()
}

fn decode(object: Option<Object>) -> Result<Lease, ApiError> {
    let absent = || ApiError::new(reason::UNREACHABLE, "the election has no Lease yet");
    object.ok_or_else(absent)?.decode().map_err(ApiError::invalid)
}
