//! The cases that the SDKs' unit-test kits run too.

use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

use super::*;

#[test]
fn a_real_host_gives_the_results_that_the_unit_test_kits_are_held_to() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../fixtures/family/cases.json")).unwrap();
    let host = Host::new(&Cluster::shared());
    host.write("family.wasm", Component::fixture("family").precompiled());
    let load = |case: &Value| {
        let (name, namespaces) = (unique("family"), Namespaces::new());
        host.write_manifest(&name, &namespaces.spec(case["config"].clone()));
        (name, namespaces)
    };
    let controllers: Vec<_> = cases.iter().map(load).collect();
    let host = host.start();

    let failed = Mutex::new(Vec::new());
    in_parallel(cases.len(), |n| {
        let (case, (name, namespaces)) = (&cases[n], &controllers[n]);
        host.wait_until_ready(name);
        if catch_unwind(AssertUnwindSafe(|| run(case, namespaces))).is_err() {
            failed.lock().push(format!("{name}: {}", case["name"]));
        }
    });
    let failed = failed.into_inner();
    assert!(!cases.is_empty() && failed.is_empty(), "these cases failed: {failed:#?}");
}

fn run(case: &Value, namespaces: &Namespaces) {
    for step in case["steps"].as_array().unwrap() {
        if let Some(name) = step["put"].as_str() {
            namespaces.put(name, step["with"].clone());
        } else if let Some(name) = step["patch"].as_str() {
            namespaces.patch(name, step["with"].clone());
        } else if let Some(name) = step["delete"].as_str() {
            namespaces.delete_with(name, if step["orphan"] == true { "Orphan" } else { "Background" });
        } else {
            namespaces.expect(step["expect"].clone());
        }
    }
}
