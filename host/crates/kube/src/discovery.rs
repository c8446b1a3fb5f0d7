//! Keeps the catalog current: it reads aggregated discovery whenever a CRD or an APIService changes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, header};
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use pintle_core::{ApiError, Object, Projection, Query, Resource, ServedKind};
use serde::Deserialize;
use smol_str::SmolStr;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{
    Catalog, Client, Informer, InformerSpec, Lane,
    catalog::{Group, Listing},
    informers::Informers,
    link::Link,
    outage::Outage,
    resource_of,
    transport::garbled,
};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The server updates discovery a moment after the object that changed it, and says nothing when
/// it has. So we look again after each of these delays; an unchanged answer costs a 304.
const FOLLOW_UPS_MS: [u64; 6] = [25, 75, 200, 700, 2000, 7000];

pub(crate) async fn run(link: Link, informers: Arc<Informers>, publish: watch::Sender<Arc<Catalog>>) {
    let trigger = |resource| {
        informers
            .acquire(InformerSpec { resource, query: Query::default(), projection: Projection::METADATA }, Lane::Named)
    };
    let (crds, services) = (trigger(resource_of::<CustomResourceDefinition>()), trigger(resource_of::<APIService>()));
    let (mut crd_changes, mut service_changes, mut routes) =
        (crds.changes(), services.changes(), link.client.connection_changes());
    let mut documents = [Document::new("/api"), Document::new("/apis")];
    let (mut follow_ups, mut failures, mut outage) = ([].iter(), 0, None);
    loop {
        let [core, named] = &mut documents;
        let error = tokio::try_join!(core.refresh(&link.client), named.refresh(&link.client)).err();
        if let (Some(error), 0) = (&error, failures) {
            tracing::warn!(cluster = &*link.label, "cannot read discovery: {}", error.message);
        }
        failures = if error.is_some() { failures + 1 } else { 0 };
        outage = error.as_ref().map(|error| outage.take().unwrap_or_else(|| Outage::begin(error)));
        let is_passing = |(outage, error): (&Outage, _)| outage.is_passing(error, false, link.timers.outage_grace);
        let is_error_passing = outage.as_ref().zip(error.as_ref()).is_some_and(is_passing);

        let earlier = publish.borrow().clone();
        if !earlier.is_loaded() && documents.iter().all(|document| document.groups.is_some()) {
            // Until the CRDs are listed, a custom kind cannot be told from one that is built in.
            let is_decided = |crds: &Informer| crds.is_readable() || crds.trouble().is_some_and(|it| it.is_forbidden());
            crds.wait_until(Instant::now() + link.timers.sync_wait, is_decided).await;
        }
        let catalog = assemble(&documents, &crds, &earlier, error, is_error_passing);
        let is_blind = crds.trouble().or(services.trouble()).is_some() || catalog.stale_groups().next().is_some();
        if catalog != *earlier {
            publish.send_replace(Arc::new(catalog));
        }

        let pause = match follow_ups.next() {
            _ if failures > 0 => link.retry_delay(failures - 1),
            Some(millis) => Duration::from_millis(*millis),
            None if is_blind => link.timers.retry_cap.min(link.timers.discovery_poll),
            None => link.timers.discovery_poll,
        };
        tokio::select! {
            () = sleep(pause) => continue,
            _ = crd_changes.changed() => {}
            _ = service_changes.changed() => {}
            // Those who follow the catalog also want to know whether there is a way to the server.
            _ = routes.changed() => publish.send_modify(|_| {}),
            () = link.rediscover.notified() => {}
        }
        // Lets a burst of changes, such as an operator's install, share one read.
        sleep(Duration::from_millis(FOLLOW_UPS_MS[0])).await;
        follow_ups = FOLLOW_UPS_MS.iter();
    }
}

/// The group and the name of each kind, as the server answers now.
pub(crate) async fn kinds_served_now(client: &Client) -> Result<Vec<(SmolStr, SmolStr)>, ApiError> {
    let (mut core, mut named) = (Document::new("/api"), Document::new("/apis"));
    tokio::try_join!(core.refresh(client), named.refresh(client))?;
    Ok(read_kinds(core.groups.iter().chain(&named.groups).flatten()).into_keys().collect())
}

/// The last good answer from one of the two discovery endpoints.
struct Document {
    path: &'static str,
    etag: Option<HeaderValue>,
    groups: Option<Vec<ApiGroup>>,
}

impl Document {
    fn new(path: &'static str) -> Self {
        Self { path, etag: None, groups: None }
    }

