//! Child processes that do not outlive their parent.

use std::{
    fs::File,
    io,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
};

/// A child that is killed when this is dropped and, on Linux, when this process dies in any way.
pub struct Tethered {
    child: Child,
    /// Keeps alive the thread that spawned the child.
    _anchor: mpsc::Sender<()>,
}

impl Tethered {
    /// Starts the command, with its output appended to the file `log`.
    pub fn spawn(mut command: Command, log: &Path) -> io::Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        #[cfg(target_os = "linux")]
        die_with_parent(&mut command);

        // The kernel signals the child when the spawning *thread* ends, and the caller's may end
        // long before the process does. So each child gets a thread that lasts as long as it.
        let (anchor, dropped) = mpsc::channel();
        let (report, spawned) = mpsc::channel();
        thread::Builder::new().name("tether".into()).spawn(move || {
            let _ = report.send(command.spawn());
            let _ = dropped.recv();
        })?;
        Ok(Self { child: spawned.recv().map_err(io::Error::other)??, _anchor: anchor })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // Both fail only if the child is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(target_os = "linux")]
fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

    let parent = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // If the parent died before the line above, no signal will come.
        if getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(())
    };
    // SAFETY: between fork and exec, `arm` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arm) };
    // Ctrl-C is for the parent, which then ends its children in order.
    command.process_group(0);
}
