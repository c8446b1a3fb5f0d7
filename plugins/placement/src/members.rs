//! One MemberCluster, as the hub sees it: its access, its conditions, and its leaving.

use fleet_api::member::{self, HEALTHY, HEARTBEAT_TIMEOUT, JOINED, Report};
use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP, namespace_kind, work};
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Map, Value, json};

/// Keeps the member's Works until its agent can no longer mistake their going for an order.
pub const FINALIZER: &str = "pintle.dev/member-cluster";

const RBAC: &str = "rbac.authorization.k8s.io";

pub fn access_kinds() -> Vec<Kind> {
    let rbac = ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"].map(|kind| Kind::new(RBAC, "v1", kind));
    [namespace_kind()].into_iter().chain(rbac).collect()
}

pub fn admit(cx: &Context, member: &Object) -> Result<Action> {
    let (report, now) = (Report::of(member), runtime::now());
    let [mut joined, healthy] = conditions(&report, now);
    let access = grant_access(cx, member);
    if let Err(error) = &access {
        joined = Condition::new(JOINED, false, "AccessNotGranted", error.message());
    }
    cx.set_conditions(member, &[joined, healthy])?;
    access.map(|()| until_lapse(&report, now))
}

/// Takes the member's access away, and then its Works. Its objects stay.
pub fn see_off(cx: &Context, member: &Object) -> Result<Action> {
    let name = member::namespace_of(member.name());
    for (kind, namespace) in [("RoleBinding", name.as_str()), ("ClusterRoleBinding", "")] {
        let binding = cx.objects(&Kind::new(RBAC, "v1", kind)).in_namespace(namespace).live().get(&name)?;
        if let Some(binding) = binding.filter(|it| it.owners().iter().any(|owner| owner.uid == member.uid())) {
            cx.write(&binding).reason("the member is leaving").delete()?;
        }
    }

    // An agent that takes no orders deletes its objects if it sees its Works go. Its silence shows
    // that it has lost its access.
    let report = Report::of(member);
    let action = until_lapse(&report, runtime::now());
    if action != Action::Done && !report.takes_orders {
        let message = "The Works go once the agent is silent, since it is too old to keep its objects without them";
        cx.set_condition(member, Condition::new(JOINED, false, "AgentTooOld", message))?;
        return Ok(action);
    }
    let works = cx.objects(&work::kind()).in_namespace(&name).list()?;
    works.iter().filter(|work| !work.deleting()).try_for_each(|work| cx.delete(work))?;
    Ok(Action::Done)
}

/// Passes a heartbeat only if it ends a silence. A timer notices the start of one.
pub fn more_than_a_heartbeat(event: &Event) -> bool {
    let Event::Update { old, new } = event else { return true };
    let report = Report::of(new);
    let is_recorded = |it: &Condition| new.condition(&it.type_) == Some(it.clone().observing(new.generation()));
    // After a step back in time, the timer would come too late.
    report.heartbeat < Report::of(old).heartbeat || !conditions(&report, runtime::now()).iter().all(is_recorded)
}

fn until_lapse(report: &Report, now: Timestamp) -> Action {
    report.time_left(HEARTBEAT_TIMEOUT, now).map_or(Action::Done, Action::RequeueAfter)
}

fn conditions(report: &Report, now: Timestamp) -> [Condition; 2] {
    let reported = |type_, condition: &Option<Condition>| match condition {
        Some(it) => Condition::new(type_, it.status, &it.reason, &it.message),
        None => Condition::new(type_, None, "WaitingForAgent", "The member's agent has not reported yet"),
    };
    let healthy = match report.heartbeat {
        Some(last) if report.time_left(HEARTBEAT_TIMEOUT, now).is_none() => {
            Condition::new(HEALTHY, false, "HeartbeatLapsed", format!("The member's agent was last heard at {last}"))
        }
        _ => reported(HEALTHY, &report.healthy),
    };
    [reported(JOINED, &report.joined), healthy]
}

/// Lets the identity read its Works and its MemberCluster, and write their status.
fn grant_access(cx: &Context, member: &Object) -> Result<()> {
    let name = member::namespace_of(member.name());
    let mut identity: Map<String, Value> = member.field("/spec/identity")?.unwrap_or_default();
    // The server drops or fills in an empty field, and the binding would never look as it was written.
    identity.retain(|_, value| value != "");

    let mut children = cx.children(member);
    children.add(Dynamic::new(&namespace_kind(), "", &name));
    for (role, namespace, group, resource, only) in [
        ("Role", name.as_str(), PLACEMENT_GROUP, "works", None),
        ("ClusterRole", "", CLUSTER_GROUP, "memberclusters", Some([member.name()])),
    ] {
        let rules = json!([
            {"apiGroups": [group], "resources": [resource], "resourceNames": only, "verbs": ["get", "list", "watch"]},
            {"apiGroups": [group], "resources": [format!("{resource}/status")], "resourceNames": only, "verbs": ["patch", "update"]},
        ]);
        let object = |kind: &str| Dynamic::new(&Kind::new(RBAC, "v1", kind), namespace, &name);
        let reference = json!({"apiGroup": RBAC, "kind": role, "name": name});
        children.add(object(role).with("rules", rules));
        children.add(object(&format!("{role}Binding")).with("roleRef", reference).with("subjects", json!([identity])));
    }
    // A namespace that was there first may well hold the identity's ServiceAccount, and serves.
    match children.sync()?.foreign.iter().find(|object| object.kind().group == RBAC) {
        Some(foreign) => Err(Error::new("NameConflict", format!("{} is in the way: delete it", foreign.key()))),
        None => Ok(()),
    }
}
