//! What reaches which member.

use super::setup::*;
use crate::rig::*;

#[test]
fn a_namespace_reaches_the_right_members_and_follows_every_change() {
    let fleet = Fleet::start();
    let (prod, test) = (fleet.join(0), fleet.join(1));
    fleet.label("MemberCluster", &prod.name, "env", "prod");
    fleet.label("MemberCluster", &test.name, "env", "test");
    let shop = fleet.new_namespace();
    let (name, on_prod, on_test) = (&shop.namespace, prod.side_of(&shop), test.side_of(&shop));
    shop.apply(DEPLOYMENT);
    shop.apply(
        "
        {kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{port: 80}]}}
        ---
        {kind: Secret, metadata: {name: key}, stringData: {key: sesame}}
        ---
        {kind: ConfigMap, metadata: {name: settings}, data: {value: blue, spare: here}}
        ---
        {kind: Widget, metadata: {name: widget}, spec: {size: 3}}
        ---
        kind: Job
        metadata: {name: job}
        spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
        ",
    );
    fleet.label("Namespace", name, "placed", name.as_str());
    let by_label = json!([{"version": "v1", "kind": "Namespace", "labelSelector": {"matchLabels": {"placed": name}}}]);
    fleet.place_as(name, by_label.clone(), requiring("env", "prod"));

    let status = fleet.wait_for(name, "Applied", "True");
    assert_eq!(picked(&status), [&prod.name]);
    let kinds: Vec<_> = status["selectedResources"].as_array().unwrap().iter().map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["Namespace", "ConfigMap", "Secret", "Service", "Deployment", "Job", "Widget"]);
    assert_eq!(on_prod.get("Secret", "key")["data"], shop.get("Secret", "key")["data"]);
    assert_eq!(on_prod.get("Widget", "widget")["spec"]["size"], 3);
    assert!(on_prod.exists("Service", "web") && on_prod.exists("Job", "job"));
    assert!(!test.exists("Namespace", name));

    let status = fleet.wait_for(name, "Available", "False");
    assert_eq!(status["placementStatuses"][0]["failedPlacements"][0]["kind"], "Deployment");
    roll_out(&on_prod);
    fleet.wait_for(name, "Available", "True");

    // An edit, which also drops a field. Then a deletion.
    set_map(&shop, "settings", "green");
    eventually(|| assert_eq!(on_prod.get("ConfigMap", "settings")["data"], json!({"value": "green"})));
    shop.delete("Secret", "key");
    wait_until_gone(&on_prod, "Secret", "key");

    // Another member, by a change of policy.
    fleet.place_as(name, by_label, requiring("env", "test"));
    wait_for_map(&on_test, "settings", "green");
    wait_until_gone(&prod, "Namespace", name);

    // De-selection, and back.
    fleet.label("Namespace", name, "placed", Value::Null);
    wait_until_gone(&on_test, "ConfigMap", "settings");
    fleet.label("Namespace", name, "placed", name.as_str());
    wait_for_map(&on_test, "settings", "green");

    fleet.delete(CRP, name);
    wait_until_gone(&test, "Namespace", name);
    for member in [&prod, &test] {
        wait_until_gone(member, "AppliedWork", &format!("{name}-work"));
        assert_eq!(fleet.works_of(&member.name).names("Work"), [""; 0]);
    }
}

/// Discovery is polled every five minutes, so only the CRD's own event can bring this about in time.
#[test]
fn a_kind_installed_later_is_placed_at_once_and_its_informer_stops_when_it_goes() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let group = unique("late") + ".example.com";
    let (crd, gadget) = (format!("gadgets.{group}"), format!("Gadget.{group}"));
    let definition = json!({"group": "apiextensions.k8s.io", "version": "v1", "kind": CRD, "name": crd});
    fleet.place_as(&shop.namespace, json!([by_name(&shop.namespace), definition]), json!({}));
    fleet.wait_for(&shop.namespace, "Available", "True");

    fleet.apply(Api::crd(&group, "Gadget", Scope::Namespaced));
    shop.apply(json!({"kind": gadget, "metadata": {"name": "gadget"}, "spec": {"size": 1}}));
    eventually(|| assert_eq!(member.side_of(&shop).get(&gadget, "gadget")["spec"]["size"], 1));
    let watches = || fleet.placement.requests().matching(|it| it.group == group).open_watches().len();
    let informers = || fleet.placement.status()["informers"].to_string();
    assert_eq!(watches(), 1);
    assert_contains(informers(), &[&group]);

    fleet.delete(CRD, &crd);
    wait_until_gone(&member, CRD, &crd);
    eventually(|| assert_eq!((watches(), informers().contains(&group)), (0, false)));
    fleet.wait_for(&shop.namespace, "WorkSynchronized", "True");
}

