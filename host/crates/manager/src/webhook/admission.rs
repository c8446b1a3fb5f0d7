//! From an AdmissionReview to a plugin's hooks, and back.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use pintle_core::{
    Hook, HookRole, Key, Resource,
    manifest::{AdmissionRule, FailurePolicy, Operation},
};
use pintle_runtime::{
    api::HostApi,
    fault::{Fault, FaultKind},
    hooks::{
        coverage::Attributes,
        mutation,
        registration::{HookRoute, time_for},
    },
    redaction::Redactor,
};
use pintle_wasm::AdmissionRequest;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use smol_str::SmolStr;
use tracing::Instrument;

use super::outcome::{Rejection, RequestInFlight, parse_object, unusable};
use crate::{
    api::ClusterApi,
    plugin::{HookCall, HookResult, Plugin, Version},
};

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: BTreeMap<SmolStr, &'a RawValue>,
}

/// What the host needs of a request. A hook gets the rest too.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    uid: SmolStr,
    operation: Operation,
    kind: Named,
    resource: Named,
    #[serde(default)]
    sub_resource: SmolStr,
    #[serde(default)]
    namespace: SmolStr,
    #[serde(default)]
    name: SmolStr,
    #[serde(default)]
    user_info: User,
    #[serde(default)]
    dry_run: bool,
}

/// A kind or a resource.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    group: SmolStr,
    version: SmolStr,
    kind: SmolStr,
    resource: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: SmolStr,
}

impl Details {
    fn attributes(&self) -> Attributes<'_> {
        let Self { operation, resource: Named { group, resource, .. }, sub_resource, namespace, name, .. } = self;
        Attributes { operation: *operation, group, resource, subresource: sub_resource, namespace, name }
    }

    fn key(&self) -> Key {
        let Self { kind: Named { group, kind, .. }, namespace, name, .. } = self;
        // The server puts a Namespace in itself.
        let namespace = if group.is_empty() && kind == "Namespace" { "" } else { namespace };
        let [cluster, group, kind, namespace, name] =
            ["", group, kind, namespace, name].map(|part| part[..part.floor_char_boundary(Key::MAX_BYTES)].into());
        Key { cluster, group, kind, namespace, name }
    }

    /// Of the objects in the request.
    fn resource(&self) -> Arc<Resource> {
        let Named { group, version, kind, .. } = &self.kind;
        let [group, version, kind, plural] = [group, version, kind, &self.resource.resource].map(SmolStr::clone);
        Arc::new(Resource { group, version, kind, plural, namespaced: !self.namespace.is_empty() })
    }
}

/// What a version's hooks have made of a request.
#[derive(Default)]
pub(crate) struct Decision {
    pub refusal: Option<Status>,
    pub warnings: Vec<String>,
    /// The object as it came and as it should be, if those differ.
    pub change: Option<[Value; 2]>,
}

pub(super) async fn review(plugin: &Arc<Plugin>, route: &HookRoute, body: &[u8]) -> Result<String, Rejection> {
    let (details, rest, [object, old_object]) = parse(body)?;
    let Some((version, rules)) = judge_of(plugin, route, &details)? else {
        return Ok(answer(&details, Decision::default()));
    };

    let resource = details.resource();
    let lend =
        |json: Option<&str>| json.map(|json| parse_object(&resource, json)).transpose().map_err(Rejection::malformed);
    let request = AdmissionRequest { object: lend(object)?, old_object: lend(old_object)?, details: rest };
    let mut tally = RequestInFlight::begin(plugin, route);
    let hooks: Vec<_> =
        hooks_for(&version, route.role, &details).filter(|hook| hook.kind.version == route.subject).collect();
    let limit = rules.iter().map(time_for).max().unwrap_or_default();
    let decided = decide(ClusterApi::for_admission(plugin, &version), &version, &hooks, request, object);
    let decided = tokio::time::timeout(limit, decided.instrument(plugin.span_about(&details.key()))).await;
    let late =
        |_| Err(Fault::new(FaultKind::Timeout, format!("timed out after {limit:?} (the timeout in spec.admission)")));
    let decided = decided.unwrap_or_else(late);
    let call = call_of(route.role, &details, &decided);
    tally.note(HookCall { message: redacted(call.message, [object, old_object]), ..call }, decided.as_ref().err());

    let decision = decided.unwrap_or_else(|fault| {
        let message = format!("the plugin {} could not {} the request: {fault}", plugin.name, route.role);
        match rules.iter().all(|rule| rule.failure_policy == FailurePolicy::Ignore) {
            true => Decision { warnings: vec![message], ..Decision::default() },
            false => {
                let (code, reason) = (Some(500), Some("InternalError".into()));
                Decision {
                    refusal: Some(Status { code, reason, message: Some(message), ..Status::default() }),
                    ..Decision::default()
                }
            }
        }
    });
    Ok(answer(&details, decision))
}

