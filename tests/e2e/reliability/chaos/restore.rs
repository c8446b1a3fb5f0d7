//! Restores of the hub: of its sources, policy and their children as a backup tool does it, and of etcd.

use std::time::Instant;

use reqwest::Method;

use super::{
    edits::{ORPHANED, SELECTOR, import},
    model::{Id, LIFECYCLE, PEDIA, POLICY},
    world::{ORPHAN_GRACE, World},
};
use crate::rig::*;

/// The hosts are down during the loss, as they are when a cluster is rebuilt. With `children_first` they
/// are at work again before the owners are back.
pub fn lose_and_restore(world: &mut World, children_first: bool) {
    world.replicas.iter().for_each(|replica| replica.signal(Signal::TERM));
    world.replicas.iter().for_each(|replica| assert!(replica.wait_for_exit().success()));
    let (children, owners): (Vec<_>, Vec<_>) = back_up(world).into_iter().partition(|(id, _)| id.is_modelled());

    let clusters = world.clusters.clone();
    let lose = |id: &Id| clusters.delete(id, "Background");
    let restore = |id: &Id, object: &Value| {
        let api = clusters.api(id);
        // Its namespace may be on its way out.
        let answer = api.request(Method::POST, &api.path(id.kind, ""), Some(object));
        assert!(answer.as_ref().err().is_none_or(|it| it["code"] == 403 || it["code"] == 404), "{answer:?}");
    };
    for (id, object) in &children {
        world.witness.across(id, || {
            lose(id);
            restore(id, object);
        });
    }
    owners.iter().for_each(|(id, _)| lose(id));

    let started = Instant::now();
    if children_first {
        world.replicas.iter().for_each(Host::restart);
        World::wait_for_work(eventually(|| world.leader().expect("no replica leads")), [0; 2]);
    }
    owners.iter().for_each(|(id, object)| restore(id, object));
    if children_first && started.elapsed() >= ORPHAN_GRACE {
        eprintln!("The owners came back after the grace period, so this seed's deletes so far are not judged.");
        world.witness.excuse();
    }
    if !children_first {
        world.replicas.iter().for_each(Host::restart);
    }
    for (id, _) in children.iter().filter(|(id, _)| [PEDIA, LIFECYCLE].contains(&id.kind)) {
        eventually(|| assert!(clusters.get(id)["metadata"]["ownerReferences"].is_array(), "{id:?} is not adopted"));
    }
}

/// The hosts run throughout. They act on edits that are then lost, and must undo that on the member too.
pub fn roll_back_etcd(world: &mut World, stays_behind: bool) {
    let (hub, member) = (&world.clusters.hub, &world.clusters.member);
    let mark = |value: &str| {
        let metadata = json!({"name": "marker", "annotations": {SELECTOR: "marked"}});
        hub.within("platform").apply(json!({"kind": "ConfigMap", "metadata": metadata, "data": {"value": value}}));
        eventually(|| assert_eq!(member.within("marked").get("ConfigMap", "marker")["data"]["value"], value));
    };
    // A member rightly keeps an object that a restored hub knows nothing of. So all are placed before the snapshot.
    eventually(|| world.assert_caught_up());
    // The script may have set the marker already, so the snapshot gets that value back.
    let scripted = hub.within("platform").get("ConfigMap", "marker")["data"]["value"].take();
    mark("barrier");
    mark(scripted.as_str().unwrap());
    eventually(|| world.assert_caught_up());

    let snapshot = hub.snapshot_etcd();
    if stays_behind {
        hub.advance_revision();
    }
    import("lost", "lost").make(&world.clusters, || world.heal());
    mark("lost");
    hub.restore_etcd(snapshot);
    hub.start_controller_manager();
    world.witness.forget_births();
}

/// Each comes before its owner, so that the garbage collector has no part in the loss.
fn back_up(world: &World) -> Vec<(Id, Value)> {
    let mut backup = Vec::new();
    for kind in [PEDIA, LIFECYCLE, POLICY, "ConfigMap", "Secret"] {
        for mut object in world.clusters.hub.within("").list(kind) {
            let id = Id::of(kind, &object);
            // A restore wipes out the trace of an orphaning delete that the host has yet to see.
            if ["imports", "kube-system"].contains(&&*id.namespace) || id.name.starts_with(ORPHANED) {
                continue;
            }
            // import-policy gives a restored lifecycle's source ten minutes to follow, and no timer shortens that.
            if [PEDIA, LIFECYCLE].contains(&kind) && !world.witness.guards(&id) {
                continue;
            }
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.retain(|field, _| ["name", "namespace", "labels", "annotations"].contains(&field.as_str()));
            backup.push((id, object));
        }
    }
    backup
}
