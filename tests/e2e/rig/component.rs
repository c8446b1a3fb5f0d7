//! The plugins and fixtures, each built when a test first asks for it.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{checkout, pintle_command, run, scratch_dir, temp_dir};

/// Each fixture keeps this in its data, and reports the digits as its version.
const VERSION_MARK: &str = "fixture-version:0000";

/// The bytes of a `.wasm` file.
#[derive(Clone)]
pub struct Component(Vec<u8>);

/// A stock plugin's or an example's folder, as `make dist` ships it.
pub fn plugin_dir(name: &str) -> PathBuf {
    let is_example = checkout().join("examples").join(name).join("Cargo.toml").exists();
    let folder = format!("{}/{name}", if is_example { "examples" } else { "plugins" });
    built("components", &folder, &folder)
}

/// The project in `tests/NAME`, once scripts/languages has built it.
pub fn operator_dir(name: &str) -> PathBuf {
    built("languages", name, &format!("languages/{name}"))
}

/// A file or folder in tests/fixtures/released: what the first release built or wrote.
pub fn released(relative: &str) -> PathBuf {
    checkout().join("tests/fixtures/released").join(relative)
}

/// `output` in target/components, which `scripts/SCRIPT WHAT` makes.
fn built(script: &str, what: &str, output: &str) -> PathBuf {
    static BUILT: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut built = BUILT.lock();
    if env::var_os("PINTLE_E2E_PREBUILT").is_none() && !built.iter().any(|it| it == output) {
        let mut build = Command::new(checkout().join("scripts").join(script));
        run(build.arg(what).env("CARGO_TARGET_DIR", scratch_dir().parent().unwrap())).success();
        built.push(output.into());
    }
    scratch_dir().with_file_name("components").join(output)
}

impl Component {
    pub(super) fn at(path: &Path) -> Self {
        Self(fs::read(path).unwrap_or_else(|error| panic!("{path:?}: {error}")))
    }

    pub fn plugin(name: &str) -> Self {
        Self::at(&plugin_dir(name).join(format!("{name}.wasm")))
    }

    /// A stock plugin or an example, as the first release shipped it.
    pub fn released(name: &str) -> Self {
        Self::at(&released(name).join(format!("{name}.wasm")))
    }

    /// By its folder in tests/fixtures.
    pub fn fixture(name: &str) -> Self {
        Self::at(&built("components", &format!("tests/fixtures/{name}"), &format!("fixtures/{name}.wasm")))
    }

    /// The conformance guest in `rust`, `go` or `python`.
    pub fn language(name: &str) -> Self {
        match name {
            "rust" => Self::fixture("conformance"),
            _ => Self::at(&built("languages", name, &format!("languages/{name}.wasm"))),
        }
    }

    pub fn operator(name: &str) -> Self {
        Self::at(&operator_dir(name).join(format!("{name}.wasm")))
    }

    /// One that was built once, and is kept in tests/fixtures/conformance/frozen.
    pub fn frozen(name: &str) -> Self {
        let folder = checkout().join("tests/fixtures/conformance/frozen");
        Self::at(&folder.join(format!("{name}.wasm")))
    }

    /// Puts it in the compile cache that hosts share, and so spares them a wait that no test allows
    /// for. Components take turns, since each takes every core.
    pub fn precompiled(self) -> Self {
        static COMPILED: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let (digest, mut compiled) = (self.digest(), COMPILED.lock());
        if !compiled.contains(&digest) {
            let (caches, shared) = (temp_dir(), scratch_dir().join("compiled"));
            let (cache, file) = (caches.path().join("pintle"), caches.path().join("component.wasm"));
            [&cache, &shared].into_iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
            symlink(shared, cache.join("compiled")).unwrap();
            fs::write(&file, &self).unwrap();
            run(pintle_command().env("XDG_CACHE_HOME", caches.path()).arg("inspect").arg(file)).success();
            compiled.push(digest);
        }
        self
    }

    /// A fixture that reports this version, not 0. Each version is compiled once, so reuse low ones.
    pub fn version(&self, version: u16) -> Self {
        let mut marks = memchr::memmem::find_iter(&self.0, VERSION_MARK);
        let (Some(start), None) = (marks.next(), marks.next()) else {
            panic!("the component must hold {VERSION_MARK} exactly once");
        };
        let mut bytes = self.0.clone();
        let mark = VERSION_MARK.replace("0000", &format!("{version:04}"));
        bytes[start..][..VERSION_MARK.len()].copy_from_slice(mark.as_bytes());
        Self(bytes)
    }

    /// The same code under another digest: a custom section of this name is added.
    pub fn tagged(&self, tag: &str) -> Self {
        assert!(tag.len() < 127, "both lengths must fit in a byte of LEB128");
        let length = tag.len() as u8;
        Self([&self.0, &[0, length + 1, length][..], tag.as_bytes()].concat())
    }

    /// The same code in a file that is 8 MiB longer.
    pub fn padded(&self) -> Self {
        // A custom section with an empty name. Its length is in LEB128.
        Self([&self.0, &[0, 0x80, 0x80, 0x80, 0x04][..], &vec![0; 8 << 20]].concat())
    }

    /// As `pintle status` shows it.
    pub fn digest(&self) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(&self.0)))
    }
}

impl AsRef<[u8]> for Component {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
