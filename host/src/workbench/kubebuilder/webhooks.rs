//! The manifest's entries that stand for the operator's webhook configurations.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context;
use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};
use pintle_core::manifest::{AdmissionRule, FailurePolicy, Operation};
use serde::{Deserialize, Serialize};
use serde_saphyr::FlowMap;

use super::{notes::Remarks, rendered::Rendered};

/// Of either kind. A mutating webhook has all that matters here of a validating one.
#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    webhooks: Vec<ValidatingWebhook>,
}

/// An entry of `config.webhooks`.
#[derive(Serialize)]
pub struct Webhook {
    path: String,
    #[serde(rename = "type")]
    role: &'static str,
    rules: Vec<FlowMap<RuleWithOperations>>,
}

#[derive(Default)]
pub struct WebhookSet {
    pub config: Vec<Webhook>,
    /// By group, resource and operation. An entry calls all of a plugin's hooks, so two for one request would call them twice.
    entries: BTreeMap<(String, String, &'static str), AdmissionRule>,
}

impl WebhookSet {
    pub fn of(rendered: &Rendered, notes: &mut Remarks) -> anyhow::Result<Self> {
        let mut all = Self::default();
        for (kind, role) in [("MutatingWebhookConfiguration", "mutate"), ("ValidatingWebhookConfiguration", "validate")]
        {
            for webhook in rendered.all::<Configuration>(kind)?.into_iter().flat_map(|it| it.webhooks) {
                all.add(&webhook, role, notes).with_context(|| format!("the webhook {}", webhook.name))?;
            }
        }
        if !all.entries.is_empty() {
            notes.push("The hooks are not called in kube-system, kube-node-lease and the host's namespace, unless an entry of admission lists them.".into());
        }
        Ok(all)
    }

    fn add(&mut self, webhook: &ValidatingWebhook, role: &'static str, notes: &mut Remarks) -> anyhow::Result<()> {
        let name = &webhook.name;
        let Some(path) = webhook.client_config.service.as_ref().and_then(|service| service.path.clone()) else {
            notes.push(format!("The webhook {name} is left out, since it is at no path of a Service."));
            return Ok(());
        };
        let mut rules = webhook.rules.clone().unwrap_or_default();
        if is_selective(webhook) || webhook.match_conditions.iter().flatten().next().is_some() {
            notes.push(format!(
                "The webhook {name} is not called, since it has a selector or a condition, and admission has only namespaces. \
                 Give its rules in config.webhooks and in admission, if it may get every request that they match."
            ));
            rules.clear();
        }
        for rule in &rules {
            let listed = rule.operations.iter().flatten().map(|it| serde_json::from_value(it.as_str().into()));
            let any = AdmissionRule::new("".into(), "".into(), &listed.collect::<Result<Vec<_>, _>>()?);
            for group in rule.api_groups.iter().flatten() {
                for resource in rule.resources.iter().flatten() {
                    for operation in Operation::ALL.into_iter().filter(|it| any.has(*it)) {
                        self.cover(webhook, role, (group, resource, operation), notes);
                    }
                }
            }
        }
        self.config.push(Webhook { path, role, rules: rules.into_iter().map(FlowMap).collect() });
        Ok(())
    }

    fn cover(
        &mut self,
        webhook: &ValidatingWebhook,
        role: &str,
        request: (&String, &String, Operation),
        notes: &mut Remarks,
    ) {
        let (group, resource, operation) = request;
        let failure_policy = if webhook.failure_policy.as_deref() == Some("Ignore") {
            FailurePolicy::Ignore
        } else {
            FailurePolicy::Fail
        };
        let mut own =
            AdmissionRule { failure_policy, ..AdmissionRule::new(group.into(), resource.into(), &[operation]) };
        own.timeout =
            webhook.timeout_seconds.map_or(own.timeout, |seconds| Duration::from_secs(seconds.unsigned_abs().into()));
        let entry = self.entries.entry((group.clone(), resource.clone(), operation.name())).or_insert(own.clone());
        entry.mutate |= role == "mutate";
        entry.timeout = entry.timeout.max(own.timeout);
        if entry.failure_policy != failure_policy {
            entry.failure_policy = FailurePolicy::Fail;
            notes.push(format!(
                "The webhooks of {resource} differ in their failurePolicy. One entry calls them all, with Fail."
            ));
        }
    }

    /// Operations with the same settings share an entry.
    pub fn admission(&self) -> Vec<AdmissionRule> {
        let mut admission = Vec::<AdmissionRule>::new();
        for entry in self.entries.values() {
            match admission
                .iter_mut()
                .find(|it| **it == AdmissionRule { operations: it.operations.clone(), ..entry.clone() })
            {
                Some(alike) => alike.operations.extend(&entry.operations),
                None => admission.push(entry.clone()),
            }
        }
        admission
    }
}

/// To spare the namespaces that the host exempts anyway is no selection.
fn is_selective(webhook: &ValidatingWebhook) -> bool {
    let mut namespaces = webhook.namespace_selector.clone().unwrap_or_default();
    namespaces.match_expressions.take_if(|expressions| {
        expressions.iter().all(|it| {
            let is_exempt = |name: &String| ["kube-system", "kube-node-lease"].contains(&name.as_str());
            it.key == "kubernetes.io/metadata.name"
                && it.operator == "NotIn"
                && it.values.iter().flatten().all(is_exempt)
        })
    });
    [namespaces, webhook.object_selector.clone().unwrap_or_default()] != <[_; 2]>::default()
}