/// For a controller that is gone.
pub(super) fn wave_through(body: &[u8]) -> Result<String, Rejection> {
    Ok(answer(&parse(body)?.0, Decision::default()))
}

/// The details, the same as JSON with all their fields, and the new and the old object.
fn parse(body: &[u8]) -> Result<(Details, String, [Option<&str>; 2]), Rejection> {
    let Review { mut request } = serde_json::from_slice(body).map_err(Rejection::malformed)?;
    let objects =
        ["object", "oldObject"].map(|name| request.remove(name).map(RawValue::get).filter(|json| *json != "null"));
    let rest = serde_json::to_string(&request).map_err(Rejection::malformed)?;
    Ok((serde_json::from_str(&rest).map_err(Rejection::malformed)?, rest, objects))
}

/// The version that is to judge a request, with its entries that cover it.
type Judge = (Arc<Version>, Vec<AdmissionRule>);

/// None if the plugin is not to see the request.
fn judge_of(plugin: &Plugin, route: &HookRoute, details: &Details) -> Result<Option<Judge>, Rejection> {
    let Some(running) = plugin.judge() else {
        // What is registered stays as it is while nothing loads, so only this can let an edit take effect.
        let must_judge = |rule: &AdmissionRule| {
            rule.failure_policy == FailurePolicy::Fail && covers(plugin, rule, route.role, &details.attributes())
        };
        let is_excused = plugin.permissions.newest().is_some_and(|newest| !newest.admission.iter().any(must_judge));
        return if is_excused { Ok(None) } else { Err(Rejection::not_loaded(&plugin.name)) };
    };
    let rules = covering(plugin, &running, route.role, &details.attributes());
    if rules.is_empty() || hooks_for(&running, route.role, details).next().is_none() {
        return Ok(None);
    }
    // After a swap to hooks for another version of the kind, the server sends the earlier one for a moment.
    let takes_it =
        |version: &Arc<Version>| hooks_for(version, route.role, details).any(|hook| hook.kind.version == route.subject);
    let version = Some(running).filter(takes_it).or_else(|| plugin.retired.all().into_iter().find(takes_it));
    Ok(Some((version.ok_or_else(|| Rejection::not_loaded(&plugin.name))?, rules)))
}

/// The version's entries that cover a request, unless the newest manifest has none that does.
pub(crate) fn covering(
    plugin: &Plugin,
    version: &Version,
    role: HookRole,
    request: &Attributes<'_>,
) -> Vec<AdmissionRule> {
    let covers = |rule: &&AdmissionRule| covers(plugin, rule, role, request);
    let is_still_covered =
        plugin.permissions.newest().is_none_or(|newest| newest.admission.iter().any(|rule| covers(&rule)));
    version.spec.admission.iter().filter(|rule| is_still_covered && covers(rule)).cloned().collect()
}

fn covers(plugin: &Plugin, rule: &AdmissionRule, role: HookRole, request: &Attributes<'_>) -> bool {
    plugin.services.setup.exemptions.as_ref().is_some_and(|it| it.covers(rule, role, request))
}

