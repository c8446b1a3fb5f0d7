//! Readers that stop reading or leave, and a host that does not answer.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    net::TcpListener,
    process::Command,
};

use pintle_testenv::port::Port;

use super::*;

#[test]
fn a_log_that_nobody_reads_drops_lines_and_holds_up_neither_work_nor_the_exit() {
    let bench = Bench::running("");
    let (host, metrics) = (&bench.host, Port::reserve().unwrap());
    run(Command::new("mkfifo").arg(host.dir().join("pipe"))).success();
    let mut command = host.command_after("exec 2>pipe");
    command.arg(format!("--metrics-bind-address={}", metrics.address()));
    host.spawn(command);
    let pipe = BufReader::new(File::open(host.dir().join("pipe")).unwrap());
    let flood = |value: u32| {
        let steps = "[repeat: {times: 400, steps: [logBytes: 8000]}, writeStatus]";
        bench.widget("chatty", &format!("{{value: {value}, steps: {steps}}}"));
        eventually(|| assert_eq!(bench.status_of("chatty")["value"], value));
    };

    flood(1);
    let page = Metrics(get(&format!("http://{}/metrics", metrics.address()), &[]).1);
    assert!(page.value("pintle_unwritten_log_lines_total") > 0.0);
    let mut lines = pipe.lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("lines were dropped")));

    flood(2);
    assert!(host.stop().success());
}

#[test]
fn no_command_panics_when_its_readers_have_left() {
    let bench = Bench::running("");
    let manifest = bench.host.dir().join("wide.yaml");
    let spec =
        json!({"reconciler": {"file": "a.wasm"}, "grants": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
    let document =
        json!({"apiVersion": "pintle.dev/v1alpha1", "kind": "Controller", "metadata": {"name": "a"}, "spec": spec});
    fs::write(&manifest, document.to_string()).unwrap();
    let (admin, kubeconfig) = (bench.host.address("admin"), bench.host.kubeconfig());
    for (args, code) in [
        (&["--help"][..], 0),
        (&["crd"], 0),
        (&["completions", "bash"], 0),
        (&["rbac", manifest.to_str().unwrap()], 0),
        (&["status", "--admin", &admin], 0),
        (
            &[
                "release",
                "example.com/unused",
                "--dry-run",
                "-n",
                &bench.api.namespace,
                "--kubeconfig",
                kubeconfig.to_str().unwrap(),
            ],
            0,
        ),
        (&["rbac", "absent.yaml"], 1),
        (&["run", "--kubeconfig", "absent"], 1),
        (&["nonsense"], 2),
    ] {
        let (_, writer) = io::pipe().unwrap();
        let status = pintle_command().args(args).stdout(writer.try_clone().unwrap()).stderr(writer).status();
        assert_eq!(status.unwrap().code(), Some(code), "{args:?}");
    }
}

#[test]
fn no_command_waits_for_ever_on_a_silent_host() {
    let (silent, dir) = (TcpListener::bind("127.0.0.1:0").unwrap(), temp_dir());
    let (address, wasm) = (silent.local_addr().unwrap().to_string(), dir.path().join("a.wasm"));
    fs::write(&wasm, Component::fixture("scripted")).unwrap();
    let diff = ["diff", "a", "--candidate", wasm.to_str().unwrap()];
    let commands = [&["status"][..], &["explain", "cm/a", "-n", "a"], &["record", "a", "a", "-f", "-"], &diff];
    in_parallel(commands.len(), |n| {
        assert_contains(pintle(&[commands[n], &["--admin", &address]].concat()).failure(), &["has been silent for"]);
    });
}
