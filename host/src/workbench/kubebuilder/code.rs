//! What a look at the operator's Go code tells, without compiling it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;

use super::notes::Remarks;
use crate::workbench::go_module;

/// Where kubebuilder has put it, now and in its older layout.
const MAIN_FILES: [&str; 2] = ["cmd/main.go", "main.go"];
/// No part of the program.
const OTHER_FOLDERS: [&str; 3] = ["test", "hack", "docs"];

/// The calls that may not work in a component, and what to do.
const OBSTACLES: [(&[&str], &str); 6] = [
    (
        &["source.Channel", "source.Func("],
        "only the cluster's events can wake a component. Watch a kind, or poll with RequeueAfter",
    ),
    (&["mgr.Add("], "a runnable must end. Do periodic work in a reconciler that returns RequeueAfter"),
    (
        &["os.ReadFile(", "os.Open(", "os.OpenFile(", "os.WriteFile(", "os.Create(", "exec.Command"],
        "a component has no files. Use go:embed, config.args or config.env, or read a ConfigMap",
    ),
    (
        &[
            "net.Listen",
            "net.Dial",
            "tls.Dial",
            "ListenAndServe",
            "sql.Open(",
            "grpc.NewClient(",
            "grpc.Dial",
            "http.Transport{",
        ],
        "a component has no sockets. It can send HTTP with http.DefaultClient",
    ),
    (&["http.Get(", "http.Post(", "http.NewRequest"], "add the hosts that it calls to allowedHosts"),
    (
        &["manager.New(", "config.GetConfig", "rest.InClusterConfig(", "clientcmd.Build"],
        "a component's manager must come from ctrl.NewManager, and each config from ctrl.GetConfigOrDie or mgr.GetConfig",
    ),
];

pub struct GoCode {
    /// Relative to the project.
    pub main_file: &'static Path,
    files: Vec<(PathBuf, String)>,
}

impl GoCode {
    pub fn read(project: &Path) -> anyhow::Result<Self> {
        let main_file = MAIN_FILES.map(Path::new).into_iter().find(|file| project.join(file).is_file());
        let main_file =
            main_file.with_context(|| format!("{} has no {}", project.display(), MAIN_FILES.join(" or ")))?;
        let mut files = Vec::new();
        for file in go_module::source_files(project) {
            let relative = file.strip_prefix(project)?;
            if !OTHER_FOLDERS.iter().any(|folder| relative.starts_with(folder)) {
                let code = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
                files.push((relative.to_owned(), code));
            }
        }
        Ok(Self { main_file, files })
    }

    /// The text that one of the manager's options is set to, if the code has it as a literal.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.lines().find_map(|(.., line)| {
            let (_, rest) = line.split_once(name)?;
            let literal = rest.trim_start().strip_prefix([':', '='])?.trim_start().strip_prefix('"')?;
            literal.split_once('"').filter(|(_, after)| !after.trim_start().starts_with('+')).map(|(text, _)| text)
        })
    }

    pub fn note_obstacles(&self, notes: &mut Remarks) {
        for (file, number, line) in self.lines() {
            for (calls, advice) in OBSTACLES {
                if let Some(call) = calls.iter().find(|call| has_call(line, call)) {
                    notes.push(format!(
                        "{}:{number} has {}, but {advice}.",
                        file.display(),
                        call.trim_end_matches('(')
                    ));
                }
            }
        }
    }

    /// Those that are no comments, each with its number.
    fn lines(&self) -> impl Iterator<Item = (&Path, usize, &str)> {
        let lines = self
            .files
            .iter()
            .flat_map(|(file, code)| (1..).zip(code.lines()).map(move |(number, line)| (&**file, number, line)));
        lines.filter(|(.., line)| !line.trim_start().starts_with("//"))
    }
}

/// `videos.Open(` is no `os.Open(`.
fn has_call(line: &str, call: &str) -> bool {
    line.match_indices(call).any(|(at, _)| !line[..at].ends_with(char::is_alphanumeric))
}