    async fn refresh(&mut self, client: &Client) -> Result<(), ApiError> {
        let mut request = Request::get(self.path).header(header::ACCEPT, AGGREGATED);
        if let Some(etag) = &self.etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let response = client.fetch(request.body(Bytes::new()).map_err(ApiError::invalid)?).await?;
        if response.status() != StatusCode::NOT_MODIFIED {
            let list: ApiGroupList = serde_json::from_slice(response.body()).map_err(|error| {
                garbled(format_args!("not aggregated discovery, which needs Kubernetes 1.30: {error}"))
            })?;
            self.groups = Some(list.items);
            self.etag = response.headers().get(header::ETAG).cloned();
        }
        Ok(())
    }
}

fn assemble(
    documents: &[Document; 2],
    crds: &Informer,
    earlier: &Catalog,
    error: Option<ApiError>,
    is_error_passing: bool,
) -> Catalog {
    let [Some(core), Some(named)] = documents.each_ref().map(|document| document.groups.as_ref()) else {
        let error =
            error.map(|error| ApiError { message: format!("cannot read discovery: {}", error.message), ..error });
        return Catalog { error, is_error_passing, ..Catalog::default() };
    };
    let mut kinds = read_kinds(core.iter().chain(named));

    let crd_of = |kind: &ServedKind| crds.get("", &kind.preferred().to_string());
    let is_down =
        |group: &str| core.iter().chain(named).any(|listed| listed.metadata.name == group && listed.is_stale());
    for known in earlier.kinds() {
        // A server that has just started may not list every CRD yet.
        let Resource { group, kind, .. } = &**known.preferred();
        let name = (group.clone(), kind.clone());
        let may_have_crd = || match crd_of(known) {
            Ok(crd) => crd.is_some(),
            // They are being listed again, as after a restore.
            Err(error) => !error.is_forbidden() && earlier.crd_generation(known.preferred()).is_some(),
        };
        if !kinds.contains_key(&name) && (is_down(group) || may_have_crd()) {
            kinds.insert(name, ServedKind { stale: true, ..ServedKind::clone(known) });
        }
    }

    let mut groups: BTreeMap<SmolStr, Group> = BTreeMap::new();
    for listed in core.iter().chain(named) {
        groups.entry(listed.metadata.name.clone()).or_default().stale |= listed.is_stale();
    }
    let mut crd_generations = BTreeMap::new();
    for ((group, name), mut kind) in kinds {
        let generation;
        (kind.crd_labels, generation) = match crd_of(&kind) {
            Ok(crd) => {
                let labels = |crd: &Object| crd.labels().map(|(key, value)| (key.into(), value.into())).collect();
                crd.map(|crd| (labels(&crd), crd.generation())).unzip()
            }
            Err(_) => {
                let labels = earlier.kind(&group, &name).and_then(|known| known.crd_labels.clone());
                (labels, earlier.crd_generation(kind.preferred()))
            }
        };
        crd_generations.extend(generation.map(|generation| ((group.clone(), name.clone()), generation)));
        groups.entry(group).or_default().kinds.insert(name, Arc::new(kind));
    }
    let listings = read_listings(core.iter().chain(named));
    let crd_error = crds.trouble().filter(ApiError::is_forbidden);
    Catalog { groups, crd_error, listings, crd_generations, ..Catalog::default() }
}

fn read_listings<'a>(groups: impl Iterator<Item = &'a ApiGroup>) -> BTreeMap<(SmolStr, SmolStr), Listing> {
    let mut listings = BTreeMap::new();
    for (place, group) in groups.enumerate() {
        for (_, listed) in group.resources() {
            listings.entry((group.metadata.name.clone(), listed.response_kind.kind.clone())).or_insert_with(|| {
                Listing {
                    place,
                    singular: listed.singular_resource.clone(),
                    short_names: listed.short_names.clone().unwrap_or_default(),
                }
            });
        }
    }
    listings
}

fn read_kinds<'a>(groups: impl Iterator<Item = &'a ApiGroup>) -> BTreeMap<(SmolStr, SmolStr), ServedKind> {
    let mut kinds = BTreeMap::new();
    for group in groups {
        for (version, listed) in group.resources() {
            let resource = Resource {
                group: group.metadata.name.clone(),
                version: version.version.clone(),
                kind: listed.response_kind.kind.clone(),
                plural: listed.resource.clone(),
                namespaced: listed.scope == "Namespaced",
            };
            let kind = kinds.entry((resource.group.clone(), resource.kind.clone())).or_insert_with(|| ServedKind {
                versions: Vec::new(),
                verbs: listed.verbs.clone().unwrap_or_default(),
                stale: version.is_stale(),
                crd_labels: None,
            });
            if kind.versions.iter().all(|known| known.version != resource.version) {
                kind.versions.push(Arc::new(resource));
            }
        }
    }
    kinds
}

