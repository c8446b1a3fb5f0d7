//! Nothing is deleted without an order, and not everything with one.

use std::cell::Cell;

use super::*;

#[test]
fn a_work_that_is_emptied_deleted_or_restored_with_old_orders_deletes_nothing() {
    let member = Member::new();
    let work = member.apply("work", &[shop(), map("1")]);
    member.apply("work", &[]);

    member.write("work", &[], &[shop(), map("")], json!({}));
    let mut backup = member.get(&work);
    backup["status"] = Value::Null;
    member.delete(&work);
    member.agent.reconcile(&work).unwrap();
    member.put_in(HUB, backup);
    member.settle();
    assert_eq!(member.take_writes().iter().find(|write| write.starts_with("delete")), None);

    member.order("work", &[shop(), map("")]);
    member.apply("work", &[map("1")]);
    member.order("work", &[shop(), map("")]);
    member.delete(&work);
    member.agent.reconcile(&work).unwrap();
    assert_eq!(member.keys(&Kind::any()), [membership()]);
}

#[test]
fn an_order_that_the_hub_does_not_confirm_deletes_nothing() {
    let member = Member::new();
    let work = member.apply("work", &[map("1")]);
    member.write("work", &[], &[map("")], json!({}));
    member.intercept(|_, request| match request.key.cluster == HUB && !request.cached {
        true => Err(Error::new("Unreachable", "cut")),
        false => Ok(()),
    });
    assert!(member.agent.reconcile(&work).unwrap_err().is("Unreachable"));

    member.intercept(|_, _| Ok(()));
    member.freeze_cache();
    member.write("work", &[], &[], json!({}));
    member.agent.reconcile(&work).unwrap();
    assert_eq!(member.live(&map(""))["data"]["k"], "1");
}

#[test]
fn an_object_survives_a_cache_that_sees_it_leave_one_work_and_not_arrive_in_another() {
    let member = Member::new();
    let from = member.apply("from", &[map("1")]);
    let uid = member.live(&map(""))["metadata"]["uid"].take();

    member.write("from", &[], &[map("")], json!({}));
    member.freeze_cache();
    member.write("to", &[map("2")], &[], json!({}));
    member.agent.reconcile(&from).unwrap();
    member.thaw_cache();
    member.settle();
    let moved = member.live(&map(""));
    assert_eq!((&moved["metadata"]["uid"], &moved["data"]["k"]), (&uid, &json!("2")));

    member.order("to", &[map("")]);
    assert_eq!(member.live(&map("")), Value::Null);
}

#[test]
fn nothing_is_left_behind_wherever_the_agent_is_killed() {
    for requests in 0.. {
        let member = Member::new();
        let work = member.write("work", &[map("1")], &[], json!({}));
        let sent = Cell::new(0);
        member.intercept(move |_, _| match sent.replace(sent.get() + 1) < requests {
            true => Ok(()),
            false => Err(Error::new("Killed", "killed")),
        });
        let finished = member.agent.reconcile(&work).is_ok();

        member.intercept(|_, _| Ok(()));
        member.order("work", &[map("")]);
        member.delete(&work);
        member.agent.reconcile(&work).unwrap();
        assert_eq!(member.keys(&Kind::any()), [membership()], "killed after {requests} requests");
        if finished {
            break;
        }
    }
}

#[test]
fn a_namespace_stays_while_it_holds_what_is_not_ours_and_the_status_names_that() {
    let member = Member::new();
    member.apply("work", &[shop(), map("1")]);
    let mut pod = in_shop("v1", "Pod", "pod", "spec", json!({}));
    let owner = member.get(&member.put(in_shop("v1", "ServiceAccount", "default", "secrets", json!([]))));
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": owner["metadata"]["uid"]}]);
    member.put(pod);
    member.put(in_shop("v1", "Event", "event", "reason", json!("Made")));
    let claim = member.put(in_shop("v1", "PersistentVolumeClaim", "ledger", "spec", json!({})));
    let mut clone = member.live(&map(""));
    clone["metadata"]["name"] = json!("clone");
    let clone = member.put(clone);

    let work = member.order("work", &[shop(), map("")]);
    assert_eq!(member.live(&map("")), Value::Null);
    assert_eq!(member.outcome(&work).message, "It still holds ConfigMap shop/clone, PersistentVolumeClaim shop/ledger");

    [claim, clone].iter().for_each(|key| member.delete(key));
    member.intercept(|_, it| if it.key.kind == "Pod" { Err(Error::new("Forbidden", "no")) } else { Ok(()) });
    assert!(member.agent.reconcile(&work).unwrap_err().is("Forbidden"));
    assert_ne!(member.live(&shop()), Value::Null);

    member.intercept(|_, _| Ok(()));
    member.settle();
    assert_eq!(member.live(&shop()), Value::Null);
    assert_eq!(Condition::find(&member.get(&work)["status"], work::PRUNED), None);
}

