//! A placement's `spec.policy`: reading it, and what it thinks of one member.

use std::collections::BTreeSet;

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;
use serde::Deserialize;

use super::member::{Member, Taint};
use crate::labels::Labels;

pub const INVALID: &str = "InvalidPolicy";

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub struct Policy {
    /// Changes when earlier decisions are to be made again. A new `numberOfClusters` only adds to
    /// them or takes from them.
    pub digest: String,
    /// The fields that are set and have no effect, in KubeFleet either.
    pub ignored: BTreeSet<&'static str>,
    pub(super) pick: Pick,
    pub(super) spread: Vec<Spread>,
    /// ORed. With none, every member matches.
    required: Vec<Selector>,
    preferred: Vec<(i32, Selector)>,
    tolerations: Vec<Toleration>,
}

pub(super) enum Pick {
    All,
    Fixed(BTreeSet<String>),
    N(usize),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    affinity: Affinity,
    placement_type: PlacementType,
    cluster_names: BTreeSet<String>,
    number_of_clusters: Option<usize>,
    tolerations: Vec<Toleration>,
    topology_spread_constraints: Vec<Spread>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Affinity {
    cluster_affinity: ClusterAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ClusterAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Required,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Preference>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Required {
    cluster_selector_terms: Vec<Term>,
}

#[derive(Default, Deserialize)]
enum PlacementType {
    #[default]
    #[serde(rename = "PickAll")]
    All,
    #[serde(rename = "PickFixed")]
    Fixed,
    #[serde(rename = "PickN")]
    N,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Term {
    label_selector: Labels,
    property_selector: Option<Value>,
    property_sorter: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Preference {
    weight: i32,
    preference: Term,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Toleration {
    key: String,
    operator: Operator,
    value: String,
    effect: String,
}

#[derive(Default, Deserialize)]
enum Operator {
    #[default]
    Equal,
    Exists,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Spread {
    pub topology_key: String,
    pub max_skew: Option<usize>,
    #[serde(default)]
    pub when_unsatisfiable: WhenUnsatisfiable,
}

#[derive(Default, Deserialize, PartialEq)]
pub(super) enum WhenUnsatisfiable {
    #[default]
    DoNotSchedule,
    ScheduleAnyway,
}

impl Policy {
    /// `null` is PickAll. Every error has the reason [`INVALID`].
    pub fn parse(policy: &Value) -> Result<Self> {
        let policy = policy.as_object().cloned().unwrap_or_default();
        Self::read(policy.into()).map_err(|error| Error::new(INVALID, format!("spec.policy: {error}")))
    }

    fn read(mut policy: Value) -> Result<Self> {
        let refuse = |problem: &str| Err(Error::new(INVALID, problem));
        let written = Written::deserialize(&policy)?;
        let ClusterAffinity { required, preferred } = written.affinity.cluster_affinity;
        let required = required.cluster_selector_terms;

        let pick = match (written.placement_type, written.cluster_names, written.number_of_clusters) {
            (PlacementType::All, names, None) if names.is_empty() => Pick::All,
            (PlacementType::Fixed, names, None) if !names.is_empty() => Pick::Fixed(names),
            (PlacementType::N, names, Some(number)) if names.is_empty() => Pick::N(number),
            _ => {
                return refuse("PickFixed takes clusterNames, PickN takes numberOfClusters, and PickAll takes neither");
            }
        };
        if required.iter().any(|term| term.property_selector.is_some()) {
            return refuse("a required propertySelector is not supported, and cannot be ignored: use a labelSelector");
        }

        let (fixed, ranked) = (matches!(pick, Pick::Fixed(_)), matches!(pick, Pick::N(_)));
        if ranked && preferred.iter().any(|it| it.preference.property_selector.is_some()) {
            return refuse("a preferred propertySelector is not supported: use a labelSelector");
        }
        if ranked && preferred.iter().any(|it| it.preference.property_sorter.is_some()) {
            return refuse("a propertySorter is not supported: use a labelSelector");
        }
        let ignored = [
            ("propertySorter", required.iter().any(|term| term.property_sorter.is_some())),
            ("tolerations", fixed && !written.tolerations.is_empty()),
            ("clusterSelectorTerms", fixed && !required.is_empty()),
            (PREFERRED, !ranked && !preferred.is_empty()),
            ("topologySpreadConstraints", !ranked && !written.topology_spread_constraints.is_empty()),
        ];
        let labels = |term: &Term| term.label_selector.selector();
        policy["numberOfClusters"] = Value::Null;
        Ok(Self {
            digest: fleet_api::digest(&policy),
            ignored: ignored.into_iter().filter_map(|(field, ignored)| ignored.then_some(field)).collect(),
            required: required.iter().map(labels).collect::<Result<_>>()?,
            preferred: preferred.iter().map(|it| Ok((it.weight, labels(&it.preference)?))).collect::<Result<_>>()?,
            tolerations: written.tolerations,
            spread: if ranked { written.topology_spread_constraints } else { Vec::new() },
            pick,
        })
    }

    /// Whether the member's name, labels and taints allow it to be picked.
    pub fn admits(&self, member: &Member) -> bool {
        if let Pick::Fixed(names) = &self.pick {
            return names.contains(&member.name);
        }
        (self.required.is_empty() || self.required.iter().any(|term| term.matches(&member.labels)))
            && member.taints.iter().all(|taint| self.tolerations.iter().any(|it| it.tolerates(taint)))
    }

    pub(super) fn weight_of(&self, member: &Member) -> i64 {
        let matching = self.preferred.iter().filter(|(_, term)| term.matches(&member.labels));
        matching.map(|&(weight, _)| i64::from(weight)).sum()
    }
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && match self.operator {
                Operator::Exists => self.key.is_empty() || self.key == taint.key,
                Operator::Equal => self.key == taint.key && self.value == taint.value,
            }
    }
}