fn hooks_for<'a>(version: &'a Version, role: HookRole, details: &'a Details) -> impl Iterator<Item = &'a Hook> {
    version.description().hooks_to(role).filter(|hook| hook.kind.names(&details.kind.group, &details.kind.kind))
}

/// Calls the hooks in turn, until one refuses. `sent` is the request's object, just as the server sent it.
pub(crate) async fn decide(
    api: Arc<dyn HostApi>,
    version: &Version,
    hooks: &[&Hook],
    mut request: AdmissionRequest,
    sent: Option<&str>,
) -> Result<Decision, Fault> {
    let mut decision = Decision::default();
    let Some(admitter) = &version.admitter else { return Ok(decision) };
    let _turn = admitter.turns.acquire().await;
    for (index, hook) in hooks.iter().enumerate() {
        let answer = admitter.guest.admit(api.clone(), hook, &request).await?;
        decision.warnings.extend(answer.warnings);
        if let Some(refusal) = answer.refusal {
            return Ok(Decision {
                refusal: Some(serde_json::from_str(&refusal).map_err(unusable)?),
                change: None,
                ..decision
            });
        }
        let (Some(after), Some(seen), Some(sent)) = (answer.after, &request.object, sent) else { continue };
        let before = answer.before.unwrap_or_else(|| seen.json().into());
        if before == after {
            continue;
        }
        let [original, current] = match decision.change.take() {
            Some(change) => change,
            None => serde_json::from_str(sent).map(|it: Value| [it.clone(), it]).map_err(unusable)?,
        };
        let mutated = mutation::carry_over(&current, &without_type(&before)?, &without_type(&after)?);
        if index + 1 < hooks.len() {
            request.object = Some(parse_object(seen.resource(), &mutated.to_string()).map_err(unusable)?);
        }
        decision.change = (original != mutated).then_some([original, mutated]);
    }
    Ok(decision)
}

/// A plugin's type may well lack `apiVersion` and `kind`, and may not change them.
fn without_type(json: &str) -> Result<Value, Fault> {
    let mut members: serde_json::Map<_, _> = serde_json::from_str(json).map_err(unusable)?;
    members.retain(|name, _| name != "apiVersion" && name != "kind");
    Ok(members.into())
}

fn answer(details: &Details, Decision { refusal, warnings, change }: Decision) -> String {
    let mut response = json!({"uid": details.uid, "allowed": refusal.is_none(), "warnings": warnings});
    if let Some(status) = refusal {
        response["status"] = json!(Status { code: status.code.filter(|code| *code >= 400).or(Some(403)), ..status });
    }
    if let Some(patch) = change.and_then(|[original, mutated]| mutation::json_patch(&original, &mutated)) {
        (response["patchType"], response["patch"]) = ("JSONPatch".into(), BASE64_STANDARD.encode(patch).into());
    }
    format!(r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{response}}}"#)
}

/// For the log and `explain`, whose readers may not know the secrets that a hook quotes.
fn redacted(message: String, objects: [Option<&str>; 2]) -> String {
    let mut redactor = Redactor::default();
    for json in objects.into_iter().flatten().filter(|_| !message.is_empty()) {
        redactor.learn_from_document(&serde_json::from_str(json).unwrap_or_default());
    }
    redactor.text(&message)
}

fn call_of(role: HookRole, details: &Details, decided: &Result<Decision, Fault>) -> HookCall {
    let (result, message) = match decided {
        Err(fault) => (HookResult::Failed, fault.to_string()),
        Ok(Decision { refusal: Some(status), .. }) => (HookResult::Refused, status.message.clone().unwrap_or_default()),
        Ok(Decision { change: Some(_), warnings, .. }) => (HookResult::Changed, warnings.join("; ")),
        Ok(Decision { warnings, .. }) => (HookResult::Passed, warnings.join("; ")),
    };
    let dry_run = if details.dry_run { ", as a dry run" } else { "" };
    let request = format!("{} by {}{dry_run}", details.operation.name(), details.user_info.username);
    HookCall { object: details.key(), role, request, result, message, at: Instant::now() }
}