#[test]
fn a_cluster_scoped_kinds_objects_stay_on_the_member_when_its_crd_is_deleted_on_the_hub() {
    let fleet = Fleet::start();
    let (member, name) = (fleet.join(0), unique("gadget"));
    let group = format!("{name}.example.com");
    let (crd, gadget) = (Api::crd(&group, "Gadget", Scope::Cluster), format!("Gadget.{group}"));
    fleet.apply(crd.clone());
    member.apply(crd);
    // Its finalizer keeps the kind served while the other object is already gone.
    fleet.apply(json!({"kind": gadget, "metadata": {"name": "slow", "finalizers": ["example.com/hold"]}}));
    fleet.apply(json!({"kind": gadget, "metadata": {"name": "quick"}}));
    fleet.place_as(&name, json!([{"group": group, "version": "v1", "kind": "Gadget"}]), json!({}));
    fleet.wait_for(&name, "Applied", "True");

    fleet.delete(CRD, &format!("gadgets.{group}"));
    eventually(|| {
        let work = fleet.works_of(&member.name).get("Work", &format!("{name}-work"));
        assert_eq!(work["spec"]["workload"]["manifests"], json!([]));
        assert_eq!(condition(&work["status"], "Applied")["observedGeneration"], work["metadata"]["generation"]);
    });
    fleet.patch(&gadget, "slow", json!({"metadata": {"finalizers": null}}));
    fleet.wait_for(&name, "Scheduled", "False");
    assert_eq!(member.names(&gadget), ["quick", "slow"]);
    assert_eq!(member.deleted(), [""; 0]);
    member.delete(CRD, &format!("gadgets.{group}"));
}

#[test]
fn five_mebibytes_are_split_and_an_object_that_changes_works_is_never_deleted() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (names, small) = ((10..30).map(|number| format!("map-{number}")), kib(256));
    names.clone().for_each(|name| set_map(&shop, &name, &small));
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Available", "True");
    let uids: Vec<_> = names.clone().map(|name| wait_for_map(&member.side_of(&shop), &name, &small)).collect();

    let home_of = |name: &str| {
        let works = fleet.works_of(&member.name).list("Work");
        assert!(works.len() >= 7 && works.iter().all(|work| work["spec"].to_string().len() <= 800 << 10));
        let holds = |work: &&Value| work["spec"].to_string().contains(name);
        works.iter().filter(holds).map(|work| work["metadata"]["name"].clone()).collect::<Vec<_>>()
    };
    let first = [json!(format!("{}-work", shop.namespace))];
    assert_eq!(home_of("map-12"), first);
    let large = kib(500);
    set_map(&shop, "map-10", &large);
    wait_for_map(&member.side_of(&shop), "map-10", &large);
    assert!(matches!(&home_of("map-12")[..], [other] if *other != first[0]));

    // It has changed hands once the first Work no longer answers for it.
    eventually(|| assert!(!member.get("AppliedWork", first[0].as_str().unwrap()).to_string().contains("map-12")));
    let uid = |name: String| member.side_of(&shop).get("ConfigMap", &name)["metadata"]["uid"].take();
    assert_eq!(names.map(uid).collect::<Vec<_>>(), uids);
    assert_eq!(member.deleted(), [""; 0]);
}

