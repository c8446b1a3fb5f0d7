//! Where a plugin's author works: a folder outside the checkout, with this machine's toolchains.

use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    thread,
    time::Duration,
};

use pintle_testenv::{tether::Tethered, tools};
use tempfile::TempDir;

use crate::rig::*;

/// A build may be cold, and may first wait for another test's.
const BUILD_DEADLINE: Duration = Duration::from_secs(900);

pub struct Desk {
    dir: TempDir,
    /// Holds the user's cache folder and temporary folder.
    machine: TempDir,
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self { dir: TempDir::new().unwrap(), machine: temp_dir() };
        let (cache, compiled) = (desk.machine.path().join("pintle"), scratch("compiled"));
        for dir in [&cache, &compiled, &desk.tmp()] {
            fs::create_dir_all(dir).unwrap();
        }
        symlink(compiled, cache.join("compiled")).unwrap();
        for (number, bin) in tools::environment_dirs().iter().rev().enumerate() {
            symlink(bin.parent().unwrap(), cache.join(format!("environment-{number}"))).unwrap();
        }
        desk
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn tmp(&self) -> PathBuf {
        self.machine.path().join("tmp")
    }

    /// Unlike the rig's commands it keeps the environment, which compilers need.
    pub fn command(&self, program: impl AsRef<OsStr>, dir: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path(dir)).env("XDG_CACHE_HOME", self.machine.path()).env("TMPDIR", self.tmp());
        // Whatever took this for its cluster would fail.
        command.env("KUBECONFIG", self.path("no-such-kubeconfig")).env("KUBECACHEDIR", self.machine.path());
        // A cold build takes a minute, so all tests share one folder. Their projects need different names.
        command.env("CARGO_TARGET_DIR", scratch("workbench")).env("CARGO_NET_OFFLINE", "true");
        command.env("CARGO_TERM_COLOR", "never").env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", self.path(""));
        command
    }

    pub fn pintle(&self, dir: &str, args: &[&str]) -> Output {
        run(self.command(binary(), dir).args(args))
    }

    pub fn new_project(&self, name: &str, kind: &str) {
        self.pintle("", &["new", name, "--kind", kind]).success();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        replace_file(&self.path(file), content);
    }

    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        edit_file(&self.path(file), old, new);
    }

    /// A `pintle` that sees no Rust but a pretended one, with these targets. Its cargo runs this
    /// shell script.
    pub fn with_pretended_rust(&self, release: &str, targets: &[&str], cargo: &str) -> Command {
        let bin = self.path(&unique("rust"));
        fs::create_dir(&bin).unwrap();
        targets.iter().for_each(|target| fs::create_dir(bin.join(target)).unwrap());
        let rustc = format!(r#"[ "$1" = -vV ] && echo 'release: {release}' || echo "{}/$4""#, bin.display());
        for (program, script) in [("rustc", rustc.as_str()), ("cargo", cargo)] {
            // A program that this process has just written may be "busy" in a child that another thread
            // forks meanwhile, so a child writes it.
            let script = format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n");
            run(Command::new("sh").args(["-c", r#"printf %s "$1" > "$0""#]).arg(bin.join(program)).arg(script))
                .success();
            fs::set_permissions(bin.join(program), fs::Permissions::from_mode(0o755)).unwrap();
        }
        let mut command = pintle_command();
        command.current_dir(self.path("")).env("PATH", bin);
        command
    }
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// By rename, as an editor would, so that nothing reads half of it.
pub fn replace_file(path: &Path, content: impl AsRef<[u8]>) {
    let draft = path.with_file_name(".draft");
    fs::write(&draft, content).unwrap();
    fs::rename(draft, path).unwrap();
}

#[track_caller]
pub fn edit_file(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert_eq!(text.matches(old).count(), 1, "{path:?} must have {old:?} once:\n{text}");
    replace_file(path, text.replace(old, new));
}

/// Whether `line` has the parts of `pattern`, in order. `...` separates them, and spacing is free.
pub fn resembles(line: &str, pattern: &str) -> bool {
    let spaced = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let line = spaced(line);
    pattern.split("...").try_fold(line.as_str(), |rest, part| Some(rest.split_once(&spaced(part))?.1)).is_some()
}

/// A `pintle dev`.
pub struct Running {
    process: Tethered,
    logs: TempDir,
    /// How much of the output earlier waits have used up.
    seen: usize,
}

impl Running {
    pub fn start(command: Command) -> Self {
        let logs = temp_dir();
        Self { process: Tethered::spawn(command, &logs.path().join("log")).unwrap(), logs, seen: 0 }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join("log")).unwrap()).into()
    }

    /// Waits for new lines that resemble these, in any order. While it builds, it gets longer.
    #[track_caller]
    pub fn shows(&mut self, patterns: &[&str]) {
        loop {
            eventually_within(BUILD_DEADLINE, || assert!(!self.is_building() || self.process.exit_status().is_some()));
            assert_eq!(self.process.exit_status(), None, "it has stopped");
            let ends = || patterns.iter().map(|pattern| self.end_of_new_line(pattern)).max();
            if let Some(end) = eventually(|| if self.is_building() { None } else { ends() }) {
                self.seen = end;
                return;
            }
        }
    }

    fn is_building(&self) -> bool {
        let output = self.output();
        let count = |words| output.matches(words).count();
        count("s  building") > count("s  built ") + count("the build failed")
    }

    fn end_of_new_line(&self, pattern: &str) -> usize {
        let (output, mut end) = (self.output(), self.seen);
        let found = output[self.seen..].split_inclusive('\n').any(|line| {
            end += line.len();
            resembles(line, pattern)
        });
        assert!(found, "no new line resembles {pattern:?}");
        end
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        send_signal(self.process.id(), signal);
        eventually(|| self.process.exit_status().expect("it still runs"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The output of the running command:\n{}", self.output());
        }
    }
}
