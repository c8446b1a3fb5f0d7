//! A real control plane on loopback, for trying things out and for tests.
//!
//! It is etcd and kube-apiserver, and if asked, kube-controller-manager for garbage collection.
//! There are no nodes, so Pods never run. The programs come from `KUBEBUILDER_ASSETS`, `PATH`, or
//! an environment that `make` installed.

mod credentials;
mod error;
mod flags;
pub mod port;
mod server;
mod site;
pub mod tether;
pub mod tools;

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

pub use credentials::User;
pub use error::Error;
use error::START_TIMEOUT;
use server::{Program, ServerProcess};
use site::{Site, private_dir_in};
use tempfile::TempDir;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Options {
    /// Collect garbage, finish deleting namespaces, make default ServiceAccounts and aggregate
    /// ClusterRoles. Off by default, as it costs a few more seconds of CPU.
    pub controller_manager: bool,
    /// Have it also make ReplicaSets, Jobs and Pods from the objects that own them.
    pub workloads: bool,
    /// Who may sign in, besides the administrator.
    pub users: Vec<User>,
    /// Record every request but those of the administrator and of the control plane itself.
    pub audit: bool,
    /// Where to make the cluster's folder. The default is the system's temporary directory.
    pub parent_dir: Option<PathBuf>,
}

/// A running control plane. Dropping it ends the servers and removes their files. On Linux the
/// servers also end if this process is killed.
pub struct DevCluster {
    // Fields drop in order: each server goes before the one that it depends on, and the folder last.
    controller_manager: Option<ServerProcess>,
    api_server: Option<ServerProcess>,
    etcd: Option<ServerProcess>,
    site: Site,
    controllers: Vec<&'static str>,
    client: reqwest::Client,
}

/// They stop when this is dropped.
pub struct Controllers {
    _server: ServerProcess,
    _dir: TempDir,
}

pub struct EtcdSnapshot(TempDir);

impl DevCluster {
    /// Starts the servers, and returns once they are ready for use.
    pub async fn start(options: Options) -> Result<Self, Error> {
        // A missing program should be reported at once, not after the others have started.
        Program::ETCD.find()?;
        Program::API_SERVER.find()?;
        if options.controller_manager {
            Program::CONTROLLER_MANAGER.find()?;
        }

        let site = Site::new(&options.parent_dir.clone().unwrap_or_else(std::env::temp_dir), options.audit)?;
        flags::files(&site, &options.users).iter().try_for_each(|(name, content)| site.write(name, content))?;
        let workloads = flags::WORKLOAD_CONTROLLERS.into_iter().filter(|_| options.workloads);
        let mut cluster = Self {
            controllers: flags::BASIC_CONTROLLERS.into_iter().chain(workloads).collect(),
            controller_manager: None,
            api_server: None,
            client: https_client(&site.credentials.ca)?,
            etcd: None,
            site,
        };
        cluster.start_etcd().await?;
        cluster.start_api_server().await?;
        if options.controller_manager {
            cluster.start_controller_manager().await?;
        }
        Ok(cluster)
    }

    async fn start_etcd(&mut self) -> Result<(), Error> {
        self.etcd = Some(ServerProcess::start(Program::ETCD, flags::etcd(&self.site), self.dir())?);
        self.wait_for(Program::ETCD, &format!("http://{}/health", self.etcd_address())).await
    }

    /// Copies etcd's files as they would be after a crash.
    pub fn snapshot_etcd(&self) -> Result<EtcdSnapshot, Error> {
        let snapshot = || {
            let (etcd, dir) = (self.etcd.as_ref().ok_or(io::ErrorKind::NotFound)?, private_dir_in(self.dir())?);
            etcd.paused(|| copy_dir(&self.dir().join(flags::ETCD_DATA), dir.path()))?;
            Ok(EtcdSnapshot(dir))
        };
        snapshot().map_err(Error::io("copy etcd's data"))
    }

    /// Stops the API server, puts etcd back to the snapshot with its revision, and starts both again.
    pub async fn restore_etcd(&mut self, snapshot: EtcdSnapshot) -> Result<(), Error> {
        (self.api_server, self.etcd) = (None, None);
        let data = self.dir().join(flags::ETCD_DATA);
        let replaced = fs::remove_dir_all(&data).and_then(|()| fs::rename(snapshot.0.path(), &data));
        replaced.map_err(Error::io("replace etcd's data"))?;
        self.start_etcd().await?;
        self.start_api_server().await
    }

