//! Tries a candidate's webhooks on the live objects that they would get.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use pintle_core::{Access, HookRole, Key, KindRef, Object, Projection, Query, Resource, manifest::Operation};
use pintle_kube::resource_of;
use pintle_runtime::{
    fault::Fault,
    hooks::{
        conversion::Definition,
        coverage::{Attributes, names},
    },
};
use pintle_wasm::AdmissionRequest;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{
    dry_run::DryRunApi,
    findings::shown,
    footprint::Footprint,
    pace::Pace,
    report::{Gap, HookFinding, gap},
};
use crate::{
    api::Offline,
    plugin::{HookResult, Plugin, Version},
    webhook::{
        admission::{Decision, covering, decide},
        conversion::convert,
        outcome::parse_object,
    },
};

/// Whom the hooks are told that the requests are from.
const USER: &str = "pintle-diff";

/// What a trial has found.
pub(super) enum Found {
    Tried,
    Finding(HookFinding),
    Gap(Gap),
}

pub(super) struct HookTrial<'a> {
    pub live: &'a Plugin,
    /// The confined plugin, and its two versions.
    pub plugin: &'a Arc<Plugin>,
    pub running: &'a Arc<Version>,
    pub candidate: &'a Arc<Version>,
    pub show_secrets: bool,
}

