use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use pintle_sdk::k8s_openapi::api::core::v1::Secret;
use pintle_sdk::{Children, Report};

use crate::*;

/// A Widget, whose children are those in its spec.
struct Family {
    cluster: TestCluster,
    controller: TestController,
    owner: Key,
    report: Rc<RefCell<Report>>,
}

impl Family {
    fn new() -> Self {
        Self::with(|_, _| {})
    }

    fn with(adjust: fn(&Context, &mut Children)) -> Self {
        let cluster = TestCluster::new();
        let report = Rc::new(RefCell::default());
        let last = report.clone();
        let controller = Controller::of::<Widget>(move |cx, widget| {
            let mut children = cx.children(widget);
            for child in &widget.spec.children {
                children.add_in(child.label("cluster").unwrap_or(""), child.clone());
            }
            adjust(cx, &mut children);
            last.replace(children.sync_and_report());
            Ok(Action::Done)
        });
        let member = Watch::every(EveryKind::new()).in_cluster("member");
        let controller = load(&cluster, controller.owns::<ConfigMap>().owns::<Secret>().owns_watch(member));
        Self { owner: cluster.put(widget("w", json!({}))), cluster, controller, report }
    }

    fn want(&self, children: &[Value]) -> Report {
        self.cluster.patch(&self.owner, json!({"spec": {"children": children}}));
        self.sync()
    }

    fn sync(&self) -> Report {
        self.cluster.take_writes();
        self.controller.reconcile(&self.owner).unwrap();
        self.report.take()
    }

    fn data(&self, name: &str) -> Value {
        self.cluster.get(&map_key("shop", name))["data"].clone()
    }

    fn refuse(&self, verb: &'static str, key: Key, reason: &'static str) {
        self.cluster.intercept(move |_, request| {
            if (request.verb, &request.key) == (verb, &key) { Err(Error::new(reason, "refused")) } else { Ok(()) }
        });
    }
}

fn map(name: &str) -> Value {
    config_map("shop", name, json!({"k": "v"}))
}

fn in_member(mut child: Value) -> Value {
    child["metadata"]["labels"] = json!({"cluster": "member"});
    child
}

#[test]
fn children_carry_the_contracts_marks_and_an_owner_reference_where_one_is_allowed() {
    let family = Family::new();
    family.want(&[map("near"), config_map("other", "far", json!({})), in_member(map("near"))]);
    let metadata = |key| family.cluster.get(&key)["metadata"].clone();

    let near = metadata(map_key("shop", "near"));
    assert_eq!(near["annotations"]["pintle.dev/owner-key"], "/example.com/Widget/shop/w");
    assert_eq!(
        near["labels"],
        json!({"pintle.dev/controller": "test", "pintle.dev/owner": "0217417322b7079f64ea09336116fc4c", "pintle.dev/child": "2aad149099ae53da80a33adc3987e0ba"})
    );
    assert_eq!(near["ownerReferences"][0]["uid"], metadata(family.owner.clone())["uid"]);
    for key in [map_key("other", "far"), map_key("shop", "near").in_cluster("member")] {
        let far = metadata(key);
        assert_eq!(far["labels"]["pintle.dev/owner"], near["labels"]["pintle.dev/owner"]);
        assert!(far["ownerReferences"].is_null());
    }
}

#[test]
fn converged_children_cost_no_request_whatever_others_added() {
    let family = Family::new();
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": named("shop", "s"), "stringData": {"a": "b"}});
    family.want(&[map("a"), secret]);
    assert_eq!(family.cluster.get(&Key::of::<Secret>("shop", "s"))["data"], json!({"a": "Yg=="}));
    let theirs = json!({"metadata": {"labels": {"x": "y"}, "finalizers": ["x.io/y"]}, "data": {"more": "1"}});
    family.cluster.patch(&map_key("shop", "a"), theirs);

    family
        .cluster
        .intercept(|_, request| if request.cached { Ok(()) } else { Err(Error::new("Request", request.verb)) });
    let report = family.sync().into_result().unwrap();
    assert_eq!((report.current.len(), report.written.len()), (2, 0));
}

#[test]
fn drift_is_repaired_in_the_drifted_child_alone() {
    let family = Family::new();
    family.want(&[map("a"), map("b")]);
    for drift in [json!({"data": {"k": "x"}}), json!({"data": null}), json!({"metadata": {"labels": null}})] {
        family.cluster.patch(&map_key("shop", "a"), drift);
        family.sync();
        assert_eq!(family.cluster.take_writes(), ["apply ConfigMap shop/a"]);
        assert_eq!(family.data("a"), json!({"k": "v"}));
    }
}

#[test]
fn a_field_that_is_no_longer_wanted_goes_and_anothers_stays() {
    let family = Family::new();
    family.want(&[config_map("shop", "a", json!({"k": "v", "old": "1"}))]);
    family.cluster.patch(&map_key("shop", "a"), json!({"data": {"theirs": "1"}}));
    family.want(&[map("a")]);
    assert_eq!(family.data("a"), json!({"k": "v", "theirs": "1"}));
}

