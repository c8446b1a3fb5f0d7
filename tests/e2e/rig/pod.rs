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

use super::{Api, Cluster, Host, Registry, Value, binary, eventually, plugin_dir, run};

const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Runs in a mount namespace of its own, so none of this shows outside it. With no image, the machine's files stand in.
const ENTER: &str = r#"
    mount --bind "$ROOT" "$ROOT"
    for dir in dev proc ${BINARY:+bin lib lib64 sbin usr}; do
        [ ! -e "/$dir" ] || { mkdir -p "$ROOT/$dir"; mount --rbind "/$dir" "$ROOT/$dir"; }
    done
    if [ -n "${BINARY:-}" ]; then
        mount --bind "$BINARY" "$ROOT/opt/pintle/bin/pintle"
        mount --bind "$STOCK" "$ROOT/opt/pintle/plugins"
    fi
    for dir in $WRITABLE; do mount -t tmpfs tmpfs "$ROOT$dir"; done
    # Root drops its rights inside, with a setpriv that brings its own libraries and lends them to nothing else.
    setpriv=$(command -v setpriv)
    mkdir -p "$ROOT/.setpriv"
    cp "$setpriv" $(ldd "$setpriv" | grep -o '/[^ ]*') "$ROOT/.setpriv"
    mount -o remount,bind,ro "$ROOT"
    if [ "$PRIVILEGED" = true ]; then
        exec chroot "$ROOT" "/.setpriv/$(ls "$ROOT/.setpriv" | grep ^ld-)" --library-path /.setpriv /.setpriv/setpriv \
            --reuid="$RUN_AS" --regid="$RUN_AS" --clear-groups --no-new-privs --pdeathsig=KILL "$@"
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
        let pod = Self::prepare(cluster, deployment);
        put(&pod.make_dir("/opt/pintle/bin").join("pintle"), "");
        pod.make_dir("/opt/pintle/plugins");
        put(&pod.make_dir("/etc/ssl/certs").join("ca-certificates.crt"), &cluster.ca());
        let mut command = pod.command("/opt/pintle/bin/pintle");
        command.env("BINARY", binary()).env("STOCK", plugin_dir(""));
        pod.run(command)
    }

    /// Pulls the Deployment's image, and runs its entrypoint with no file of this machine's.
    pub fn from_image(cluster: &Cluster, deployment: &Value, registry: &Registry) -> Self {
        let pod = Self::prepare(cluster, deployment);
        let layout = pod.host.dir().join("image");
        let mut pull = registry.client("registry-clients", "oras");
        pull.args(["cp", "--to-oci-layout", text(&pod.spec["containers"][0]["image"])]).arg(&layout);
        run(pull.arg("--from-ca-file").arg(registry.ca_file())).success();

        let blob = |descriptor: &Value| layout.join("blobs").join(text(&descriptor["digest"]).replace(':', "/"));
        let read = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
        let manifest = read(blob(&read(layout.join("index.json"))["manifests"][0]));
        for layer in manifest["layers"].as_array().unwrap() {
            run(Command::new("tar").arg("-xpzf").arg(blob(layer)).arg("-C").arg(pod.make_dir("/"))).success();
        }
        let config = read(blob(&manifest["config"]))["config"].take();
        let user = &pod.spec["securityContext"]["runAsUser"];
        assert_eq!(config["User"], format!("{user}:{user}"));
        let command = pod.command(text(&config["Entrypoint"][0]));
        pod.run(command)
    }

    fn prepare(cluster: &Cluster, deployment: &Value) -> Self {
        let api = cluster.within(text(&deployment["metadata"]["namespace"]));
        let spec = deployment["spec"]["template"]["spec"].clone();
        let user = api.account_name(text(&spec["serviceAccountName"]));
        let pod = Self { host: Host::new(cluster), user, api, spec };
        pod.mount_account();
        pod.sync_config_maps();
        pod
    }

    fn run(self, command: Command) -> Self {
        self.host.spawn(command);
        eventually(|| self.host.status());
        self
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

    fn command(&self, entrypoint: &str) -> Command {
        let container = &self.spec["containers"][0];
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        let writable = self.mounts().filter(|(_, volume)| volume["emptyDir"].is_object()).map(|(path, _)| path);
        let server = self.host.cluster().address();
        let privileged = rustix::process::geteuid().is_root();

        let mut command = Command::new("unshare");
        command.args((!privileged).then_some("--map-root-user"));
        command.args(["--mount", "sh", "-ec", ENTER, "sh", entrypoint]);
        command.args(container["args"].as_array().unwrap().iter().map(text));
        // The pod shares this machine's network, so its listeners move to free ports on loopback.
        command.args(
            ["metrics", "health-probe", "admin"].map(|endpoint| format!("--{endpoint}-bind-address=127.0.0.1:0")),
        );
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.env("KUBERNETES_SERVICE_HOST", server.ip().to_string());
        command.env("KUBERNETES_SERVICE_PORT", server.port().to_string());
        command.env("ROOT", self.make_dir("/")).env("PRIVILEGED", privileged.to_string());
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
