//! One process of the control plane: finding its program, starting it, and telling why it stopped.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::{Error, tether::Tethered, tools};

const TAIL_LINES: usize = 15;

#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    conda_package: &'static str,
}

impl Program {
    pub const ETCD: Self = Self { name: "etcd", conda_package: "etcd" };
    pub const API_SERVER: Self = Self { name: "kube-apiserver", conda_package: "kubernetes-server" };
    pub const CONTROLLER_MANAGER: Self = Self { name: "kube-controller-manager", conda_package: "kubernetes-server" };

    pub fn find(self) -> Result<PathBuf, Error> {
        let assets = env::var_os("KUBEBUILDER_ASSETS").filter(|dir| !dir.is_empty());
        let dirs = assets.map(PathBuf::from).into_iter().chain(tools::path_dirs()).chain(tools::environment_dirs());
        tools::find(self.name, dirs).ok_or(Error::Missing { program: self.name, package: self.conda_package })
    }

    pub fn log_tail(self, dir: &Path) -> String {
        let log = fs::read(self.log_in(dir)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn log_in(self, dir: &Path) -> PathBuf {
        dir.join(format!("{}.log", self.name))
    }
}

/// Ends when dropped.
pub struct ServerProcess {
    program: Program,
    process: Tethered,
    dir: PathBuf,
}

impl ServerProcess {
    pub fn start(program: Program, flags: Vec<String>, dir: &Path) -> Result<Self, Error> {
        let executable = program.find()?;
        let mut command = Command::new(&executable);
        command.args(flags).current_dir(dir);
        // The user's ETCD_* and proxy settings are meant for other servers than these.
        command.env_clear();
        // Trades memory for CPU.
        command.env("GOGC", "200");
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let process = Tethered::spawn(command, &program.log_in(dir))
            .map_err(Error::io(format!("start {}", executable.display())))?;
        Ok(Self { program, process, dir: dir.to_owned() })
    }

    /// Runs `action` while the process stands still.
    pub fn paused<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let pid = Pid::from_raw(self.process.id() as i32).ok_or(io::ErrorKind::NotFound)?;
        kill_process(pid, Signal::STOP)?;
        let outcome = waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).map_err(Into::into).and_then(|_| action());
        kill_process(pid, Signal::CONT)?;
        outcome
    }

    pub fn check_running(&mut self) -> Result<(), Error> {
        match self.process.exit_status() {
            None => Ok(()),
            Some(status) => {
                Err(Error::Exited { program: self.program.name, status, log_tail: self.program.log_tail(&self.dir) })
            }
        }
    }
}
