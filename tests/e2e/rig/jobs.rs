//! Runs the Jobs of Helm's hooks as processes, each as its ServiceAccount, since no kubelet does.

use std::{collections::HashSet, fs, thread, time::Duration};

use super::{Api, Cluster, Output, Value, json, pintle_command, run, temp_dir};

/// Does `work`, and meanwhile each Job that appears in `home`'s namespace. Also returns what those printed.
pub fn with_jobs<T: Send>(cluster: &Cluster, home: &Api, work: impl FnOnce() -> T + Send) -> (T, Vec<Output>) {
    thread::scope(|scope| {
        let (work, mut outputs, mut seen) = (scope.spawn(work), Vec::new(), HashSet::new());
        while !work.is_finished() {
            let jobs = home.list("Job").into_iter().filter(|job| job["status"]["startTime"].is_null());
            for job in jobs.filter(|job| seen.insert(job["metadata"]["uid"].to_string())) {
                outputs.push(run_job(cluster, home, &job));
            }
            thread::sleep(Duration::from_millis(100));
        }
        (work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), outputs)
    })
}

fn run_job(cluster: &Cluster, home: &Api, job: &Value) -> Output {
    let (spec, dir) = (&job["spec"]["template"]["spec"], temp_dir());
    let account = spec["serviceAccountName"].as_str().unwrap();
    assert!(home.exists("ServiceAccount", account), "the Job's pod would never start");
    let mut kubeconfig = super::yaml(&cluster.kubeconfig(&home.account(account)));
    kubeconfig["contexts"][0]["context"]["namespace"] = json!(home.namespace);
    fs::write(dir.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    let args = spec["containers"][0]["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
    let attempt = || run(pintle_command().args(args.clone()).env("KUBECONFIG", dir.path().join("kubeconfig")));
    // A Job has a second try, and the server may not know its new role at the first.
    let output = Some(attempt()).filter(|output| output.status.success()).unwrap_or_else(attempt);

    let at = "2030-01-01T00:00:00Z";
    let (mut status, conditions) = match output.status.success() {
        true => (json!({"completionTime": at, "succeeded": 1}), ["SuccessCriteriaMet", "Complete"]),
        false => (json!({"failed": 2}), ["FailureTarget", "Failed"]),
    };
    status["startTime"] = at.into();
    status["conditions"] = conditions.map(|it| json!({"type": it, "status": "True"})).into();
    home.patch("Job", &format!("{}/status", job["metadata"]["name"].as_str().unwrap()), json!({"status": status}));
    output
}
