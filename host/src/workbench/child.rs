//! Runs a build tool, and leaves none of its processes behind.

use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process_group};

/// Gives the command's standard output. Its standard error is ours.
///
/// Dropping the future kills the command and all that it started. Ctrl-C does not reach them, so
/// the caller must listen for it.
pub async fn output_of(command: Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0);
    let child = command.spawn().with_context(|| format!("could not start {program}"))?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let output = child.wait_with_output().await;
    group.0 = None;
    let output = output.with_context(|| format!("could not wait for {program}"))?;
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// None once its leader has been waited for, since the number may then be another's.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // This fails only if all of them are gone already.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