#[test]
fn a_namespace_and_a_crd_stay_while_another_work_or_the_member_has_objects_in_them() {
    let member = Member::new();
    let spec = json!({"group": "example.com", "names": {"kind": "Widget"}});
    let crd = json!(Dynamic::new(&fleet_api::crd_kind(), "", "widgets.example.com").with("spec", spec));
    let (frame, widget) = ([shop(), crd], [in_shop("example.com/v1", "Widget", "w", "spec", json!({}))]);
    let exist = || frame.each_ref().map(|manifest| !member.live(manifest).is_null());
    member.apply("frame", &frame);
    member.apply("content", &widget);
    let own = member.put(Dynamic::new(&work::kind_of(&widget[0]), "blog", "own"));

    member.order("frame", &frame);
    assert_eq!(exist(), [true, true]);
    member.order("content", &widget);
    assert_eq!(exist(), [false, true]);
    member.delete(&own);
    member.settle();
    assert_eq!(exist(), [false, false]);
}

#[test]
fn an_order_stays_open_while_its_work_is_refused() {
    for (strategy, reason) in [(json!({}), "Forbidden"), (json!({"whenToApply": "IfNotDrifted"}), "")] {
        let member = Member::new();
        member.apply("work", &[map("1")]);
        let work = member.write("work", &[], &[map("")], strategy);
        member.intercept(move |_, it| match it.key.kind == "AppliedWork" && !reason.is_empty() {
            true => Err(Error::new(reason, "no")),
            false => Ok(()),
        });
        for _ in 0..2 {
            member.agent.reconcile(&work).unwrap_err();
            assert_eq!(member.outcome(&work).type_, work::PRUNED);
        }

        member.intercept(|_, _| Ok(()));
        member.patch(&work, json!({"metadata": {"annotations": {apply_strategy::ANNOTATION: "{}"}}}));
        member.agent.reconcile(&work).unwrap();
        assert_eq!(member.live(&map("")), Value::Null);
    }
}

#[test]
fn an_order_counts_only_for_what_was_applied_for_its_hub() {
    for name in ["work", "other"] {
        let member = Member::new();
        let first = member.apply("work", &[shop(), map("1")]);
        member.change_hub(&[&first]);
        member.apply(name, &[shop()]);
        let work = member.order(name, &[shop(), map("")]);
        assert_eq!(member.take_writes().iter().find(|write| write.starts_with("delete")), None, "{name}");
        if name == "work" {
            assert_eq!(member.outcome(&work).reason, "OtherHub");
            member.apply(name, &[shop(), map("1")]);
            member.order(name, &[shop(), map("")]);
            assert_eq!([member.live(&shop()), member.live(&map(""))], [Value::Null, Value::Null]);
        }
    }
}

#[test]
fn a_work_of_the_last_hub_that_is_still_in_the_cache_applies_nothing_for_the_next() {
    let member = Member::new();
    let work = member.write("work", &[map("1")], &[], json!({}));
    member.freeze_cache();
    member.change_hub(&[&work]);
    assert!(member.agent.reconcile(&work).unwrap_err().is("Conflict"));
    assert_eq!(member.live(&map("")), Value::Null);
}

#[test]
fn an_order_from_a_work_that_came_and_was_emptied_while_the_agent_was_down_is_carried_out() {
    for name in ["shop-work", "shop-work-1"] {
        let member = Member::new();
        member.delete(&member.apply("shop-work", &[map("1")]));
        member.order(name, &[map("")]);
        assert_eq!(member.live(&map("")), Value::Null, "{name}");
    }
}

#[test]
fn what_the_first_release_placed_is_deleted_by_the_order_of_its_own_placement_alone() {
    for (name, stays) in [("shop-work", false), ("blog-work", true)] {
        let (member, mut placed) = (Member::new(), map("1"));
        placed["metadata"]["annotations"] = json!({"pintle.dev/work": "fleet-member-east/shop-work"});
        member.put(&placed);
        member.order(name, &[map("")]);
        assert_eq!(!member.live(&placed).is_null(), stays, "{name}");
    }
}
