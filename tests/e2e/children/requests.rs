//! A write goes out with no read before it where the host can guess the answer, and a wrong guess does no harm.

use super::*;

#[test]
fn a_run_of_creates_needs_no_reads_and_spares_an_object_in_its_way() {
    let family = Family::running("");
    let theirs = family.put("ConfigMap ns1/c20", json!({"data": {"k": "theirs"}}));
    let child = |number| (format!("ConfigMap ns1/c{number:02}"), json!({"data": {"k": "ours"}}));
    family.create(json!({"children": Value::from_iter((0..22).map(child))}));
    family.settle();
    family.assert(json!({OWNER: {"status": {"foreign": ["c20"], "failed": []}}}));
    assert_eq!(family.get("ConfigMap ns1/c20"), theirs);
    assert_eq!(family.ns1.list("ConfigMap").iter().filter(|it| it["data"]["k"] == "ours").count(), 21);

    let requests = || family.host.requests().resource("configmaps");
    let mut read = Vec::from_iter(requests().verb("get").iter().map(|it| it.name.clone()));
    read.sort();
    read.dedup();
    assert_eq!(read, ["c00", "c01", "c02", "c03", "c04", "c05", "c06", "c07", "c20", "c21"]);
    assert_eq!(Vec::from_iter(requests().writes().named("c20").iter().map(|it| it.code)), [Some(409)]);
}

#[test]
fn a_status_is_written_with_no_read_and_a_stale_cache_undoes_nothing() {
    let family = Family::running("");
    family.put(NEAR, json!({}));
    family.create(json!({"children": {NEAR: {}}}));
    let reads = || family.host.requests().resource("widgets").verb("get").len();
    assert_eq!(reads(), 0);

    family.freeze_watch("widgets");
    let conditions = json!([{"type": "Theirs", "status": "True"}]);
    family.patch(OWNER, json!({"status": {"conditions": conditions, "stray": true}}));
    family.delete(NEAR);
    family.expect(json!({OWNER: {"status": {"foreign": [], "conditions": conditions, "stray": null}}}));
    assert!(reads() > 0);
}
