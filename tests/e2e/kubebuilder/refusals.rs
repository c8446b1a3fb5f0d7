//! What only a process can do.

use super::*;

#[test]
fn each_is_refused_at_load_by_its_name_and_with_what_to_do() {
    let host = Host::new(&Cluster::shared());
    host.write("depot.wasm", component());
    let host = host.start();
    for (argument, message) in [
        ("--with=channel", ["doorbell has a source.Channel", "RequeueAfter"]),
        ("--with=runnable", ["unportable.sweeper does not end", "RequeueAfter"]),
        ("--with=server", ["unportable.serve does not end", "serve sockets from another program"]),
        ("--with=goroutine", ["a goroutine of example.com/depot/internal/unportable.Add", "RequeueAfter"]),
        ("--with=poller", ["unportable.poller does not end", "RequeueAfter"]),
        ("--with=socket", ["dial tcp 127.0.0.1:1", "a component has no sockets"]),
        ("--with=file", ["/etc/depot/rules", "go:embed"]),
        ("--with=question", ["its set-up asks for /api", "config.args"]),
        ("--colour=red", ["flag provided but not defined", "-colour"]),
    ] {
        let changes = format!(
            "config: {{args: [{argument}]}}, serviceAccount: null, lease: null, admission: null, conversion: null"
        );
        host.write_manifest(NAME, &manifest(&changes)["spec"]);
        host.wait_for_problem(NAME, &message);
    }
    assert_eq!(host.requests().writes().matching(|it| it.group == "depot.example.com").len(), 0);
}
