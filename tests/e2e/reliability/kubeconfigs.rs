//! Kubeconfigs work as they do for kubectl, and no error quotes one.

use std::{fs, net::SocketAddr, os::unix::fs::PermissionsExt, process::Command};

use pintle_testenv::port::Port;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

use crate::rig::*;

const SECRET: &str = "hunter2";

/// A host with its folder `kube`, which holds the cluster's CA and the host's token.
pub fn host() -> Host {
    let host = Host::new(&Cluster::shared());
    fs::create_dir(host.dir().join("kube")).unwrap();
    save(&host, "ca.crt", host.cluster().ca());
    save(&host, "token", format!("{}\r\n", host.user().token));
    host
}

pub fn save(host: &Host, name: &str, content: impl AsRef<[u8]>) {
    let [draft, path] = ["draft", name].map(|name| host.dir().join("kube").join(name));
    fs::write(&draft, content).unwrap();
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o700)).unwrap();
    fs::rename(draft, path).unwrap();
}

/// With a context that is only half set up, as `kubectl config set-context` writes one.
pub fn kubeconfig(host: &Host, user: &str) -> String {
    let server = host.cluster().address();
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: right\npreferences: {{}}\n\
         clusters:\n- name: ours\n  cluster: {{server: 'https://{server}', certificate-authority: ca.crt}}\n\
         contexts:\n- name: unfinished\n  context: {{cluster: '', user: ''}}\n\
         - name: right\n  context: {{cluster: ours, user: me, namespace: ''}}\n\
         users:\n- name: me\n  user: {user}\n"
    )
}

/// `pintle run` with `KUBECONFIG` in place of the flag.
pub fn command(host: &Host, list: &str) -> Command {
    let usual = host.command();
    let mut args: Vec<_> = usual.get_args().collect();
    let flag = args.iter().position(|arg| *arg == "--kubeconfig").unwrap();
    args.drain(flag..flag + 2);
    let mut command = pintle_command();
    command.args(args).current_dir(host.dir()).env("KUBECONFIG", list);
    command
}

/// Asserts that both kubectl and the host get in as the host's user.
fn assert_connects(host: &Host, list: &str) {
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["auth", "whoami"]).current_dir(host.dir()).env("HOME", host.dir()).env("KUBECONFIG", list);
    assert_contains(run(&mut kubectl).success(), &[&host.user().name]);

    let before = host.requests().len();
    host.spawn(command(host, list));
    eventually(|| assert_eq!(host.get("health", "/readyz").0, 200));
    host.kill();
    assert!(host.requests().len() > before);
}

#[test]
fn a_kubeconfig_list_is_merged_and_the_first_to_set_a_thing_wins() {
    let host = host();
    // What kubectl leaves of a file that has held nothing but a user.
    let first = "apiVersion: v1\nkind: Config\nclusters: null\ncontexts: null\ncurrent-context: \"\"\n\
                 users:\n- {name: me, user: {tokenFile: token}}\n";
    save(&host, "first", first);
    save(&host, "empty", "");
    save(&host, "second", kubeconfig(&host, "{token: wrong}"));
    save(&host, "third", "current-context: unfinished\n");
    assert_connects(&host, "kube/absent:kube/first::kube/empty:kube/second:kube/third");
}

#[test]
fn credentials_in_files_are_found_beside_the_kubeconfig() {
    let host = host();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": host.user().token}});
    save(&host, "login", format!("#!/bin/sh\necho '{credential}'\n"));
    let exec = format!("{{exec: {{apiVersion: {version}, command: ./login, interactiveMode: Never}}}}");
    for user in ["{tokenFile: ./token, token: ''}", "{tokenFile: ../kube/token, token: stale}", &exec] {
        save(&host, "config", kubeconfig(&host, user));
        assert_connects(&host, "kube/config");
    }
}

#[test]
fn a_kubeconfig_may_have_crlf_a_byte_order_mark_or_utf_16() {
    let host = host();
    let text = format!("\u{feff}{}", kubeconfig(&host, "{tokenFile: token}").replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    for content in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        save(&host, "config", content);
        assert_connects(&host, "kube/config");
    }
}

#[test]
fn a_final_newline_is_no_part_of_a_token() {
    let host = host();
    save(&host, "config", kubeconfig(&host, &format!("\n    token: |\n      {}", host.user().token)));
    host.spawn(command(&host, "kube/config"));
    eventually(|| assert_eq!(host.get("health", "/readyz").0, 200));
}

