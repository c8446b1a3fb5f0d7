//! Commands that run to their end.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitStatus},
};

use super::{binary, checkout, run_dir, temp_dir};

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// The standard error of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.status.success(), "{self:#?}");
        self.stderr
    }
}

pub fn pintle(args: &[&str]) -> Output {
    run(pintle_command().args(args))
}

/// `pintle rbac` on this manifest.
pub fn rbac(manifest: impl ToString, args: &[&str]) -> Output {
    let dir = temp_dir();
    let path = dir.path().join("controller.yaml");
    fs::write(&path, manifest.to_string()).unwrap();
    run(pintle_command().arg("rbac").arg(path).args(args))
}

/// The binary under test, kept from the developer's own kubeconfig, caches and settings.
pub fn pintle_command() -> Command {
    let mut command = Command::new(binary());
    command.env_clear().env("HOME", run_dir());
    command.env("TMPDIR", run_dir());
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    // Under `nohup` it would inherit an ignored SIGHUP.
    // SAFETY: between fork and exec it makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGHUP, libc::SIG_DFL))) };
    command
}

/// A program from a file in tests/e2e/environments, which is installed at its first use.
pub fn installed(environment: &str, program: &str) -> Command {
    let mut find = Command::new(checkout().join("scripts/environment"));
    let prefix = run(find.arg(format!("tests/e2e/environments/{environment}.yml"))).success();
    Command::new(Path::new(prefix.trim()).join("bin").join(program))
}

#[track_caller]
pub fn run(command: &mut Command) -> Output {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("could not run {command:?}: {error}"));
    Output {
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}
