//! Orders to delete. An agent deletes no object without one.
//!
//! The write that takes an object out of a Work also names it in an annotation. It stays named until
//! the agent has answered, so an order outlasts the agent's absence. A Work that is missing, emptied or
//! made anew names nothing.

use std::collections::BTreeSet;

use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, Value, json};

use crate::work::{self, APPLIED, ORDERS_READ, PRUNED};
use crate::{digest, items};

/// An annotation, since KubeFleet's CRD has no field for this.
pub const ANNOTATION: &str = "pintle.dev/delete";

/// Half of what an object's annotations may take.
pub const MAX_BYTES: usize = 128 << 10;

/// The orders hold for the Work with this UID alone, and not for a copy from a backup.
pub fn annotation(work_uid: &str, orders: &BTreeSet<Key>) -> Option<String> {
    let objects: Vec<_> = orders.iter().map(entry).collect();
    (!objects.is_empty()).then(|| json!({ "work": work_uid, "objects": objects }).to_string())
}

/// What one order adds to the annotation.
pub fn size(key: &Key) -> usize {
    entry(key).to_string().len() + 1
}

fn entry(key: &Key) -> Value {
    json!([key.group, key.kind, key.namespace, key.name])
}

pub fn of(work: &Object) -> BTreeSet<Key> {
    let written: Value = work.annotation(ANNOTATION).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let key = |entry: &Value| {
        let kind = Kind::new(entry[0].as_str()?, "", entry[1].as_str()?);
        Some(Key::new(&kind, entry[2].as_str()?, entry[3].as_str()?))
    };
    items(&written["objects"]).iter().filter(|_| written["work"] == work.uid()).filter_map(key).collect()
}

/// With this the agent says which orders its status is about. A generation would not do, since a
/// restored hub gives it out again. `None` if there are no orders.
pub fn receipt(work: &Object) -> Option<Condition> {
    let orders: Vec<_> = of(work).iter().map(entry).collect();
    (!orders.is_empty()).then(|| Condition::new(ORDERS_READ, true, ORDERS_READ, digest(&orders.into())))
}

/// The orders that the agent has not carried out. With each new order the Work has a new generation.
pub fn pending(work: &Object) -> BTreeSet<Key> {
    let mut orders = of(work);
    let is_read = |due: Condition| work::current(work, ORDERS_READ).is_some_and(|given| given.message == due.message);
    if receipt(work).is_some_and(is_read) && work::current(work, APPLIED).is_some() {
        let status: Value = work.field("/status").ok().flatten().unwrap_or_default();
        let open = items(&status["manifestConditions"]).iter().filter(|it| Condition::find(it, PRUNED).is_some());
        let open: BTreeSet<_> = open.map(|entry| work::key_in(&entry["identifier"])).collect();
        orders.retain(|key| open.contains(key));
    }
    orders
}