#[test]
fn a_context_can_be_named_and_must_exist() {
    let host = host();
    save(
        &host,
        "config",
        kubeconfig(&host, "{tokenFile: token}").replace("current-context: right", "current-context: unfinished"),
    );
    let error = run(command(&host, "kube/config").args(["--context", "left"])).failure();
    assert_contains(error, &[r#"the context \"left\" is not among"#, "right"]);
    let mut named = command(&host, "kube/config");
    named.args(["--context", "right"]);
    host.spawn(named);
    eventually(|| assert_eq!(host.get("health", "/readyz").0, 200));
}

#[test]
fn a_server_needs_no_scheme_and_one_on_loopback_is_not_reached_through_https_proxy() {
    let (host, proxy) = (host(), WebServer::plain());
    save(&host, "config", kubeconfig(&host, "{tokenFile: token}").replace("https://", ""));
    let mut command = command(&host, "kube/config");
    command.env("HTTPS_PROXY", proxy.url(""));
    host.spawn(command);
    eventually(|| assert_eq!(host.get("health", "/readyz").0, 200));
    assert_eq!(proxy.log(), [""; 0]);
}

/// Takes any target for the cluster, so a host that gets there has come this way.
fn socks_proxy(to: SocketAddr) -> (SocketAddr, AbortOnDropHandle<()>) {
    let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let carry = move |mut client: TcpStream| async move {
        // The greeting, and then the request to connect.
        for answer in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
            client.read_buf(&mut Vec::with_capacity(512)).await?;
            client.write_all(answer).await?;
        }
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(to).await?).await
    };
    let serving = runtime().spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(carry(client));
        }
    });
    (address, AbortOnDropHandle::new(serving))
}

#[test]
fn a_socks_proxy_carries_the_hosts_requests() {
    let (host, nobodys) = (host(), Port::reserve().unwrap());
    let (server, (proxy, _serving)) = (host.cluster().address(), socks_proxy(host.cluster().address()));
    let way = format!("{}', proxy-url: 'socks5://{proxy}", nobodys.address());
    save(&host, "config", kubeconfig(&host, "{tokenFile: token}").replace(&server.to_string(), &way));
    assert_connects(&host, "kube/config");
}

#[test]
fn a_bad_kubeconfig_is_refused_with_its_cause_and_none_of_its_credentials() {
    let host = host();
    let with_user = |user: &str| kubeconfig(&host, &user.replace('$', SECRET));
    let good = with_user("{token: $}");
    save(&host, "fails", format!("#!/bin/sh\necho {SECRET}\necho log in first >&2\nexit 3\n"));
    save(&host, "garbles", format!("#!/bin/sh\necho '{{\"status\": {{\"token\": \"{SECRET}\"'\n"));
    for (content, cause) in [
        (with_user("{token: \"$}").into_bytes(), "invalid YAML at line 1"),
        (with_user("$").into(), "users[0].user has the wrong shape"),
        (with_user("{token: *$}").into(), "invalid YAML at line 15"),
        (with_user("{tokenFile: absent}").into(), "kube/absent"),
        (with_user("{client-certificate: absent, client-key-data: $}").into(), "kube/absent"),
        (with_user("{token: \"$\\n$\"}").into(), "token has a line break"),
        (with_user("{exec: {command: ./fails, env: [{name: KEY, value: $}]}}").into(), "exit status: 3"),
        (with_user("{exec: {command: ./garbles}}").into(), "no ExecCredential"),
        (with_user("{exec: {command: ./absent, installHint: get it first}}").into(), "get it first"),
        (("[".repeat(30) + &"]".repeat(30)).into(), "nested more than 20 deep"),
        (SECRET.into(), "kube/config: it is not a kubeconfig"),
        (b"\xff\xfea\0b".into(), "kube/config: invalid UTF-16"),
        (good.replace("current-context: right", "").into(), "no current-context; its contexts are"),
        (good.replace("current-context: right", "current-context: left").into(), "is not among"),
    ] {
        save(&host, "config", content);
        let error = run(&mut command(&host, "kube/config")).failure();
        assert!(error.contains(cause) && !error.contains(SECRET), "{cause}: {error}");
    }
    assert_contains(run(&mut command(&host, "a:b")).failure(), &["no file in KUBECONFIG=a:b exists"]);
}
