//! A shell at a desk.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::desk::Desk;
use crate::rig::*;

/// A shell whose variables and directory last from one command to the next.
pub struct Terminal<'a> {
    desk: &'a Desk,
    state: PathBuf,
}

impl<'a> Terminal<'a> {
    pub fn open(desk: &'a Desk) -> Self {
        let state = desk.path(&unique(".terminal"));
        fs::write(&state, "").unwrap();
        Self { desk, state }
    }

    pub fn command(&self, line: &str) -> Command {
        let script = format!("set -e; source \"$0\"\n{line}\n{{ export -p; printf 'cd %q' \"$PWD\"; }} > \"$0\"");
        let mut bash = self.desk.command("bash", "");
        bash.args(["-c", &script]).arg(&self.state);
        bash
    }

    pub fn run(&self, line: &str) -> String {
        let output = run(&mut self.command(line));
        assert!(output.status.success(), "`{line}` failed:\n{}{}", output.stdout, output.stderr);
        output.stdout
    }

    pub fn dir(&self) -> PathBuf {
        Path::new(self.run("pwd").trim_end()).into()
    }
}
