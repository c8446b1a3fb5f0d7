//! The forms in which a test may write objects.

use std::{fs, path::PathBuf};

use super::{Value, json};

/// Parses one YAML document.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub fn documents(text: &str) -> Vec<Value> {
    text.objects()
}

pub fn controller(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "pintle.dev/v1alpha1", "kind": "Controller", "metadata": {"name": name}, "spec": spec})
}

/// What `Api::apply` takes: a JSON value, YAML text, or the path of a YAML file or of a folder.
pub trait Objects {
    fn objects(&self) -> Vec<Value>;
}

impl Objects for Value {
    fn objects(&self) -> Vec<Value> {
        vec![self.clone()]
    }
}

impl Objects for str {
    fn objects(&self) -> Vec<Value> {
        // Text in a test is indented, but YAML wants each `---` at the start of its line.
        let lines = self.lines().filter(|line| !line.trim().is_empty());
        let indent = lines.map(|line| line.len() - line.trim_start().len()).min();
        let margin = " ".repeat(indent.unwrap_or(0));
        let text = format!("\n{self}").replace(&format!("\n{margin}"), "\n");
        serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl Objects for String {
    fn objects(&self) -> Vec<Value> {
        self.as_str().objects()
    }
}

impl Objects for PathBuf {
    fn objects(&self) -> Vec<Value> {
        let Ok(entries) = fs::read_dir(self) else {
            let text = fs::read_to_string(self);
            return text.unwrap_or_else(|e| panic!("{self:?}: {e}")).objects();
        };
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|end| end == "yaml"));
        files.sort();
        files.iter().flat_map(Objects::objects).collect()
    }
}

impl<T: Objects + ?Sized> Objects for &T {
    fn objects(&self) -> Vec<Value> {
        T::objects(self)
    }
}