#[test]
fn an_exact_child_loses_what_others_added() {
    let family = Family::with(|_, children| _ = children.exact());
    family.want(&[map("a")]);
    family.cluster.patch(&map_key("shop", "a"), json!({"data": {"theirs": "1"}}));
    family.sync();
    assert_eq!(family.data("a"), json!({"k": "v"}));
    family.sync();
    assert_eq!(family.cluster.take_writes(), NOTHING);
}

#[test]
fn a_foreign_object_is_reported_and_not_written() {
    let family = Family::new();
    family.cluster.put(config_map("shop", "a", json!({"theirs": "1"})));
    let report = family.want(&[map("a")]).into_result().unwrap();
    assert_eq!(report.foreign[0].key(), map_key("shop", "a"));
    assert_eq!(family.cluster.take_writes(), NOTHING);
}

#[test]
fn a_foreign_object_that_arrives_just_before_the_create_survives() {
    let family = Family::new();
    family.cluster.intercept(|cluster, request| {
        if request.verb == "apply" {
            cluster.put(config_map("shop", "a", json!({"theirs": "1"})));
        }
        Ok(())
    });
    assert_eq!(family.want(&[map("a")]).foreign.len(), 1);
    assert_eq!(family.data("a"), json!({"theirs": "1"}));
}

#[test]
fn a_lagging_cache_neither_overwrites_nor_prunes_what_became_foreign() {
    for wanted in [vec![config_map("shop", "a", json!({"k": "new"}))], vec![]] {
        let family = Family::new();
        family.want(&[map("a")]);
        family.cluster.patch(&family.owner, json!({"spec": {"children": wanted}}));
        family.cluster.freeze_cache();
        family.cluster.put(config_map("shop", "a", json!({"theirs": "1"})));

        assert_eq!(family.sync().into_result().unwrap().foreign.len(), wanted.len());
        assert_eq!(family.data("a"), json!({"theirs": "1"}));
    }
}

#[test]
fn another_owners_child_is_foreign() {
    let family = Family::new();
    let other = family.cluster.put(widget("other", json!({"children": [map("a")]})));
    family.controller.reconcile(&other).unwrap();
    assert_eq!(family.want(&[map("a")]).foreign.len(), 1);
    assert_eq!(family.want(&[]).pruned, []);
}

#[test]
fn one_failing_child_stops_no_other_and_fails_the_sync() {
    let family = Family::new();
    family.want(&[map("old")]);
    family.refuse("apply", map_key("shop", "a"), "Forbidden");
    let report = family.want(&[map("a"), map("b")]);
    assert_eq!((&*report.written, &*report.pruned), (&[map_key("shop", "b")][..], &[map_key("shop", "old")][..]));
    assert_eq!(report.into_result().unwrap_err().message(), "ConfigMap shop/a: refused");
}

#[test]
fn a_child_that_could_never_be_pruned_or_is_ambiguous_is_refused() {
    let family = Family::new();
    let report = family.want(&[widget("undeclared", json!({})), map("twice"), map("twice"), map("")]);
    assert_eq!(report.failed.iter().filter(|(_, error)| error.is("InvalidChild")).count(), 3);
    assert_eq!(family.cluster.take_writes(), NOTHING);
}

#[test]
fn a_kind_that_cannot_be_listed_prunes_nothing() {
    let family = Family::new();
    family.want(&[map("a")]);
    family.refuse("list", map_key("", ""), "NotSynced");
    assert!(family.want(&[]).into_result().unwrap_err().is("NotSynced"));
    assert_eq!(family.cluster.take_writes(), NOTHING);
}

#[test]
fn a_wildcard_prunes_every_kind_that_it_can_list() {
    let family = Family::new();
    family.cluster.serve(&Kind::of::<ConfigMap>(), "configmaps", true);
    family.cluster.serve(&Kind::of::<Widget>(), "widgets", true);
    family.want(&[in_member(map("a")), in_member(widget("b", json!({})))]);
    family.refuse("list", map_key("", "").in_cluster("member"), "Forbidden");

    let report = family.want(&[]).into_result().unwrap();
    assert_eq!(report.pruned, [Key::of::<Widget>("shop", "b").in_cluster("member")]);
    assert!(report.unlisted[0].1.is("Forbidden"));
}

#[test]
fn kept_children_are_neither_written_nor_pruned() {
    let family = Family::with(|_, children| _ = children.keep(map_key("shop", "a")));
    family.want(&[map("a"), map("b")]);
    family.want(&[]);
    assert_eq!(family.cluster.take_writes(), ["delete ConfigMap shop/b"]);
}

#[test]
fn a_malformed_owner_or_listed_object_never_counts_as_absent() {
    let family = Family::with(|cx, _| _ = cx.list::<Widget>(&Selector::everything()));
    family.want(&[map("a")]);
    let other = family.cluster.put(widget("other", json!({"size": "big"})));
    assert_eq!(family.want(&[map("b")]).written, [map_key("shop", "b")]);
    assert!(!family.data("a").is_null());

    family.cluster.delete(&other);
    assert_eq!(family.sync().pruned, [map_key("shop", "a")]);

    family.cluster.patch(&family.owner, json!({"spec": {"size": "big"}}));
    let error = family.controller.reconcile(&family.owner).unwrap_err();
    assert!(error.is("Malformed") && error.is_terminal());
    assert!(!family.data("b").is_null());
}