    /// Ends the API server without warning. etcd keeps the data.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Starts the API server, or restarts it, on the same address.
    pub async fn start_api_server(&mut self) -> Result<(), Error> {
        self.stop_api_server();
        let program = Program::API_SERVER;
        let flags = flags::api_server(&self.site);
        self.api_server = Some(ServerProcess::start(program, flags, self.dir())?);
        for path in ["readyz", "api/v1/namespaces/default"] {
            let url = format!("{}/{path}", self.url());
            self.wait_for(program, &url).await?;
        }
        Ok(())
    }

    /// Starts kube-controller-manager, or restarts it. A restart does not wait for it to be ready.
    pub async fn start_controller_manager(&mut self) -> Result<(), Error> {
        self.controller_manager = None;
        let program = Program::CONTROLLER_MANAGER;
        let flags = flags::controller_manager(&self.site, &self.controllers);
        self.controller_manager = Some(ServerProcess::start(program, flags, self.dir())?);
        // It serves no port, so its first piece of work is the sign that it runs.
        let path = "api/v1/namespaces/default/serviceaccounts/default";
        let url = format!("{}/{path}", self.url());
        self.wait_for(program, &url).await
    }

    /// Runs more of kube-controller-manager's controllers, such as `job`. It does not wait for them.
    pub fn run_controllers(&self, names: &[&str]) -> Result<Controllers, Error> {
        let dir = private_dir_in(self.dir()).map_err(Error::io("make a folder for the controllers"))?;
        let flags = flags::controller_manager(&self.site, names);
        Ok(Controllers { _server: ServerProcess::start(Program::CONTROLLER_MANAGER, flags, dir.path())?, _dir: dir })
    }

    /// Returns only if a server stops by itself.
    pub async fn failure(&mut self) -> Error {
        loop {
            if let Err(error) = self.check_running() {
                return error;
            }
            tokio::time::sleep(POLL_INTERVAL * 5).await;
        }
    }

    /// The API server's address.
    pub fn address(&self) -> SocketAddr {
        self.site.api_port.address()
    }

    pub fn url(&self) -> String {
        self.site.url()
    }

    /// Where etcd serves its clients, in plain HTTP.
    pub fn etcd_address(&self) -> SocketAddr {
        self.site.etcd_port.address()
    }

    /// The certificate, in PEM, of the authority that signed the API server's.
    pub fn ca(&self) -> &str {
        &self.site.credentials.ca
    }

    /// A user who may do anything.
    pub fn admin(&self) -> &User {
        &self.site.credentials.admin
    }

    /// The text of a kubeconfig for this cluster. It refers to no file.
    pub fn kubeconfig(&self, user: &User) -> String {
        self.site.credentials.kubeconfig(&self.url(), user)
    }

    /// A certificate and its key, in PEM, with which the API server takes a client for this user.
    pub fn client_certificate(&self, user: &User) -> Result<(String, String), Error> {
        Ok(self.site.credentials.client_certificate(user)?)
    }

    /// A client that trusts the API server. It sends no credentials by itself.
    pub fn client(&self) -> &reqwest::Client {
        &self.client
    }

    /// The audit log, one JSON event a line, if [`Options::audit`] asked for it.
    pub fn audit_log(&self) -> Option<PathBuf> {
        self.site.audit.then(|| self.dir().join(flags::AUDIT_LOG))
    }

    /// The folder with the servers' data and logs.
    pub fn dir(&self) -> &Path {
        self.site.dir.path()
    }

    fn check_running(&mut self) -> Result<(), Error> {
        let mut servers = self.etcd.iter_mut().chain(&mut self.api_server).chain(&mut self.controller_manager);
        servers.try_for_each(ServerProcess::check_running)
    }

    async fn wait_for(&mut self, program: Program, url: &str) -> Result<(), Error> {
        let deadline = tokio::time::Instant::now() + START_TIMEOUT;
        while tokio::time::Instant::now() < deadline {
            self.check_running()?;
            let request = self.client.get(url).bearer_auth(&self.admin().token);
            let answer = request.timeout(Duration::from_secs(5)).send().await;
            if answer.is_ok_and(|response| response.status().is_success()) {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Err(Error::NotReady { program: program.name, log_tail: program.log_tail(self.dir()) })
    }
}

fn copy_dir(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    from.read_dir()?.try_for_each(|entry| {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() { copy_dir(&from, &to) } else { fs::copy(from, to).map(drop) }
    })
}

fn https_client(ca: &str) -> Result<reqwest::Client, reqwest::Error> {
    // This fails only if the process has a provider already, which serves as well.
    #[expect(deprecated, reason = "ring is the provider that this build has")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().tls_certs_only([reqwest::Certificate::from_pem(ca.as_bytes())?]).no_proxy().build()
}