impl HookTrial<'_> {
    pub async fn run(&self, pace: &mut Pace<'_>, mut report: impl FnMut(Found)) {
        for (resource, namespace) in self.admitted(&mut report) {
            for object in self.list(&resource, &namespace, &mut report).await {
                let found = self.admit(self.candidate, &object).await;
                let old = if found.is_empty() { Vec::new() } else { self.admit(self.running, &object).await };
                found
                    .into_iter()
                    .for_each(|it| report(Found::Finding(HookFinding { differs: !old.contains(&it), ..it })));
                report(Found::Tried);
                pace.give_way().await;
            }
        }
        for crd in &self.candidate.spec.conversion {
            let Some(definition) = self.definition(crd, &mut report).await else { continue };
            let (resource, hooks) =
                (Arc::new(definition.resource), self.candidate.description().hooks_to(HookRole::Convert));
            let mut versions = definition.versions;
            versions.extend(
                hooks.filter(|hook| hook.kind.names(&resource.group, &resource.kind)).map(|hook| hook.to.clone()),
            );
            versions.remove(&resource.version);
            for object in self.list(&resource, "", &mut report).await {
                for version in &versions {
                    self.convert(&object, version).await.into_iter().for_each(|it| report(Found::Finding(it)));
                }
                report(Found::Tried);
                pace.give_way().await;
            }
        }
    }

    /// Each version of each kind that the candidate's admission hooks get, with a namespace or none for all.
    fn admitted(&self, report: &mut impl FnMut(Found)) -> BTreeSet<(Arc<Resource>, SmolStr)> {
        let (catalog, mut found) = (self.live.services.home.current_catalog(), BTreeSet::new());
        let listable = catalog.kinds().filter(|kind| kind.verbs.iter().any(|verb| verb == "list"));
        let served = Vec::from_iter(listable.map(|kind| &**kind.preferred()));
        for rule in &self.candidate.spec.admission {
            for hook in self.candidate.description().hooks.iter().filter(|hook| hook.role != HookRole::Convert) {
                let is_meant =
                    |it: &&&Resource| hook.kind.names(&it.group, &it.kind) && names(rule, &it.group, &it.plural, "");
                for Resource { group, kind, .. } in served.iter().filter(is_meant) {
                    match catalog.resolve(&KindRef::new(group, &hook.kind.version, kind)) {
                        Ok(resource) if rule.namespaces.is_empty() => _ = found.insert((resource, SmolStr::default())),
                        Ok(resource) => found.extend(
                            rule.namespaces
                                .iter()
                                .filter(|_| resource.namespaced)
                                .map(|it| (resource.clone(), it.clone())),
                        ),
                        Err(error) => report(Found::Gap(Gap::new(
                            gap::UNREAD,
                            format_args!("its hook to {hook}: {}", error.message),
                        ))),
                    }
                }
            }
        }
        found
    }

    /// Only what the running version could see too: by its grants, or as its own hooks get it.
    async fn list(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        report: &mut impl FnMut(Found),
    ) -> Vec<Arc<Object>> {
        let is_granted =
            self.live.permissions.allows(&self.running.spec, &Access::to("", "list", resource, namespace, ""));
        let cluster = self.running.cluster("").ok().filter(|_| is_granted).unwrap_or(&self.live.services.home);
        let query = Query { namespace: namespace.into(), ..Query::default() };
        let mut objects =
            cluster.client().list(resource, &query, Projection::default()).await.unwrap_or_else(|error| {
                report(Found::Gap(Gap::new(
                    gap::UNREAD,
                    format_args!("its webhooks were not tried on {resource}: {}", error.message),
                )));
                Vec::new()
            });
        let is_hooked = |version: &Version, plugin: &Plugin, object: &Object| {
            let covers =
                |operation| !covering(plugin, version, HookRole::Validate, &attributes(object, operation)).is_empty();
            [Operation::Update, Operation::Create].into_iter().any(covers)
        };
        let is_converted = |version: &Version| version.spec.conversion.iter().any(|crd| *crd == resource.to_string());
        objects.retain(|object| is_converted(self.candidate) || is_hooked(self.candidate, self.plugin, object));
        let wanted = objects.len();
        objects.retain(|object| is_granted || is_converted(self.running) || is_hooked(self.running, self.live, object));
        if objects.len() < wanted {
            let message =
                format!("its webhooks were not tried on all {resource}, which the running version may not see");
            report(Found::Gap(Gap::new(gap::WITHHELD, message)));
        }
        objects
    }

    /// As an update that changes nothing, and as a create if that finds nothing.
    async fn admit(&self, version: &Arc<Version>, object: &Arc<Object>) -> Vec<HookFinding> {
        let mut findings = Vec::new();
        for operation in [Operation::Update, Operation::Create] {
            let (resource, api) = (object.resource(), DryRunApi::new(self.plugin, version, Arc::default()));
            let mut request = request_for(object, operation);
            let mut outcomes = Vec::new();
            for role in HookRole::ADMISSION
                .into_iter()
                .filter(|role| !covering(self.plugin, version, *role, &attributes(object, operation)).is_empty())
            {
                let hooks =
                    Vec::from_iter(version.description().hooks_to(role).filter(|hook| hook.kind.matches(resource)));
                let sent = request.object.as_ref().map(|it| it.json().into_owned());
                let unchanged = || [(); 2].map(|()| serde_json::from_str(&object.json()).unwrap_or_default());
                outcomes.extend(match decide(api.clone(), version, &hooks, request.clone(), sent.as_deref()).await {
                    Err(fault) => Some((role, HookResult::Failed, fault.to_string(), unchanged())),
                    Ok(Decision { refusal: Some(status), .. }) => {
                        Some((role, HookResult::Refused, status.message.unwrap_or_default(), unchanged()))
                    }
                    Ok(Decision { change, .. }) => change.map(|change| {
                        request.object = parse_object(resource, &change[1].to_string()).ok();
                        (role, HookResult::Changed, String::new(), change)
                    }),
                });
            }
            let footprint = api.take_footprint();
            for (role, result, message, change) in outcomes {
                findings.push(finding_on(
                    object,
                    (role, operation.name().into()),
                    result,
                    shown(&footprint, &message, &change, self.show_secrets),
                ));
            }
            if !findings.is_empty() {
                break;
            }
        }
        findings
    }

    async fn definition(&self, crd: &str, report: &mut impl FnMut(Found)) -> Option<Definition> {
        let crds = resource_of::<CustomResourceDefinition>();
        let found = self.live.services.home.client().look_up(&crds, "", crd, Projection::default()).await;
        let found = found.map_err(|error| {
            report(Found::Gap(Gap::new(gap::UNREAD, format_args!("the CRD {crd}: {}", error.message))))
        });
        Some(Definition::of(&serde_json::from_str(&found.ok()??.json()).ok()?))
    }

    /// Whether the object survives the way to another version and back, and reads there as it does now.
    async fn convert(&self, object: &Arc<Object>, to: &str) -> Vec<HookFinding> {
        let from = &object.resource().version;
        let trip = async |version: &Version| {
            let (converters, api) = (version.converter.as_slice(), Arc::new(Offline::default()));
            let there = convert(api.clone(), converters, object.clone(), to)
                .await
                .map_err(|fault| (format!("{from} to {to}"), fault))?;
            let back = convert(api, converters, there.clone(), from)
                .await
                .map_err(|fault| (format!("{to} to {from}"), fault))?;
            Ok([there, back].map(|it| content(&it)))
        };
        let (original, new, old) = (content(object), trip(self.candidate).await, trip(self.running).await);
        let finding = |request, result, message: &str, change: [&Value; 2], differs| {
            let shown = shown(&Footprint::default(), message, &change.map(Value::clone), self.show_secrets);
            HookFinding { differs, ..finding_on(object, (HookRole::Convert, request), result, shown) }
        };
        let [there, back] = match new {
            Ok(trip) => trip,
            Err((request, fault)) => {
                let differs = !old.is_err_and(|(_, earlier): (_, Fault)| earlier.message == fault.message);
                return vec![finding(request, HookResult::Failed, &fault.to_string(), [&original; 2], differs)];
            }
        };
        let old = old.ok();
        let altered = old.as_ref().filter(|[earlier, _]| *earlier != there);
        let altered = altered
            .map(|[earlier, _]| finding(format!("{from} to {to}"), HookResult::Changed, "", [earlier, &there], true));
        let is_new = old.is_none_or(|[_, earlier]| earlier != back);
        let lost = (back != original)
            .then(|| finding(format!("{from} to {to} and back"), HookResult::Changed, "", [&original, &back], is_new));
        altered.into_iter().chain(lost).collect()
    }
}

