//! A world's objects, less what differs between any two clusters: UIDs, versions and times.

use std::collections::BTreeMap;

use similar::TextDiff;

use super::World;
use crate::rig::*;

const EVERYWHERE: [&str; 5] = ["Namespace", "ConfigMap", "Secret", "ClusterRole", "Bucket"];
const ON_HUB: [&str; 5] =
    ["ClusterImportPolicy", "PediaClusterLifecycle", "PediaCluster", "ClusterResourcePlacement", "Work"];
const ON_MEMBER: [&str; 1] = ["AppliedWork"];

/// Two are equal only if nothing was written between them.
#[derive(PartialEq)]
pub struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    pub fn of(world: &World) -> Self {
        let mut objects = BTreeMap::new();
        for (place, cluster, kinds) in [("hub", &world.hub, &ON_HUB[..]), ("member", &world.member, &ON_MEMBER)] {
            for kind in EVERYWHERE.iter().chain(kinds) {
                for object in cluster.within("").select(kind, "!kubernetes.io/bootstrapping") {
                    let [namespace, name] =
                        ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or(""));
                    if namespace != "kube-system" {
                        objects.insert(format!("{place} {kind} {namespace}/{name}"), object);
                    }
                }
            }
        }
        // It owns some of the others. The rest of it changes with each heartbeat.
        let member = world.hub.get("MemberCluster", "member-1")["metadata"]["uid"].take();
        objects.insert("hub MemberCluster".into(), json!({"metadata": {"uid": member}}));
        Self(objects)
    }

    pub fn len(&self) -> usize {
        self.0.len()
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
        let line = |(name, object): (_, &Value)| {
            let mut essence = object.clone();
            strip(&mut essence, &object["metadata"]["generation"]);
            format!("{name}: {essence}\n")
        };
        let named = |text: String, (name, object): (&String, &Value)| {
            text.replace(object["metadata"]["uid"].as_str().unwrap(), name)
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
