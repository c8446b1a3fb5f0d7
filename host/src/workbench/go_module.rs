//! The files of a Go module.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use include_dir::{Dir, include_dir};

pub static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/go");
pub const SDK_MODULE: &str = "pintle.dev/sdk";

pub fn read_go_mod(project: &Path) -> anyhow::Result<String> {
    fs::read_to_string(project.join("go.mod")).with_context(|| format!("cannot read go.mod in {}", project.display()))
}

/// The end of the module's path, but for a major version.
pub fn project_name(go_mod: &str) -> Option<&str> {
    let path = go_mod.lines().find_map(|line| line.trim().strip_prefix("module"))?.split_whitespace().next()?;
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
    let mut parts = path.trim_matches('"').rsplit('/');
    parts.clone().find(|part| !is_version(part)).or(parts.next())
}

/// The version of a module that it requires.
pub fn required<'a>(go_mod: &'a str, module: &str) -> Option<&'a str> {
    go_mod.lines().find_map(|line| {
        let mut words = line.split_whitespace().skip_while(|word| *word == "require");
        (words.next() == Some(module)).then(|| words.next()).flatten().filter(|version| version.starts_with('v'))
    })
}

/// The module's own, without its tests, in order.
pub fn source_files(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if !entry.file_type().is_ok_and(|it| it.is_dir()) {
            files.extend(Some(path).filter(|_| name.ends_with(".go") && !name.ends_with("_test.go")));
        } else if !name.starts_with('.') && !["vendor", "testdata"].contains(&&*name) && !path.join("go.mod").exists() {
            files.extend(source_files(&path));
        }
    }
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_is_named_after_the_end_of_its_module_path() {
        for (go_mod, name) in [
            ("module greeter\n", Some("greeter")),
            ("// module old\nmodule \"example.com/a/greeter/v2\" // now\n", Some("greeter")),
            ("module v2", Some("v2")),
            ("go 1.26", None),
        ] {
            assert_eq!(project_name(go_mod), name);
        }
    }

    #[test]
    fn a_requirement_is_found_alone_and_in_a_block() {
        let go_mod = "replace (\r\n\ta => ../a\r\n)\r\nrequire a v1.2.3\r\nrequire (\r\n\tb/c v0.1.0 // indirect\r\n)";
        assert_eq!(["a", "b/c", "b"].map(|module| required(go_mod, module)), [Some("v1.2.3"), Some("v0.1.0"), None]);
    }
}
