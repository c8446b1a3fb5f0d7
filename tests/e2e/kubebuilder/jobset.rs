//! Kubernetes' JobSet, an operator that others wrote, as the module that it publishes. The test stands in for the Job controller.

use super::*;

const SETS: usize = 30;

fn job_set(name: &str, job: &str) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "main", "image": "example.com/work"}]}});
    let jobs = json!([{"name": job, "replicas": 2, "template": {"spec": {"template": pod}}}]);
    json!({"kind": "JobSet", "metadata": {"name": name}, "spec": {"replicatedJobs": jobs, "failurePolicy": {"maxRestarts": 1}}})
}

/// Waits for the Job of this attempt, and ends it as the Job controller would.
fn end_job(api: &Api, name: &str, attempt: &str, succeeds: bool) {
    eventually(|| {
        assert_eq!(api.get("Job", name)["metadata"]["labels"]["jobset.sigs.k8s.io/restart-attempt"], attempt)
    });
    let (now, types) = (
        "2030-01-01T00:00:00Z",
        if succeeds { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] },
    );
    let conditions =
        types.map(|type_| json!({"type": type_, "status": "True", "reason": "Test", "lastTransitionTime": now}));
    let status = json!({"startTime": now, "completionTime": succeeds.then_some(now), "conditions": conditions});
    api.patch("Job", &format!("{name}/status"), json!({"status": status}));
}

#[test]
#[ignore = "builds and compiles a second operator, on older libraries"]
fn it_admits_runs_restarts_and_completes_job_sets_across_a_swap() {
    let (cluster, component) = (Cluster::private_with_gc(), Component::operator("jobset").precompiled());
    let api = cluster.new_namespace();
    cluster.apply(operator_dir("jobset").join("crds"));
    let mut spec = yaml(&fs::read_to_string(operator_dir("jobset").join("controller.yaml")).unwrap())["spec"].take();
    let host = serving(&cluster, &api);
    host.write("jobset.wasm", &component);
    host.write_manifest("jobset", &spec);
    let host = host.start();
    eventually(|| {
        assert_eq!(api.rehearse(job_set("probe", "work")).0.unwrap()["spec"]["successPolicy"]["operator"], "All")
    });
    eventually(|| {
        assert_contains(
            api.rehearse(job_set("probe", &"w".repeat(60))).0.unwrap_err()["message"].take(),
            &["denied the request"],
        )
    });

    let names = Vec::from_iter((0..SETS).map(|number| format!("set{number}")));
    names.iter().for_each(|name| drop(api.create(job_set(name, "work"))));
    eventually(|| assert_eq!([api.list("Job").len(), api.list("Service").len()], [2 * SETS, SETS]));

    spec["config"]["env"] = json!({"VERSION": "2"});
    host.write_manifest("jobset", &spec);
    names.iter().for_each(|name| end_job(&api, &format!("{name}-work-0"), "0", false));
    host.wait_for_log(&[r#""message":"swapped""#]);
    for job in names.iter().flat_map(|name| [0, 1].map(|index| format!("{name}-work-{index}"))) {
        end_job(&api, &job, "1", true);
    }
    for name in &names {
        eventually(|| assert_eq!(api.get("JobSet", name)["status"]["terminalState"], "Completed"));
        assert_eq!(api.get("JobSet", name)["status"]["restarts"], 1);
        eventually(|| assert!(api.events(name).iter().any(|event| event["reason"] == "AllJobsCompleted")));
    }
    let created = host.requests().resource("jobs").verb("create").matching(|it| it.code == Some(201));
    assert_eq!(created.len(), 4 * SETS);
    eventually(|| assert_eq!(host.metrics().value("jobset_completed_total"), SETS as f64));
}