#[test]
fn a_mistake_in_the_spec_is_reported_and_leaves_the_works_as_they_are() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.pretend_member("member"), fleet.new_namespace());
    let name = &shop.namespace;
    fleet.place(&shop, json!({}));
    fleet.wait_for(name, "WorkSynchronized", "True");
    let works = fleet.works_of(&member).list("Work");

    let mut by_property = requiring("a", "b");
    by_property["affinity"]["clusterAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["clusterSelectorTerms"]
        [0]["propertySelector"] = json!({"matchExpressions": []});
    let misspelt = json!({"affinity": {"clusterAffinity": {"requiredDuringScheduling": {}}}});
    for (selector, policy, reason, cause) in [
        (by_name("kube-system"), json!({}), "InvalidResourceSelectors", "reserved"),
        (json!({"version": "v1", "kind": "Secret"}), json!({}), "InvalidResourceSelectors", "namespaced"),
        (json!({"version": "v1", "kind": "Nonesuch"}), json!({}), "InvalidResourceSelectors", "Nonesuch"),
        (by_name(name), by_property, "InvalidPolicy", "propertySelector"),
        (by_name(name), misspelt, "InvalidPolicy", "`requiredDuringScheduling`"),
    ] {
        fleet.place_as(name, json!([selector]), policy);
        let scheduled = condition(&fleet.wait_for(name, "Scheduled", "False"), &format!("{CRP}Scheduled"));
        assert_eq!(scheduled["reason"], reason);
        assert_contains(scheduled["message"].clone(), &[cause]);
        assert_eq!(fleet.works_of(&member).list("Work"), works);
    }

    let spread = json!({"topologySpreadConstraints": [{"topologyKey": "zone"}]});
    fleet.place(&shop, spread);
    fleet.wait_for(name, "Scheduled", "True");
    let is_the_plugins = |event: &Value| event["reason"] != "ReconcileFailed";
    let warning = eventually(|| fleet.events(name).into_iter().find(is_the_plugins).expect("an Event"));
    assert_eq!(warning["type"], "Warning");
    assert_contains(warning["message"].clone(), &["topologySpreadConstraints"]);
}

#[test]
fn a_kind_that_is_newly_skipped_is_no_longer_updated_and_stays() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    set_map(&shop, "settings", "blue");
    shop.apply("{kind: Secret, metadata: {name: key}}");
    fleet.place(&shop, json!({}));

    for (config, expected) in [
        (json!({}), &["Namespace", "ConfigMap", "Secret"][..]),
        (json!({"skippedAPIs": "apps;v1/Secret"}), &["Namespace", "ConfigMap"]),
        (json!({"allowedAPIs": "v1/Namespace,Secret"}), &["Namespace", "Secret"]),
    ] {
        fleet.placement.install("placement", |spec| spec["config"] = config);
        eventually(|| {
            let work = fleet.works_of(&member.name).get("Work", &format!("{}-work", shop.namespace));
            let manifests = work["spec"]["workload"]["manifests"].as_array().unwrap();
            assert_eq!(manifests.iter().map(|it| it["kind"].as_str().unwrap()).collect::<Vec<_>>(), expected);
            assert_eq!(condition(&work["status"], "Applied")["observedGeneration"], work["metadata"]["generation"]);
        });
    }
    wait_for_map(&member.side_of(&shop), "settings", "blue");
    assert_eq!(member.deleted(), [""; 0]);
}

#[test]
fn a_claim_that_outlives_its_stateful_set_stays_on_the_hub() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let _controllers = fleet.hub.run_controllers(&["statefulset"]);
    shop.apply("{kind: ServiceAccount, metadata: {name: default}}");
    let mut set = yaml(DEPLOYMENT);
    set["kind"] = json!("StatefulSet");
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": yaml(CLAIM)["spec"]}]);
    shop.apply(set);
    eventually(|| assert!(shop.exists("PersistentVolumeClaim", "data-web-0")));
    shop.delete("StatefulSet", "web");

    // A user's claim may end in a number too.
    shop.apply(CLAIM.replace("ledger", "ledger-0"));
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Applied", "True");
    fleet.wait_for(&shop.namespace, "WorkSynchronized", "True");
    assert_eq!(member.side_of(&shop).names("PersistentVolumeClaim"), ["ledger-0"]);
}
