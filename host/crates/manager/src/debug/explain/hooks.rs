//! Which of a plugin's webhooks get the object, and what they last made of it.

use pintle_core::{HookRole, manifest::Operation};
use pintle_runtime::hooks::coverage::Attributes;

use super::{
    inquiry::Inquiry,
    report::{HookAccount, LastCall},
};
use crate::{
    plugin::{HookCall, Plugin, Version},
    webhook::admission::covering,
};

pub(super) fn of(plugin: &Plugin, inquiry: &Inquiry) -> Vec<HookAccount> {
    let (Some(version), key) = (plugin.running().filter(|_| inquiry.key.cluster.is_empty()), &inquiry.key) else {
        return Vec::new();
    };
    let has =
        |role: &HookRole| version.description().hooks_to(*role).any(|hook| hook.kind.names(&key.group, &key.kind));
    let account =
        |role: HookRole| HookAccount {
            hook: role.name().into(),
            message: when_called(plugin, &version, role, inquiry),
            last_call: plugin.metrics.hooks.last(key, role).map(|HookCall { request, result, message, at, .. }| {
                LastCall { request, result: result.name().into(), message, seconds_ago: at.elapsed().as_secs_f64() }
            }),
        };
    [HookRole::Convert, HookRole::Mutate, HookRole::Validate].into_iter().filter(has).map(account).collect()
}

fn when_called(plugin: &Plugin, version: &Version, role: HookRole, Inquiry { key, kind, .. }: &Inquiry) -> String {
    let (resource, registered) = (kind.preferred(), plugin.services.registered());
    if role == HookRole::Convert {
        let crd = resource.to_string();
        return match registered.conversions_by(&plugin.name).any(|(name, it)| *name == crd && it.is_in_force) {
            true => "called whenever it is read or written in another version than the stored one".into(),
            false if version.spec.conversion.iter().any(|it| *it == crd) => "not registered yet".into(),
            false => format!("never called: spec.conversion lacks {crd}"),
        };
    }
    let is_covered = |operation: &Operation| {
        let (operation, namespace, name) = (*operation, &key.namespace, &key.name);
        let request =
            Attributes { operation, group: &key.group, resource: &resource.plural, subresource: "", namespace, name };
        !covering(plugin, version, role, &request).is_empty()
    };
    match Vec::from_iter(Operation::ALL.into_iter().filter(is_covered).map(Operation::name)).join(", ") {
        none if none.is_empty() => "never called: spec.admission does not cover it, or it is exempt".into(),
        _ if registered.offers.get(&plugin.name) != version.offer_id() => "not registered yet".into(),
        operations => format!("called on {operations}"),
    }
}
