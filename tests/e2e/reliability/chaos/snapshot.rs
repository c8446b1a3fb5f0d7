//! A world's objects, less what differs between any two clusters: UIDs, versions and times.

use std::collections::{BTreeMap, BTreeSet};

use similar::TextDiff;

use super::{model::Id, world::Clusters};
use crate::rig::*;

const EVERYWHERE: [&str; 5] = ["Namespace", "ConfigMap", "Secret", "ClusterRole", "Bucket"];
const ON_HUB: [&str; 5] =
    ["ClusterImportPolicy", "PediaClusterLifecycle", "PediaCluster", "ClusterResourcePlacement", "Work"];
const ON_MEMBER: [&str; 1] = ["AppliedWork"];

/// Two are equal only if nothing was written between them.
#[derive(PartialEq)]
pub struct Snapshot(BTreeMap<Id, Value>);

impl Snapshot {
    pub fn of(Clusters { hub, member }: &Clusters) -> Self {
        let mut objects = BTreeMap::new();
        for (on_hub, cluster, kinds) in [(true, hub, &ON_HUB[..]), (false, member, &ON_MEMBER)] {
            for kind in EVERYWHERE.iter().chain(kinds) {
                for object in cluster.within("").select(kind, "!kubernetes.io/bootstrapping") {
                    let id = Id { on_hub, ..Id::of(kind, &object) };
                    assert!(object["metadata"]["deletionTimestamp"].is_null(), "{id:?} is still terminating");
                    if id.namespace != "kube-system" {
                        objects.insert(id, object);
                    }
                }
            }
        }
        // Other objects name these by UID. The rest of a MemberCluster changes with each heartbeat.
        for (kind, name) in [("MemberCluster", "member-1"), ("CustomResourceDefinition", "buckets.storage.example.com")]
        {
            let uid = hub.get(kind, name)["metadata"]["uid"].take();
            objects.insert(Id::hub(kind, "", name), json!({"metadata": {"uid": uid}}));
        }
        Self(objects)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[track_caller]
    pub fn assert_holds_just(&self, wanted: &BTreeSet<Id>) {
        let found: BTreeSet<_> = self.0.keys().filter(|id| id.is_modelled()).cloned().collect();
        assert!(found == *wanted, "missing: {:?}, unwanted: {:?}", wanted - &found, &found - wanted);
    }

    #[track_caller]
    pub fn assert_like(&self, found: &Self) {
        let (wanted, found) = (self.essence(), found.essence());
        assert!(
            wanted == found,
            "{}",
            TextDiff::from_lines(&wanted, &found).unified_diff().context_radius(0).header("calm", "troubled")
        );
    }

    /// One line an object. A UID is given as its object's name, so one that dangles still differs.
    fn essence(&self) -> String {
        let line = |(id, object): (_, &Value)| {
            let mut essence = object.clone();
            strip(&mut essence, &object["metadata"]["generation"]);
            format!("{id:?}: {essence}\n")
        };
        let named = |text: String, (id, object): (_, &Value)| {
            text.replace(object["metadata"]["uid"].as_str().unwrap(), &format!("{id:?}"))
        };
        self.0.iter().fold(self.0.iter().map(line).collect(), named)
    }
}

fn strip(value: &mut Value, generation: &Value) {
    match value {
        Value::Object(fields) => {
            for name in ["resourceVersion", "generation", "managedFields", "creationTimestamp", "lastTransitionTime"] {
                fields.remove(name);
            }
            // A status that was set and then cleared says no more than one that never was.
            fields.retain(|name, field| name != "status" || *field != json!({}));
            if let Some(Value::Array(conditions)) = fields.get_mut("conditions") {
                conditions.sort_by_key(|condition| condition["type"].to_string());
            }
            if let Some(observed) = fields.get_mut("observedGeneration") {
                *observed = json!(if observed == generation { "current" } else { "behind" });
            }
            fields.values_mut().for_each(|field| strip(field, generation));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| strip(item, generation)),
        _ => {}
    }
}