#[test]
fn the_children_of_an_owner_that_is_gone_are_pruned() {
    let family = Family::new();
    family.want(&[config_map("other", "far", json!({}))]);
    family.cluster.delete(&family.owner);
    family.controller.settle().unwrap();
    assert_eq!(family.cluster.keys(&Kind::any()), []);
}

#[test]
fn a_terminating_owner_gets_no_new_child() {
    let family = Family::new();
    family.cluster.patch(&family.owner, json!({"metadata": {"finalizers": ["foregroundDeletion"]}}));
    family.cluster.delete(&family.owner);
    assert_eq!(family.want(&[map("a")]).waiting, [map_key("shop", "a")]);
    assert_eq!(family.cluster.take_writes(), NOTHING);
}

#[test]
fn a_refused_change_replaces_the_child_only_if_asked_and_if_the_new_one_is_valid() {
    let writes = |family: Family, valid: bool| {
        family.want(&[map("a")]);
        let first = Cell::new(true);
        family.cluster.intercept(move |_, request| {
            let refused = (request.verb == "apply" && first.replace(false)) || (request.dry_run && !valid);
            if refused { Err(Error::new("Invalid", "refused")) } else { Ok(()) }
        });
        let report = family.want(&[config_map("shop", "a", json!({"k": "new"}))]);
        let writes = family.cluster.take_writes().join(",").replace(" ConfigMap shop/a", "");
        (writes, report.failed.len())
    };
    let replacing = || Family::with(|_, children| _ = children.replace_immutable());
    assert_eq!(writes(Family::new(), true), ("apply".into(), 1));
    assert_eq!(writes(replacing(), false), ("apply,create (dry run)".into(), 1));
    assert_eq!(writes(replacing(), true), ("apply,create (dry run),delete,apply".into(), 0));
}

#[test]
fn a_stale_cache_defers_a_prune_and_the_next_run_asks_the_server() {
    let family = Family::with(|cx, children| {
        if let Some(source) = cx.get::<ConfigMap>("shop", "source").unwrap() {
            children.add_copies(&source, ["far"]);
        }
    });
    let source = family.cluster.put(map("source"));
    family.sync();
    family.cluster.delete(&source);
    family.cluster.freeze_cache();
    family.cluster.put(map("source"));

    assert_eq!(family.sync().deferred, [map_key("far", "source")]);
    assert_eq!(family.cluster.take_enqueued(), [(family.owner.clone(), Duration::ZERO)]);
    assert_eq!(family.sync().current.len(), 1);
    assert_eq!(family.cluster.take_writes(), NOTHING);
}

#[test]
fn the_reconciles_own_writes_defer_no_prune() {
    let family = Family::with(|cx, _| {
        let stamp = json!({"status": {"stamp": runtime::random_bytes(4)}});
        cx.write(&cx.object::<Object>().unwrap().unwrap()).subresource("status").merge_patch(&stamp).unwrap();
    });
    family.want(&[map("a")]);
    assert_eq!(family.want(&[]).pruned, [map_key("shop", "a")]);
}

#[test]
fn an_owner_that_is_being_orphaned_releases_its_children() {
    let family = Family::new();
    family.want(&[map("near"), config_map("other", "far", json!({}))]);
    family.cluster.patch(&family.owner, json!({"metadata": {"finalizers": ["example.com/theirs"]}}));
    family.cluster.orphan(&family.owner);
    assert_eq!(family.sync().released, [map_key("other", "far"), map_key("shop", "near")]);
}

#[test]
fn the_children_of_an_owner_that_was_never_seen_to_go_get_ten_minutes() {
    let family = Family::with(|cx, _| {
        let mut children = cx.children_of(&Key::of::<Widget>("shop", "absent"));
        children.add(Dynamic::from_value(map("a")).unwrap());
        children.sync().unwrap();
    });
    family.sync();
    let absent = Key::of::<Widget>("shop", "absent");
    for (wait, is_there) in [(0, true), (599, true), (1, false)] {
        family.cluster.advance(Duration::from_secs(wait));
        family.controller.reconcile(&absent).unwrap();
        assert_eq!(!family.data("a").is_null(), is_there, "{wait}");
    }
}

#[test]
fn a_portable_object_has_no_tools_marks_but_keeps_the_label_that_selectors_use() {
    let mut source = map("a");
    source["metadata"]["labels"] = json!({
        "app.kubernetes.io/instance": "shop", "app.kubernetes.io/managed-by": "Helm", "pintle.dev/owner": "x",
    });
    source["metadata"]["annotations"] = json!({"helm.sh/hook-weight": "1", "pintle.dev/owner-key": "x"});
    let metadata = Dynamic::from_value(source).unwrap().portable().metadata;
    assert_eq!(json!([metadata.labels, metadata.annotations]), json!([{"app.kubernetes.io/instance": "shop"}, null]));
}
