//! `pintle dev` and `pintle install`, in the project.

use super::*;
use crate::workbench::desk::{Desk, Running};

fn built_project() -> Desk {
    let desk = Desk::new();
    component();
    run(desk.command("cp", "").arg("-R").arg(operator_dir(NAME)).arg(".")).success();
    desk
}

#[test]
fn dev_runs_it_on_a_local_cluster_and_follows_its_crds() {
    let desk = built_project();
    let mut pintle = desk.command(binary(), NAME);
    pintle.arg("dev");
    let mut dev = Running::start(pintle);
    dev.shows(&["installed the CRD crates.depot.example.com", "[depot] started", "took its Lease"]);
    let kubectl =
        |args: &[&str]| run(desk.command("kubectl", NAME).arg("--kubeconfig=.pintle/kubeconfig").args(args)).success();
    desk.write("crate.json", Yard::crate_of("a", "slots: 2").to_string());
    eventually(|| kubectl(&["apply", "-f", "../crate.json"]));
    eventually(|| kubectl(&["get", "configmap", "a-1"]));
    dev.shows(&["the crate is full"]);

    desk.edit(
        "depot/config/crd/bases/depot.example.com_crates.yaml",
        "    plural: crates",
        "    plural: crates\n    shortNames: [box]",
    );
    dev.shows(&["installed the CRD"]);
    eventually(|| kubectl(&["get", "box", "a"]));
    assert!(dev.stop(Signal::TERM).success());
}

#[test]
fn the_manual_leads_from_the_process_to_the_component_and_back() {
    let (desk, registry, cluster) = (built_project(), Registry::open(), Cluster::private());
    cluster.apply(json!({"kind": "Namespace", "metadata": {"name": "pintle-system"}}));
    cluster.apply(pintle(&["crd"]).success());
    let (native, yard) = (Native::start(&cluster), Yard::new(&cluster));
    yard.wait_for_hooks();
    yard.put("a", "slots: 2");
    yard.full("a");
    let host = Host::new(&cluster).args(&[&registry.flag(), "--webhook-bind-address=127.0.0.1:0"]).start();

    let enter = |command: &str| {
        let command =
            command.replace("registry.example.com/team", &format!("{} {}", registry.address(), registry.flag()));
        let mut shell = desk.command("bash", NAME);
        shell.env("KUBECONFIG", cluster.admin_kubeconfig()).env("PINTLE_ADMIN", host.address("admin"));
        run(shell.args(["-c", &format!(r#"pintle() {{ "$0" "$@" <<<y; }}; {command}"#)]).arg(binary()))
    };
    let manual = Manual::open("kubebuilder.md");
    let follow = |heading| manual.take(heading).iter().map(|command| enter(command).success()).collect::<String>();
    enter("rm -r cmd/_pintle.go controller.yaml crds depot.wasm").success();
    follow("Prepare the project");

    assert_contains(follow("See what it would change"), &["Ran 3 key(s) in shadow"]);
    assert!(
        !is_converted_by_the_host(&cluster)
            && cluster.list("ValidatingWebhookConfiguration").iter().all(|it| it["metadata"]["name"]
                == "depot-validating-webhook-configuration"
                || it["webhooks"].is_null())
    );
    desk.edit("depot/controller.yaml", "--leader-elect", "--prefix=new");
    let changed = enter("pintle diff depot --candidate controller.yaml");
    assert_eq!(changed.status.code(), Some(1), "{changed:#?}");
    assert_contains(changed.stdout, &["2 objects alike", "+  text: new"]);

    follow("Move in");
    eventually(|| assert_eq!(host.wait_until_ready(NAME)["reason"], "WaitingForLease"));
    assert_contains(
        enter("pintle install . --registry registry.example.com/team --suspended").failure(),
        &["which is in use"],
    );
    follow("Move in");
    assert_eq!(cluster.within(HOME).get("Deployment", "depot-controller-manager")["spec"]["replicas"], 0);
    native.stop();
    yard.wait_for_hooks();
    yard.wait_for_text("a-0", "new");

    follow("Move out");
    host.wait_for_problem(NAME, &["still need their converter"]);
    let _native = Native::start(&cluster);
    yard.wait_for_hooks();
    follow("Move out");
    yard.wait_for_text("a-0", "");
    yard.wait_for_hooks();
    assert!(!is_converted_by_the_host(&cluster));
}
