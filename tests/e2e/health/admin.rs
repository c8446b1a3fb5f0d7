//! Whom the admin endpoint lets in.

use super::*;

#[test]
fn the_admin_endpoint_refuses_a_user_who_is_not_its_own_on_every_route() {
    // Only root could act as another user, so the host is told that another user is its own.
    let me = rustix::process::geteuid().as_raw();
    let host = Host::new(&Cluster::shared()).args(&[&format!("--admin-users={},{}", me + 1, me + 2)]);
    host.spawn(host.command());
    for command in [&["status"][..], &["explain", "cm/a", "-n", "a"], &["record", "a", "a", "-f", "-"]] {
        assert_contains(host.ask(command).failure(), &[&format!("does not admit the user {me}")]);
    }
    assert_eq!(host.get("admin", "/v1/diff").0, 403);
    assert_eq!([host.get("health", "/healthz").0, host.get("metrics", "/metrics").0], [200; 2]);
}

#[test]
fn the_admin_endpoint_refuses_a_foreign_host_header() {
    let host = Host::new(&Cluster::shared()).start();
    let code = |name| get(&format!("http://{}/v1/status", host.address("admin")), &[("host", name)]).0;
    assert_eq!(["localhost:8082", "127.0.0.1:1", "[::1]"].map(code), [200; 3]);
    assert_eq!(["rebound.example:8082", "localhost.example", "127.0.0.1.example", ""].map(code), [403; 4]);
}