// kube has these types too, but they refuse `"verbs": null`, which the server sends for a resource
// that has only subresources. One such API, as of custom metrics, would hide every kind.

#[derive(Deserialize)]
struct ApiGroupList {
    items: Vec<ApiGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiGroup {
    metadata: Named,
    /// In order of preference.
    versions: Vec<ApiVersion>,
}

impl ApiGroup {
    fn is_stale(&self) -> bool {
        self.versions.iter().any(ApiVersion::is_stale)
    }

    /// In order of preference. Where two resources share a kind, the one that can be listed comes first.
    fn resources(&self) -> Vec<(&ApiVersion, &ApiResource)> {
        let all =
            self.versions.iter().flat_map(|version| version.resources.iter().map(move |listed| (version, listed)));
        let mut resources: Vec<_> = all.filter(|(_, listed)| !listed.response_kind.kind.is_empty()).collect();
        resources.sort_by_key(|(_, listed)| listed.verbs.iter().flatten().all(|verb| verb != "list"));
        resources
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiVersion {
    version: SmolStr,
    freshness: SmolStr,
    resources: Vec<ApiResource>,
}

impl ApiVersion {
    fn is_stale(&self) -> bool {
        self.freshness == "Stale"
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiResource {
    resource: SmolStr,
    /// Empty for a resource that has only subresources.
    response_kind: ResponseKind,
    scope: SmolStr,
    verbs: Option<Vec<SmolStr>>,
    singular_resource: SmolStr,
    short_names: Option<Vec<SmolStr>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: SmolStr,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_resource_that_has_only_subresources_hides_no_other_kind() {
        let resources = json!([
            {"resource": "pods", "responseKind": {"kind": ""}, "verbs": null, "subresources": [{"subresource": "qps"}]},
            {"resource": "gauges", "responseKind": {"kind": "Gauge"}, "verbs": ["get"]},
        ]);
        let group = json!({"metadata": {"name": "a.test"}, "versions": [{"version": "v1", "resources": resources}]});
        let list = ApiGroupList::deserialize(json!({"items": [group]})).unwrap();
        let kinds: Vec<_> = read_kinds(list.items.iter()).into_keys().collect();
        assert_eq!(kinds, [("a.test".into(), "Gauge".into())]);
    }

    #[test]
    fn a_custom_kind_that_a_restored_server_has_yet_to_list_is_stale_until_the_crds_tell() {
        let documents = |groups| {
            [json!([]), groups].map(|it| Document { groups: Some(Vec::deserialize(it).unwrap()), ..Document::new("") })
        };
        let resources = json!([{"resource": "gauges", "responseKind": {"kind": "Gauge"}}]);
        let group = json!({"metadata": {"name": "a.test"}, "versions": [{"version": "v1", "resources": resources}]});
        let (resource, projection) = (resource_of::<CustomResourceDefinition>(), Projection::METADATA);
        let crd = r#"{"metadata": {"name": "gauges.a.test", "generation": 1}}"#;
        let crd = Object::parse(&resource, crd, projection, &mut pintle_core::Packer::default()).unwrap();
        let crds = Informer::new(InformerSpec { resource, query: Query::default(), projection });
        crds.replace(vec![Arc::new(crd)]);
        let before = assemble(&documents(json!([group])), &crds, &Catalog::default(), None, false);

        crds.mark_outdated();
        let restored = assemble(&documents(json!([])), &crds, &before, None, false);
        assert!(restored.kind("a.test", "Gauge").unwrap().stale);
        crds.replace(Vec::new());
        assert!(assemble(&documents(json!([])), &crds, &restored, None, false).kind("a.test", "Gauge").is_none());
    }

    #[test]
    fn of_two_resources_with_one_kind_the_one_that_can_be_listed_wins() {
        let resources = json!([
            {"resource": "processedtemplates", "responseKind": {"kind": "Template"}, "verbs": ["create"]},
            {"resource": "templates", "responseKind": {"kind": "Template"}, "verbs": ["list", "watch"]},
        ]);
        let group = json!({"metadata": {"name": "a.test"}, "versions": [{"version": "v1", "resources": resources}]});
        let kind = read_kinds([ApiGroup::deserialize(group).unwrap()].iter()).into_values().next().unwrap();
        assert_eq!(
            (kind.versions.len(), kind.preferred().plural.as_str(), kind.is_watchable()),
            (1, "templates", true)
        );
    }
}
