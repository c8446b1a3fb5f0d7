//! Kubernetes' own controllers, at work on the member and on the hub.

use super::setup::*;
use crate::rig::*;

#[test]
fn a_members_autoscaler_queue_and_injector_keep_their_fields() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (there, _controllers) = (member.side_of(&shop), member.run_controllers(&["horizontalpodautoscaling"]));
    let account = |secret: &str| {
        format!("{{kind: ServiceAccount, metadata: {{name: app}}, imagePullSecrets: [{{name: {secret}}}]}}")
    };
    let mut queued = job("queued", "batch");
    queued["spec"]["suspend"] = json!(true);
    shop.apply(queued);
    shop.apply(account("vendor"));
    shop.apply(DEPLOYMENT);
    shop.apply(
        "
        kind: HorizontalPodAutoscaler
        metadata: {name: web}
        spec: {minReplicas: 3, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
        ",
    );
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Applied", "True");

    eventually(|| assert_eq!(there.get("Deployment", "web")["spec"]["replicas"], 3));
    let tolerations = json!([{"key": "spot", "operator": "Exists"}]);
    let admission =
        json!({"suspend": false, "template": {"spec": {"nodeSelector": {"pool": "spot"}, "tolerations": tolerations}}});
    let admitted = there.patch("Job", "queued?fieldManager=queue", json!({ "spec": admission }));
    let injected = json!({"imagePullSecrets": [{"name": "vendor"}, {"name": "local"}]});
    there.patch("ServiceAccount", "app?fieldManager=injector", injected);
    eventually(|| {
        assert!(there.get("ServiceAccount", "app")["metadata"]["annotations"]["pintle.dev/injected"].is_string())
    });

    // The hub's own changes still arrive.
    shop.apply(account("other"));
    shop.patch("Deployment", "web", json!({"spec": {"minReadySeconds": 5}}));
    shop.label("Job", "queued", "team", "blue");
    eventually(|| {
        assert_eq!(
            there.get("ServiceAccount", "app")["imagePullSecrets"],
            json!([{"name": "other"}, {"name": "local"}])
        );
        assert_eq!(there.get("Deployment", "web")["spec"]["minReadySeconds"], 5);
        assert_eq!(there.get("Job", "queued")["metadata"]["labels"]["team"], "blue");
    });
    fleet.wait_for(&shop.namespace, "Applied", "True");
    assert_eq!(there.get("Job", "queued")["spec"], admitted["spec"]);
    assert_eq!(there.get("Deployment", "web")["spec"]["replicas"], 3);
    let rescales = there.events("web").into_iter().filter(|event| event["reason"] == "SuccessfulRescale");
    assert!(rescales.map(|event| event["count"].as_u64().unwrap()).sum::<u64>() <= 1);
}

#[test]
fn a_job_with_a_time_to_live_runs_once_even_if_it_goes_while_the_agent_is_down() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(1), fleet.new_namespace());
    let (there, _controllers) = (member.side_of(&shop), member.run_controllers(&["job", "ttl-after-finished"]));
    for name in ["watched", "unwatched"] {
        let mut job = job(name, "charge-cards");
        job["spec"]["ttlSecondsAfterFinished"] = json!(0);
        shop.apply(job);
    }
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Applied", "True");
    let finish = |name: &str| {
        let pod = eventually(|| there.select("Pod", &format!("job-name={name}")).remove(0));
        let status = format!("{}/status", pod["metadata"]["name"].as_str().unwrap());
        there.patch("Pod", &status, json!({"status": {"phase": "Succeeded"}}));
        wait_until_gone(&there, "Job", name);
    };

    finish("watched");
    member.agent.kill();
    finish("unwatched");
    member.agent.restart();
    round_trip(&shop, &there);
    eventually(|| assert_contains(fleet.wait_for(&shop.namespace, "Available", "True").to_string(), &["marker"]));
    assert_eq!(there.names("Job"), [""; 0]);
}

#[test]
fn a_claims_binding_and_a_cron_jobs_jobs_stay_on_the_hub() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (class, there) = (&shop.namespace, member.side_of(&shop));
    let mut claim = yaml(CLAIM);
    claim["spec"]["storageClassName"] = json!(class);
    let _binders = [(&fleet.hub, "hub"), (&*member, "member")].map(|(cluster, side)| {
        let name = format!("{class}-{side}");
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "storageClassName": class,
            "csi": {"driver": "example.com", "volumeHandle": name},
        });
        cluster.apply(json!({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
        cluster.run_controllers(&["persistentvolume-binder"])
    });
    let wait_until_bound = |namespace: &Api, side: &str| {
        eventually(|| {
            let claim = namespace.get("PersistentVolumeClaim", "ledger");
            assert_eq!(
                [&claim["status"]["phase"], &claim["spec"]["volumeName"]],
                ["Bound", &format!("{class}-{side}")]
            );
        });
    };
    shop.apply(claim);
    add_cron_job(&shop);
    wait_until_bound(&shop, "hub");

    fleet.place(&shop, json!({}));
    wait_until_bound(&there, "member");
    round_trip(&shop, &there);
    fleet.wait_for(class, "Applied", "True");
    assert_eq!((there.names("CronJob"), there.names("Job")), (vec!["nightly".into()], vec![]));
}
