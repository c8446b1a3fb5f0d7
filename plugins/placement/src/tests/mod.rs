//! The whole plugin on a hub in memory, whose agents the tests play.

mod crds;
mod faults;
mod incremental;
mod orders;
mod strategy;

use std::ops::Deref;

use fleet_api::{crd_kind, items, member, namespace_kind, placement_kind, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController, object};

const CRP: &str = "ClusterResourcePlacement";

/// It has the namespace `shop`, with the ConfigMap `settings`.
struct Hub {
    cluster: TestCluster,
    controller: TestController,
}

impl Hub {
    fn with_members(names: &[&str]) -> Self {
        let cluster = TestCluster::new();
        cluster.serve(&namespace_kind(), "namespaces", false);
        cluster.serve(&Kind::new("", "v1", "ConfigMap"), "configmaps", true);
        let hub = Self { controller: cluster.load(super::placement, json!({})).unwrap(), cluster };
        hub.put(Dynamic::new(&crd_kind(), "", "clusterresourceplacements.placement.kubernetes-fleet.io"));
        hub.put(Dynamic::new(&namespace_kind(), "", "shop"));
        hub.set_map("settings", "blue");
        for name in names {
            let identity = json!({"identity": {"kind": "User", "name": name}});
            hub.put(Dynamic::new(&member::kind(), "", name).with("spec", identity));
            hub.heartbeat(name, true);
        }
        hub.settle();
        hub
    }

    /// With `shop` placed on them, and available.
    fn placed_on(names: &[&str], spec: Value) -> Self {
        let hub = Self::with_members(names);
        hub.place("shop", spec);
        names.iter().for_each(|name| hub.report(name, true, "Available"));
        hub
    }

    #[track_caller]
    fn settle(&self) {
        // The host wakes the placement of a Work, even one that is gone.
        for work in self.keys(&work::kind()) {
            let placement = crate::works::placement_of(&object(self.get(&work)));
            placement.into_iter().for_each(|placement| self.wake(&placement));
        }
        self.controller.settle().or_else(|error| if error.is_terminal() { Ok(()) } else { Err(error) }).unwrap();
    }

    fn wake(&self, key: &Key) {
        // The rounds that follow meet the same error.
        let _ = self.controller.reconcile(key);
    }

    fn heartbeat(&self, name: &str, takes_orders: bool) {
        let types = [member::JOINED, member::HEALTHY, member::TAKES_ORDERS];
        let conditions = types.map(|type_| Condition::new(type_, takes_orders || type_ != types[2], "Fine", "fine"));
        let mut status = self.get(&member_key(name))["status"].take();
        member::Report::write(&mut status, &conditions, runtime::now());
        self.patch(&member_key(name), json!({ "status": status }));
    }

    fn set_map(&self, name: &str, value: &str) {
        self.put(Dynamic::new(&Kind::new("", "v1", "ConfigMap"), "shop", name).with("data", json!({"k": value})));
    }

    fn place(&self, name: &str, spec: Value) {
        self.write_placement(name, spec);
        self.settle();
    }

    /// Creates a placement of `shop`, or patches its spec.
    fn write_placement(&self, name: &str, spec: Value) {
        if self.get(&placement_key(name)).is_null() {
            let selectors = json!({"resourceSelectors": [{"version": "v1", "kind": "Namespace", "name": "shop"}]});
            self.put(Dynamic::new(&placement_kind(), "", name).with("spec", selectors));
        }
        self.patch(&placement_key(name), json!({ "spec": spec }));
    }

    /// As an agent that has applied its Works and carried out their orders.
    fn report(&self, name: &str, available: bool, reason: &str) {
        for key in self.keys(&work::kind()).iter().filter(|key| key.namespace == member::namespace_of(name)) {
            let (mut status, generation) = (json!({}), self.get(key)["metadata"]["generation"].as_i64().unwrap());
            for (type_, state) in [(work::APPLIED, true), (work::AVAILABLE, available)] {
                Condition::new(type_, state, reason, "").observing(generation).set_in(&mut status, runtime::now());
            }
            if let Some(receipt) = fleet_api::orders::receipt(&object(self.get(key))) {
                receipt.observing(generation).set_in(&mut status, runtime::now());
            }
            self.patch(key, json!({ "status": status }));
        }
        self.settle();
    }

    /// The names in a member's `shop-work`, and with a `-` those that it orders to be deleted.
    fn work(&self, member: &str) -> String {
        let work = self.get(&work_key(member));
        if work.is_null() {
            return "none".into();
        }
        let held = items(&work["spec"]["workload"]["manifests"]).iter().map(|it| work::key_of(it).name);
        let ordered = fleet_api::orders::of(&object(&work)).into_iter().map(|key| format!("-{}", key.name));
        held.chain(ordered).collect::<Vec<_>>().join(" ")
    }

    /// The value of `settings` in each member's Work.
    fn values(&self, members: &[&str]) -> String {
        let value = |name: &&str| self.get(&work_key(name))["spec"]["workload"]["manifests"][1]["data"]["k"].clone();
        members.iter().map(|name| value(name).as_str().unwrap_or("-").to_owned()).collect::<Vec<_>>().join(" ")
    }

    fn condition(&self, type_: &str) -> Condition {
        Condition::find(&self.get(&placement_key("shop"))["status"], &format!("{CRP}{type_}")).expect(type_)
    }

    /// Removes an object behind the back of its finalizers, and returns it as a backup would hold it.
    fn lose(&self, key: &Key) -> Value {
        self.patch(key, json!({"metadata": {"finalizers": null}}));
        let mut backup = self.get(key);
        backup["status"] = Value::Null;
        self.delete(key);
        backup
    }
}

impl Deref for Hub {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.cluster
    }
}

fn member_key(name: &str) -> Key {
    Key::new(&member::kind(), "", name)
}

fn placement_key(name: &str) -> Key {
    Key::new(&placement_kind(), "", name)
}

fn work_key(member: &str) -> Key {
    Key::new(&work::kind(), &member::namespace_of(member), "shop-work")
}

fn map_key(name: &str) -> Key {
    Key::new(&Kind::new("", "v1", "ConfigMap"), "shop", name)
}

fn on(members: &[&str]) -> Value {
    json!({"placementType": "PickFixed", "clusterNames": members})
}
