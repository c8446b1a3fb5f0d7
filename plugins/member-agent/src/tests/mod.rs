//! The whole plugin on clusters in memory, with Works that the tests write.

mod applying;
mod pruning;
mod yielding;

use std::ops::Deref;

use fleet_api::{apply_strategy, member, namespace_kind, orders, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController};

use crate::config::HUB;

struct Member {
    cluster: TestCluster,
    agent: TestController,
}

impl Member {
    fn new() -> Self {
        let cluster = TestCluster::new();
        for kind in ["ConfigMap", "Event", "PersistentVolumeClaim", "Pod", "ServiceAccount"] {
            cluster.serve(&Kind::new("", "v1", kind), kind, true);
        }
        cluster.put_in(HUB, Dynamic::new(&member::kind(), "", "east"));
        Self { agent: cluster.load(crate::member_agent, json!({"memberName": "east"})).unwrap(), cluster }
    }

    /// From now on the agent sees another hub, which has a member of the same name and none of these Works.
    fn change_hub(&self, works: &[&Key]) {
        works.iter().for_each(|work| self.delete(work));
        self.delete(&membership());
        self.put_in(HUB, Dynamic::new(&member::kind(), "", "east"));
    }

    /// Writes a Work, and does not run the agent.
    fn write(&self, name: &str, manifests: &[Value], ordered: &[Value], strategy: Value) -> Key {
        let spec = json!({"workload": {"manifests": manifests}});
        let key = self.put_in(HUB, Dynamic::new(&work::kind(), "fleet-member-east", name).with("spec", spec));
        let uid = self.get(&key)["metadata"]["uid"].take();
        let orders = orders::annotation(uid.as_str().unwrap(), &ordered.iter().map(work::key_of).collect());
        let marks = json!({orders::ANNOTATION: orders, apply_strategy::ANNOTATION: strategy.to_string()});
        self.patch(&key, json!({"metadata": {"annotations": marks}}));
        key
    }

    fn apply(&self, name: &str, manifests: &[Value]) -> Key {
        self.apply_with(name, manifests, json!({}))
    }

    fn apply_with(&self, name: &str, manifests: &[Value], strategy: Value) -> Key {
        let key = self.write(name, manifests, &[], strategy);
        self.settle();
        key
    }

    /// Empties a Work, with orders to delete these.
    fn order(&self, name: &str, manifests: &[Value]) -> Key {
        let key = self.write(name, &[], manifests, json!({}));
        self.settle();
        key
    }

    #[track_caller]
    fn settle(&self) {
        self.agent.settle().unwrap();
    }

    /// The object of a manifest, or `null`.
    fn live(&self, manifest: &Value) -> Value {
        self.get(&work::key_of(manifest))
    }

    /// The first condition of the Work's first manifest or open order.
    fn outcome(&self, work: &Key) -> Condition {
        let entry = self.get(work)["status"]["manifestConditions"][0].take();
        Condition::find(&entry, entry["conditions"][0]["type"].as_str().unwrap()).unwrap()
    }
}

impl Deref for Member {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.cluster
    }
}

fn membership() -> Key {
    Key::new(&member::kind(), "", "east").in_cluster(HUB)
}

fn in_shop(api_version: &str, kind: &str, name: &str, field: &str, value: Value) -> Value {
    json!(Dynamic::new(&Kind::from_api_version(api_version, kind), "shop", name).with(field, value))
}

fn map(value: &str) -> Value {
    in_shop("v1", "ConfigMap", "map", "data", json!({"k": value}))
}

fn shop() -> Value {
    json!(Dynamic::new(&namespace_kind(), "", "shop"))
}