fn finding_on(
    object: &Object,
    (hook, request): (HookRole, String),
    result: HookResult,
    (message, diff): (String, String),
) -> HookFinding {
    let (object, result) = (Key::of(&SmolStr::default(), object), result.name().into());
    HookFinding { object, hook, request, result, message, diff, differs: true }
}

fn attributes(object: &Object, operation: Operation) -> Attributes<'_> {
    let (Resource { group, plural, .. }, namespace, name) = (&**object.resource(), object.namespace(), object.name());
    Attributes { operation, group, resource: plural, subresource: "", namespace, name }
}

fn request_for(object: &Arc<Object>, operation: Operation) -> AdmissionRequest {
    let Resource { group, version, kind, plural, .. } = &**object.resource();
    let details = json!({
        "uid": object.uid(),
        "operation": operation,
        "kind": {"group": group, "version": version, "kind": kind},
        "resource": {"group": group, "version": version, "resource": plural},
        "namespace": object.namespace(),
        "name": object.name(),
        "userInfo": {"username": USER},
        "dryRun": true,
    });
    let old_object = (operation == Operation::Update).then(|| object.clone());
    AdmissionRequest { object: Some(object.clone()), old_object, details: details.to_string() }
}

/// Without the nulls and empty maps that a type adds.
fn content(object: &Object) -> Value {
    fn prune(value: &mut Value) -> bool {
        match value {
            Value::Object(members) => members.retain(|_, member| prune(member)),
            Value::Array(items) => items.iter_mut().for_each(|item| _ = prune(item)),
            _ => {}
        }
        !value.is_null() && value.as_object().is_none_or(|members| !members.is_empty())
    }
    let mut value = serde_json::from_str(&object.json()).unwrap_or_default();
    prune(&mut value);
    value
}
