//! Runs the host as a Deployment on the server would have it run, with no container engine.
//!
//! The process gets the container's arguments and user, a read-only root with the image's files and
//! the pod's volumes in it, and its ServiceAccount's token. It shares this machine's network.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::{Api, Cluster, Host, Value, binary, eventually, plugin_dir};

const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Runs in a mount namespace of its own, so none of this shows outside it.
const ENTER: &str = r#"
    mount --bind "$ROOT" "$ROOT"
    for dir in bin dev lib lib64 proc sbin usr; do
        [ ! -e "/$dir" ] || { mkdir -p "$ROOT/$dir"; mount --rbind "/$dir" "$ROOT/$dir"; }
    done
    mount --bind "$BINARY" "$ROOT/opt/pintle/bin/pintle"
    mount --bind "$STOCK" "$ROOT/opt/pintle/plugins"
    for dir in $WRITABLE; do mount -t tmpfs tmpfs "$ROOT$dir"; done
    mount -o remount,bind,ro "$ROOT"
    if [ "$PRIVILEGED" = true ]; then
        exec chroot "$ROOT" setpriv --reuid="$RUN_AS" --regid="$RUN_AS" --clear-groups --no-new-privs --pdeathsig=KILL "$@"
    fi
    exec unshare --user --map-user="$RUN_AS" --map-group="$RUN_AS" --root="$ROOT" "$@"
"#;

pub struct Pod {
    /// For its log, status and signals. Its own user and directories go unused.
    pub host: Host,
    /// Its ServiceAccount, as the audit log calls it.
    pub user: String,
    api: Api,
    spec: Value,
}

impl Pod {
    pub fn start(cluster: &Cluster, deployment: &Value) -> Self {
        let api = cluster.within(text(&deployment["metadata"]["namespace"]));
        let spec = deployment["spec"]["template"]["spec"].clone();
        let user = api.account_name(text(&spec["serviceAccountName"]));
        let pod = Self { host: Host::new(cluster), user, api, spec };
        pod.mount_account();
        pod.sync_config_maps();
        pod.host.spawn(pod.command());
        eventually(|| pod.host.status());
        pod
    }

    /// Brings the ConfigMap volumes up to date, as the kubelet does from time to time.
    pub fn sync_config_maps(&self) {
        for (path, volume) in self.mounts() {
            let dir = self.make_dir(path);
            let Some(name) = volume["configMap"]["name"].as_str() else { continue };
            let config_map = self.api.get("ConfigMap", name);
            assert!(!config_map.is_null(), "the pod would wait for ever for the ConfigMap {name}");
            for (key, content) in config_map["data"].as_object().into_iter().flatten() {
                put(&dir.join(key), text(content));
            }
        }
    }

    fn mount_account(&self) {
        let dir = self.make_dir(ACCOUNT_DIR);
        put(&dir.join("token"), &self.api.account(text(&self.spec["serviceAccountName"])).token);
        put(&dir.join("ca.crt"), &self.host.cluster().ca());
        put(&dir.join("namespace"), &self.api.namespace);
    }

    fn command(&self) -> Command {
        let container = &self.spec["containers"][0];
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        put(&self.make_dir("/opt/pintle/bin").join("pintle"), "");
        self.make_dir("/opt/pintle/plugins");
        let writable = self.mounts().filter(|(_, volume)| volume["emptyDir"].is_object()).map(|(path, _)| path);
        let server = self.host.cluster().address();
        let privileged = rustix::process::geteuid().is_root();

        let mut command = Command::new("unshare");
        command.args((!privileged).then_some("--map-root-user"));
        command.args(["--mount", "sh", "-ec", ENTER, "sh", "/opt/pintle/bin/pintle"]);
        command.args(container["args"].as_array().unwrap().iter().map(text));
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.env("KUBERNETES_SERVICE_HOST", server.ip().to_string());
        command.env("KUBERNETES_SERVICE_PORT", server.port().to_string());
        command.env("ROOT", self.make_dir("/")).env("PRIVILEGED", privileged.to_string());
        command.env("BINARY", binary()).env("STOCK", plugin_dir(""));
        command.env("WRITABLE", writable.collect::<Vec<_>>().join(" "));
        command.env("RUN_AS", self.spec["securityContext"]["runAsUser"].to_string());
        command
    }

    /// Each mount's path, with its volume.
    fn mounts(&self) -> impl Iterator<Item = (&str, &Value)> {
        let volumes = self.spec["volumes"].as_array().unwrap();
        self.spec["containers"][0]["volumeMounts"].as_array().unwrap().iter().map(|mount| {
            (text(&mount["mountPath"]), volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap())
        })
    }

    /// Makes a folder in the pod's root, open to its user whatever our umask is.
    fn make_dir(&self, path: &str) -> PathBuf {
        let mut dir = self.host.dir().to_owned();
        for part in ["root"].into_iter().chain(path.split('/').filter(|part| !part.is_empty())) {
            dir.push(part);
            fs::create_dir_all(&dir).unwrap();
            fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
        }
        dir
    }
}

fn put(path: &Path, content: &str) {
    let draft = path.with_file_name(".draft");
    fs::write(&draft, content).unwrap();
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o644)).unwrap();
    fs::rename(draft, path).unwrap();
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
