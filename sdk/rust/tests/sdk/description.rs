use std::time::Duration;

use pintle_sdk::testing::object;

use crate::*;

fn done(_: &Context, _: &Object) -> Result<Action> {
    Ok(Action::Done)
}

#[test]
fn the_builder_reaches_every_part_of_the_description() {
    let cluster = TestCluster::new();
    let selector = Selector::parse("a=b").unwrap();
    let every =
        EveryKind::new().allow([Kind::new("x.io", "", "*")]).skip([Kind::new("x.io", "", "Y")]).crd_labels(&selector);
    let changed =
        Predicate::any([Predicate::generation_changed(), Predicate::none([Predicate::label_selector(&selector)])]);
    let maps = || Watch::of::<ConfigMap>();
    let controller = Controller::new()
        .reconcile(Watch::every(every).in_cluster("hub").metadata_only(), done)
        .in_namespace("shop")
        .filter(changed)
        .finalize("example.com/clean", done)
        .watch(maps().labels(&selector).fields("metadata.name=a").managed_fields())
        .watch(maps().to_every_owner(&Kind::of::<Widget>()))
        .watch(maps().to_key(Key::synthetic("all")))
        .owns::<ConfigMap>()
        .gate([Kind::any()], Predicate::new("mine", |_| true))
        .resync(Duration::from_millis(1500))
        .needs(Grant::events().in_cluster("hub").in_namespaces(&["shop"]).named(&["a"]));

    let kind = json!({"group": "", "version": "v1", "kind": "ConfigMap"});
    let not =
        json!({"builtin": "not", "config": {"of": [{"builtin": "label-selector", "config": {"selector": "a=b"}}]}});
    let expected = json!({
        "watches": [
            {
                "everyKind": {
                    "cluster": "hub",
                    "allow": [{"group": "x.io", "version": "", "kind": "*"}],
                    "skip": [{"group": "x.io", "version": "", "kind": "Y"}],
                    "crdLabels": "a=b",
                },
                "namespace": "shop",
                "metadataOnly": true,
                "predicates": [{"builtin": "any", "config": {"of": [{"builtin": "generation-changed"}, not]}}],
                "route": {"to": "self"},
            },
            {
                "kind": kind,
                "labelSelector": "a=b",
                "fieldSelector": "metadata.name=a",
                "managedFields": true,
                "predicates": [],
                "route": {"to": "none"},
            },
            {"kind": kind, "predicates": [], "route": {"to": "owner", "group": "example.com", "kind": "Widget", "anyOwner": true}},
            {"kind": kind, "predicates": [], "route": {"to": "map", "callback": "map"}},
            {"kind": kind, "predicates": [], "route": {"to": "children"}},
        ],
        "predicates": [{"callback": "mine", "kinds": [{"group": "*", "version": "", "kind": "*"}]}],
        "finalizers": ["example.com/clean"],
        "grants": [{
            "apiGroups": [""],
            "resources": ["events"],
            "verbs": ["create", "patch"],
            "resourceNames": ["a"],
            "namespaces": ["shop"],
            "cluster": "hub",
        }],
        "resyncSeconds": 2,
    });
    assert_eq!(load(&cluster, controller).description(), expected);
}

#[test]
fn closures_of_one_name_stay_apart() {
    let cluster = TestCluster::new();
    let watch =
        |verdict, key| Watch::of::<Widget>().filter(Predicate::new("p", move |_| verdict)).to_key(Key::synthetic(key));
    let controller = load(&cluster, Controller::new().watch(watch(true, "a")).watch(watch(false, "b")));
    let event = Event::Generic { object: object(widget("w", json!({}))) };

    let second = &controller.description()["watches"][1];
    assert!(controller.accepts("p", &event).unwrap());
    assert!(!controller.accepts(second["predicates"][0]["callback"].as_str().unwrap(), &event).unwrap());
    assert_eq!(controller.map(second["route"]["callback"].as_str().unwrap(), &event).unwrap(), [Key::synthetic("b")]);
}

#[test]
fn a_misused_builder_refuses_the_load() {
    let cluster = TestCluster::new();
    let custom = Predicate::new("custom", |_| true);
    for (controller, cause) in [
        (Controller::new().in_namespace("shop"), "must follow a primary watch"),
        (Controller::new().owns_watch(Watch::of::<Widget>().prune_on_leave()), "is for a primary watch"),
        (Controller::new().finalize("example.com/a", done), "`finalize` must follow"),
        (Controller::new().reconcile(Watch::of::<Widget>().to_marked_owner(), done), "wakes its own keys"),
        (Controller::new().gate([Kind::any()], Predicate::all([custom])), "only built-in predicates"),
    ] {
        let error = cluster.load(move || controller, json!({})).err().unwrap();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    labels: Vec<String>,
}

#[predicate]
fn label_changed(event: &Event, config: &Config) -> bool {
    let Event::Update { old, new } = event else { return true };
    config.labels.iter().any(|label| old.label(label) != new.label(label))
}

#[test]
fn a_predicate_gets_its_config() {
    let predicate = TestCluster::new().load_predicate(label_changed, json!({"labels": ["a", "b"]})).unwrap();
    let labelled = |labels| object(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": labels}}));
    let passes =
        |new| predicate.accepts(&Event::Update { old: labelled(json!({"a": "1"})), new: labelled(new) }).unwrap();
    assert!(passes(json!({"a": "1", "b": "1"})));
    assert!(!passes(json!({"a": "1", "c": "1"})));
}

#[test]
fn a_bad_config_refuses_the_load_and_names_the_field() {
    let cluster = TestCluster::new();
    let error = cluster.load_predicate(label_changed, json!({"labels": ["a", 2]})).err().unwrap();
    assert!(error.message().starts_with("labels[1]: invalid type"), "{error}");
    let error = cluster.load(Controller::new, json!({"a": 1})).err().unwrap();
    assert_eq!(error.message(), "this plugin takes no config");
}
