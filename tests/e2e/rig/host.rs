//! The real `pintle` binary, run as a user would run it.

use std::{
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    thread,
};

use parking_lot::Mutex;
use pintle_testenv::tether::Tethered;
use tempfile::TempDir;

use super::{
    Cluster, Component, Metrics, Output, Proxy, Requests, Signal, User, Value, api::fetch, eventually, pintle_command,
    plugin_dir, released, scratch_dir, send_signal, temp_dir, unique,
};

/// A `pintle run` with its own user, plugin directory and cache directory. It is killed when
/// dropped, and if the test has failed, it prints the end of its log and leaves its files.
pub struct Host {
    cluster: Cluster,
    user: User,
    dir: TempDir,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
    process: Mutex<Option<Tethered>>,
}

/// Setting up. Files may be written before or after `start`.
impl Host {
    /// A host that has not started yet, whose user may do anything.
    pub fn new(cluster: &Cluster) -> Self {
        Self::as_user(cluster, cluster.unrestricted_user())
    }

    pub fn as_user(cluster: &Cluster, user: User) -> Self {
        let host = Self {
            cluster: cluster.clone(),
            user,
            dir: temp_dir(),
            args: Vec::new(),
            env: Vec::new(),
            process: Mutex::new(None),
        };
        // Compiling is the dearest part of most tests, so all hosts and all runs share the results.
        let compiled = scratch_dir().join("compiled");
        for dir in [&compiled, &host.plugins(), &host.cache_dir()] {
            fs::create_dir_all(dir).unwrap();
        }
        symlink(compiled, host.cache_dir().join("compiled")).unwrap();
        fs::write(host.kubeconfig(), cluster.kubeconfig(&host.user)).unwrap();
        host
    }

    /// Adds flags. Write `--flag=value` to replace one of the rig's own.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(Into::into));
        self
    }

    /// Shortens one of the host's timers.
    pub fn timer(self, name: &str, duration: &str) -> Self {
        self.args(&["--timer", &format!("{name}={duration}")])
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Reaches the API server by way of a fault proxy.
    pub fn through(self, proxy: &Proxy) -> Self {
        fs::write(self.kubeconfig(), proxy.kubeconfig(&self.user)).unwrap();
        self
    }

    /// Starts with an empty compile cache, which no other host sees.
    pub fn private_cache(self) -> Self {
        fs::remove_file(self.cache_dir().join("compiled")).unwrap();
        self
    }

    /// Starts the host, and waits until it answers.
    pub fn start(self) -> Self {
        self.restart();
        self
    }
}

/// Its files.
impl Host {
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn plugins(&self) -> PathBuf {
        self.dir().join("plugins")
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.dir().join("cache")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join("kubeconfig")
    }

    /// Puts a file in the plugin directory, all at once.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let draft = self.dir().join(unique("draft"));
        fs::write(&draft, content).unwrap();
        fs::rename(draft, self.plugins().join(name)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.plugins().join(name)).unwrap();
    }

    /// Writes `NAME.yaml`: a Controller with this spec.
    pub fn write_manifest(&self, name: &str, spec: &Value) {
        let manifest = serde_json::json!({
            "apiVersion": "pintle.dev/v1alpha1",
            "kind": "Controller",
            "metadata": {"name": name},
            "spec": spec,
        });
        // JSON is YAML too.
        self.write(&format!("{name}.yaml"), format!("{manifest:#}"));
    }

    /// Installs a stock plugin or an example: its CRDs, its components, and as `NAME.yaml` its manifest, once
    /// `edit` has seen the spec.
    pub fn install(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        self.install_from(&plugin_dir(name), name, edit);
    }

    /// The same, as the first release shipped it.
    pub fn install_released(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        self.install_from(&released(name), name, edit);
    }

    fn install_from(&self, from: &Path, name: &str, edit: impl FnOnce(&mut Value)) {
        if from.join("crds").exists() {
            self.cluster.apply(from.join("crds"));
        }
        for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let file_name = file.file_name().into_string().unwrap();
            if file_name.ends_with(".wasm") {
                self.write(&file_name, Component::at(&file.path()).precompiled());
            }
        }
        let mut manifest = super::yaml(&fs::read_to_string(from.join("controller.yaml")).unwrap());
        edit(&mut manifest["spec"]);
        self.write_manifest(name, &manifest["spec"]);
    }
}

/// Its process.
impl Host {
    /// The command that `start` runs.
    pub fn command(&self) -> Command {
        let mut command = pintle_command();
        command.arg("run").current_dir(self.dir());
        let defaults: [(_, OsString); 7] = [
            ("--plugins=", self.plugins().into()),
            ("--kubeconfig=", self.kubeconfig().into()),
            ("--cache-dir=", self.cache_dir().into()),
            ("--log-format=", "json".into()),
            ("--admin-bind-address=", "127.0.0.1:0".into()),
            ("--metrics-bind-address=", "127.0.0.1:0".into()),
            ("--health-probe-bind-address=", "127.0.0.1:0".into()),
        ];
        for (flag, value) in defaults {
            let given = |arg: &OsString| arg.to_string_lossy().starts_with(flag);
            if !self.args.iter().any(given) {
                command.arg(flag.trim_end_matches('=')).arg(value);
            }
        }
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }

    /// The same command, once a shell has run `prelude`, such as `ulimit -n 64`.
    pub fn command_after(&self, prelude: &str) -> Command {
        let (usual, mut shell) = (self.command(), Command::new("sh"));
        shell.args(["-c", &format!(r#"{prelude} && exec "$0" "$@""#)]).arg(usual.get_program()).args(usual.get_args());
        shell
            .current_dir(self.dir())
            .env_clear()
            .envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell
    }

    /// Kills the host if it runs, starts it with a fresh log, and waits until it answers.
    pub fn restart(&self) {
        self.spawn(self.command());
        let exit = eventually(|| {
            let exit = self.exit_status();
            if exit.is_none() {
                self.status();
            }
            exit
        });
        assert_eq!(exit, None, "the host stopped as it started");
    }

    /// The same with any command, and without waiting.
    pub fn spawn(&self, command: Command) {
        self.kill();
        if self.log_file().exists() {
            fs::rename(self.log_file(), self.dir().join(unique("log"))).unwrap();
        }
        *self.process.lock() = Some(Tethered::spawn(command, &self.log_file()).unwrap());
    }

    /// Fails if the host has stopped.
    #[track_caller]
    pub fn pid(&self) -> u32 {
        assert_eq!(self.exit_status(), None, "the host has stopped");
        self.process.lock().as_ref().unwrap().id()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        send_signal(self.pid(), signal);
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_for_exit()
    }

    /// As `kill -9`.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    pub fn wait_for_exit(&self) -> ExitStatus {
        eventually(|| self.exit_status().expect("the host still runs"))
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        let mut process = self.process.lock();
        process.as_mut().expect("no host was started").exit_status()
    }
}

/// What it tells.
impl Host {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn user(&self) -> &User {
        &self.user
    }

    /// What the API server has seen from this host, over all its restarts.
    pub fn requests(&self) -> Requests {
        self.cluster.requests_by(&[&self.user.name])
    }

    /// All output since the last start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into()
    }

    /// The JSON log lines that contain each of the parts.
    pub fn log_lines(&self, parts: &[&str]) -> Vec<Value> {
        let log = self.log();
        log.lines()
            .filter(|line| parts.iter().all(|part| line.contains(part)))
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// Waits for a log line that contains each of the parts.
    pub fn wait_for_log(&self, parts: &[&str]) -> Value {
        eventually(|| {
            let line = self.log_lines(parts).into_iter().next();
            line.unwrap_or_else(|| panic!("no log line has {parts:?}"))
        })
    }

    /// Where `admin`, `metrics` or `health` listens.
    pub fn address(&self, endpoint: &str) -> String {
        let endpoint = format!(r#""endpoint":"{endpoint}""#);
        let line = self.wait_for_log(&[r#""message":"listening""#, &endpoint]);
        line["address"].as_str().unwrap().into()
    }

    /// The code and body that `admin`, `metrics` or `health` answers with.
    pub fn get(&self, endpoint: &str, path: &str) -> (u16, String) {
        let url = format!("http://{}{path}", self.address(endpoint));
        fetch(self.cluster.client().get(url)).unwrap()
    }

    /// What `pintle status -o json` prints.
    pub fn status(&self) -> Value {
        let (code, body) = self.get("admin", "/v1/status");
        assert_eq!(code, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// One controller's entry in the status, or `null`.
    pub fn controller(&self, name: &str) -> Value {
        let status = self.status();
        let mut controllers = status["controllers"].as_array().unwrap().iter();
        let found = controllers.find(|controller| controller["name"] == name);
        found.cloned().unwrap_or_default()
    }

    /// The first informer on a resource such as `widgets` in the status, or `null`.
    pub fn informer(&self, resource: &str) -> Value {
        let status = self.status();
        let mut informers = status["informers"].as_array().unwrap().iter();
        informers.find(|informer| informer["resource"] == resource).cloned().unwrap_or_default()
    }

    pub fn wait_until_ready(&self, name: &str) -> Value {
        eventually(|| {
            let controller = self.controller(name);
            assert_eq!(controller["ready"], true, "{name}: {controller:#}");
            controller
        })
    }

    /// Waits until the controller is ready, with this reconciler.
    pub fn wait_until_running(&self, name: &str, reconciler: &Component) {
        let digest = reconciler.digest();
        eventually(|| assert_eq!(self.wait_until_ready(name)["digest"], digest));
    }

    /// Waits until the controller is not ready, and its message contains each of the parts.
    pub fn wait_for_problem(&self, name: &str, parts: &[&str]) -> Value {
        eventually(|| {
            let controller = self.controller(name);
            assert_eq!(controller["ready"], false, "{name}: {controller:#}");
            super::assert_contains(controller["message"].clone(), parts);
            controller
        })
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.get("metrics", "/metrics").1)
    }

    /// Runs a subcommand that asks this host, such as `["status"]`.
    pub fn ask(&self, args: &[&str]) -> Output {
        super::run(&mut self.command_to_ask(args))
    }

    /// The same for one that goes on.
    pub fn command_to_ask(&self, args: &[&str]) -> Command {
        let mut command = pintle_command();
        command.args(args).args(["--admin", &self.address("admin")]);
        command
    }

    fn log_file(&self) -> PathBuf {
        self.dir().join("log")
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let exit = self.process.get_mut().take().and_then(|mut p| p.exit_status());
        if thread::panicking() {
            self.dir.disable_cleanup(true);
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(30)..].join("\n");
            eprintln!("The end of {}:\n{tail}", self.log_file().display());
            if let Some(exit) = exit {
                eprintln!("That host had stopped: {exit}");
            }
        }
    }
}
