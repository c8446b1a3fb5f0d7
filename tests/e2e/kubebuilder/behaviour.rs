//! One suite, which the operator passes as a process and as a component.

use super::*;

enum Operator {
    Native(Native),
    Hosted(Host),
}

struct Site {
    cluster: Cluster,
    operator: Operator,
}

impl Site {
    fn new(start: fn(&Cluster) -> Operator) -> Self {
        let cluster = new_cluster();
        let site = Self { operator: start(&cluster), cluster };
        Yard::new(&site.cluster).wait_for_hooks();
        site
    }

    fn log(&self) -> String {
        match &self.operator {
            Operator::Native(native) => native.log(),
            Operator::Hosted(host) => host.log(),
        }
    }

    fn metrics(&self) -> Metrics {
        match &self.operator {
            Operator::Native(native) => native.metrics(),
            Operator::Hosted(host) => host.metrics(),
        }
    }

    /// `by` is a controller's name.
    fn reconciles(&self, by: &str, yard: &Yard, name: &str) -> f64 {
        let series = format!(r#"depot_reconciles_total{{by="{by}",crate="{}/{name}"}}"#, yard.0.namespace);
        self.metrics().get(&series).unwrap_or_default()
    }

    /// Returns once both controllers have dealt with every earlier event of a Crate, a ConfigMap and a Secret.
    fn settle(&self, yard: &Yard) {
        let name = unique("marker");
        yard.put(&name, &format!("from: {name}"));
        yard.full(&name);
        yard.secret(&name, "new");
        yard.wait_for_text(&format!("{name}-0"), "new");
        yard.stick(&name, "marker");
        let before = self.reconciles("sticker", yard, &name);
        yard.0.label("Crate", &name, "sticker", Value::Null);
        eventually(|| assert!(self.reconciles("sticker", yard, &name) > before));
    }
}

static NATIVE: LazyLock<Site> = LazyLock::new(|| Site::new(|cluster| Operator::Native(Native::start(cluster))));
static HOSTED: LazyLock<Site> = LazyLock::new(|| Site::new(|cluster| Operator::Hosted(new_host(cluster, ""))));

macro_rules! twice {
    ($(fn $claim:ident($site:ident, $yard:ident) $body:block)*) => {$(
        mod $claim {
            use super::*;

            fn holds($site: &Site, $yard: &Yard) $body

            #[test]
            fn as_a_process() {
                holds(&NATIVE, &Yard::new(&NATIVE.cluster));
            }

            #[test]
            fn as_a_component() {
                holds(&HOSTED, &Yard::new(&HOSTED.cluster));
            }
        }
    )*};
}

twice! {
    fn each_client_of_the_manager_sees_the_cluster(site, yard) {
        yard.put("a", "slots: 3");
        let uid = &site.cluster.get("Namespace", &yard.0.namespace)["metadata"]["uid"];
        let status = json!({"observedGeneration": 1, "slots": 3, "scale": 3, "resource": "crates", "namespaceUID": uid});
        assert_eq!(yard.full("a")["status"], status);
        yard.stick("a", "red");
        assert_eq!(yard.get("v1", "a")["metadata"]["annotations"], json!({"number": "1", "phase": "Active", "pods": "Forbidden", "invalid": "metadata.name", "from": "depot-system in Asia/Tokyo"}));
    }

    fn an_index_finds_the_children_of_one_owner(_site, yard) {
        [("a", "slots: 3"), ("b", "slots: 2")].into_iter().for_each(|(name, spec)| drop(yard.put(name, spec)));
        ["a", "b"].into_iter().for_each(|name| drop(yard.full(name)));
        yard.put("a", "slots: 1");
        eventually(|| assert_eq!(yard.0.names("ConfigMap"), ["a-0", "b-0", "b-1"]));
    }

    fn a_child_that_is_edited_or_deleted_wakes_its_owner(_site, yard) {
        yard.secret("label", "fragile");
        yard.put("a", "slots: 2, from: label");
        yard.wait_for_text("a-0", "fragile");
        yard.full("a");
        yard.0.patch("ConfigMap", "a-0", json!({"data": {"text": "sturdy"}}));
        yard.wait_for_text("a-0", "fragile");
        yard.0.delete("ConfigMap", "a-1");
        yard.wait_for_text("a-1", "fragile");
    }

    fn only_what_a_handler_and_its_predicates_pass_wakes_a_controller(site, yard) {
        yard.put("a", "from: label");
        yard.full("a");
        site.settle(yard);
        let counts = || ["crate", "sticker"].map(|by| site.reconciles(by, yard, "a"));
        let [crates, stickers] = counts();

        yard.0.annotate("Crate", "a", "note", "nothing");
        yard.secret("other", "nothing");
        yard.0.apply(json!({"kind": "ConfigMap", "metadata": {"name": "unowned"}}));
        site.settle(yard);
        assert_eq!(counts(), [crates, stickers]);

        yard.0.label("Crate", "a", "colour", "red");
        site.settle(yard);
        assert_eq!(counts(), [crates, stickers + 1.0]);

        yard.secret("label", "fragile");
        yard.wait_for_text("a-0", "fragile");
        assert_eq!(counts()[1], stickers + 1.0);
    }

    fn a_result_decides_whether_it_runs_again(site, yard) {
        let again = ["error", "panic", "later"];
        for ending in ["terminal"].iter().chain(&again) {
            yard.put(ending, &format!("ending: {ending}"));
        }
        eventually(|| again.iter().for_each(|name| assert!(site.reconciles("crate", yard, name) >= 5.0, "{name}")));
        assert_eq!(site.reconciles("crate", yard, "terminal"), 1.0);
        assert_contains(site.log(), &["the lid is stuck", "the lid is gone", "the bottom fell out"]);
        for name in ["terminal"].iter().chain(&again) {
            yard.put(name, "slots: 1");
            yard.full(name);
        }
    }

    fn a_goroutine_that_outlasts_its_reconcile_does_its_work(_site, yard) {
        yard.put("a", "ending: afterwards");
        eventually(|| assert_eq!(yard.get("v1", "a")["metadata"]["annotations"]["done"], "yes"));
    }

    fn writes_have_the_programs_own_field_managers_and_nothing_else(_site, yard) {
        yard.put("a", "slots: 1");
        let (owner, slot, account) = (yard.full("a"), yard.0.get("ConfigMap", "a-0"), yard.0.get("ServiceAccount", "a"));
        let managers = |object: &Value| {
            let entries = object["metadata"]["managedFields"].as_array().unwrap().iter();
            let mut managers = Vec::from_iter(entries.map(|it| format!("{} {}", it["manager"], it["operation"]).replace('"', "")));
            managers.sort();
            managers
        };
        assert_eq!(managers(&owner), ["manager Update", "manager Update", "test Apply"]);
        assert_eq!([managers(&slot), managers(&account)], [["manager Update"], ["depot Apply"]]);
        assert_eq!([&slot["metadata"]["labels"], &slot["metadata"]["annotations"]], [&Value::Null; 2]);
        assert_eq!(account["metadata"]["labels"], json!({"slots": "1"}));
    }

    fn a_finalizer_cleans_up(_site, yard) {
        yard.put("a", "slots: 1");
        assert_eq!(yard.full("a")["metadata"]["finalizers"], json!(["depot.example.com/account"]));
        yard.0.delete("Crate", "a");
        eventually(|| assert!(!yard.0.exists("Crate", "a")));
        assert!(!yard.0.exists("ServiceAccount", "a"));
    }

    fn both_recorders_and_the_logger_reach_people(site, yard) {
        yard.put("told", "slots: 2");
        yard.stick("told", "red");
        let event = |reason: &str| eventually(|| yard.0.events("told").into_iter().find(|it| it["reason"] == reason).unwrap());
        let (full, stuck) = (event("Full"), event("Stuck"));
        assert_eq!(json!([full["type"], full["message"], full["action"], full["reportingComponent"]]), json!(["Normal", "it has 2 slots", "Fill", "crates"]));
        assert_eq!(json!([stuck["type"], stuck["message"], stuck["source"]["component"]]), json!(["Warning", "it has the sticker red", "stickers"]));
        let is_the_line = |line: &str| ["the crate is full", &yard.0.namespace, "told", "slots"].iter().all(|part| line.contains(part));
        eventually(|| assert!(site.log().lines().any(is_the_line)));
    }

    fn memory_lasts_from_one_reconcile_to_the_next(_site, yard) {
        ["a", "b"].into_iter().for_each(|name| drop(yard.put(name, "")));
        let numbers = [("a", "red"), ("b", "green"), ("a", "blue"), ("b", "red")].map(|(name, sticker)| yard.stick(name, sticker));
        assert_eq!(numbers, ["1", "2", "3", "1"]);
    }

    fn its_own_metrics_are_served_and_its_runnable_has_run_once(site, yard) {
        yard.put("a", "slots: 3");
        yard.full("a");
        let metrics = eventually(|| Some(site.metrics()).filter(|it| it.get("depot_starts_total") == Some(1.0)).unwrap());
        let [small, all] = ["2", "+Inf"].map(|bound| metrics.value(&format!(r#"depot_crate_slots_bucket{{le="{bound}"}}"#)));
        assert!(small < all && all == metrics.value("depot_crate_slots_count"), "{small} of {all}");
        assert_contains(metrics.0, &["# TYPE depot_crate_slots histogram", "Reconciles of one Crate."]);
    }

    fn webhooks_default_validate_warn_and_convert(_site, yard) {
        assert_eq!(yard.put("a", "")["spec"]["slots"], 1);
        let refusal = yard.0.try_apply(Yard::crate_of("a", "slots: 11")).unwrap_err();
        assert_eq!(json!([refusal["code"], refusal["reason"], refusal["details"]["causes"][0]["field"]]), json!([422, "Invalid", "spec.slots"]));

        let warnings = || yard.0.rehearse(Yard::crate_of("b", "from: label")).1;
        eventually(|| assert_eq!(warnings(), ["there is no Secret label"]));
        yard.secret("label", "fragile");
        eventually(|| assert_eq!(warnings(), [""; 0]));

        yard.0.apply(json!({"apiVersion": "depot.example.com/v2", "kind": "Crate", "metadata": {"name": "c", "labels": {"sealed": "yes"}}, "spec": {"size": 2}}));
        assert_eq!([yard.full("c")["spec"].take(), yard.get("v2", "c")["spec"].take()], [json!({"slots": 2}), json!({"size": 2})]);
        let refusal = yard.0.request(reqwest::Method::DELETE, &yard.0.path("Crate", "c"), None).unwrap_err();
        assert_contains(refusal["message"].clone(), &["the crate is sealed"]);
    }
}
