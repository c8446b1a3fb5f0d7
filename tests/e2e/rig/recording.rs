//! `pintle record` and `pintle replay`, as a user runs them.

use std::{fs, path::PathBuf};

use super::{Component, Host, Output, Value, assert_contains, pintle, scratch_dir, temp_dir, unique};

/// A predicate that passes nothing, so that a key runs only when it is recorded.
pub const MUTE: &str =
    "{builtin: label-selector, config: {selector: nobody-has-this}, kinds: [{group: '*', kind: '*'}]}";

pub struct Recorded(pub PathBuf);

impl Host {
    /// `args` are the controller, the key and any flags.
    #[track_caller]
    pub fn record(&self, args: &[&str]) -> Recorded {
        let file = self.dir().join(unique("recording"));
        self.ask(&[&["record", "--file", file.to_str().unwrap()], args].concat()).success();
        Recorded(file)
    }
}

impl Recorded {
    pub fn text(&self) -> String {
        fs::read_to_string(&self.0).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    pub fn replay(&self, plugin: &Component, flags: &[&str]) -> Output {
        let dir = temp_dir();
        let wasm = dir.path().join("plugin.wasm");
        fs::write(&wasm, plugin).unwrap();
        let [file, wasm, cache] = [&*self.0, &*wasm, scratch_dir()].map(|path| path.to_str().unwrap());
        pintle(&[&["replay", file, "--plugin", wasm, "--cache-dir", cache], flags].concat())
    }

    /// Asserts that it holds each of these calls, and that the plugin makes them all again.
    #[track_caller]
    pub fn assert_replays(&self, plugin: &Component, calls: &[&str]) {
        let recording = self.json();
        let made: Vec<_> = recording["calls"].as_array().unwrap().iter().map(|it| &it["call"]).collect();
        assert!(calls.iter().all(|call| made.iter().any(|made| made == call)), "{made:?} lacks one of {calls:?}");
        assert_contains(self.replay(plugin, &[]).success(), &["on the recorded plugin", "Identical"]);
    }
}
