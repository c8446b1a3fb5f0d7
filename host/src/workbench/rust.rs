//! Projects in Rust.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use include_dir::{Dir, include_dir};
use pintle_testenv::tools;
use serde::Deserialize;

use super::{
    Kind, Language, child,
    contract::WIT,
    language::{Compiled, Toolchain},
    scaffold::Scaffold,
};

static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/rust/sdk-src");
static MACROS: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/rust/macros-src");

const OLDEST_RUST: &str = env!("CARGO_PKG_RUST_VERSION");
/// The better one first: there the standard library has a clock, random bytes and output.
const TARGETS: [&str; 2] = ["wasm32-wasip2", "wasm32-unknown-unknown"];

pub struct Rust;

impl Language for Rust {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn marker(&self) -> &'static str {
        "Cargo.toml"
    }

    fn main_file(&self) -> &'static str {
        "src/lib.rs"
    }

    fn test_command(&self) -> &'static str {
        "cargo test"
    }

    fn scaffold(&self, kind: Kind, project: &Scaffold) -> anyhow::Result<()> {
        match kind {
            Kind::Predicate => project.file("src/lib.rs", include_str!("templates/rust/predicate.rs"))?,
            Kind::Controller => project.file("src/lib.rs", include_str!("templates/rust/controller.rs"))?,
        }
        project.template("Cargo.toml", include_str!("templates/rust/manifest.toml"))?;
        project.template(".gitignore", "/target\n/{{name}}.wasm\n")?;
        // The versions that this SDK was tested with. Cargo keeps them, and drops the host's other crates.
        project.file("Cargo.lock", include_str!("../../embedded/rust/lock.toml"))?;

        project.file("sdk/LICENSE", include_str!("../../embedded/LICENSE"))?;
        project.file("sdk/Cargo.toml", without_workspace(include_str!("../../embedded/rust/sdk.toml")))?;
        project.file("sdk/macros/Cargo.toml", without_workspace(include_str!("../../embedded/rust/macros.toml")))?;
        project.tree("sdk/src", &SDK)?;
        project.tree("sdk/macros/src", &MACROS)?;
        project.tree("sdk/wit", &WIT)
    }

    fn is_source(&self, path: &Path) -> bool {
        let is_code = path.extension().is_some_and(|it| it == "rs" || it == "toml" || it == "wit");
        // Code may include any file beside it, but hardly an editor's backup.
        is_code || (path.starts_with("src") && !path.to_string_lossy().ends_with('~'))
    }

    fn toolchain(&self, dir: &Path) -> anyhow::Result<Box<dyn Toolchain>> {
        let installed_by_make = || tools::environment_dirs().into_iter().find_map(|bin| Cargo::of(&bin, dir).ok());
        let cargo = Cargo::on_path(dir).or_else(|lack| installed_by_make().ok_or(lack));
        let advice =
            "Or run `make components` in Pintle's source folder, which installs a Rust that this command finds";
        Ok(Box::new(cargo.map_err(|lack| anyhow!("{lack:#}.\n{advice}."))?))
    }
}

/// One of the SDK's manifests, with what it inherits from Pintle's workspace spelt out.
fn without_workspace(manifest: &str) -> String {
    let inherited = [
        ("rust-version", OLDEST_RUST),
        ("version", env!("CARGO_PKG_VERSION")),
        ("edition", "2024"),
        ("license", env!("CARGO_PKG_LICENSE")),
    ];
    inherited.iter().fold(manifest.replace("[lints]\nworkspace = true\n\n", ""), |manifest, (key, value)| {
        manifest.replace(&format!("\n{key}.workspace = true"), &format!("\n{key} = {value:?}"))
    })
}

/// A Rust that can build one project for Wasm.
struct Cargo {
    project: PathBuf,
    cargo: PathBuf,
    rustc: PathBuf,
    /// The triple of this machine.
    host: String,
    target: &'static str,
    /// For build scripts and macros, if the machine's own is not to be used.
    linker: Option<PathBuf>,
}

impl Cargo {
    fn on_path(project: &Path) -> anyhow::Result<Self> {
        let find = |program| {
            tools::find(program, tools::path_dirs()).with_context(|| {
                let target = TARGETS[0];
                format!("found no {program} on PATH. Install Rust from https://rustup.rs, and run `rustup target add {target}`")
            })
        };
        let cargo = find("cargo")?;
        Self::probe(project, cargo, env::var_os("RUSTC").map_or_else(|| find("rustc"), |rustc| Ok(rustc.into()))?)
    }

    /// That of a conda environment, which has a linker of its own on Linux.
    fn of(bin: &Path, project: &Path) -> anyhow::Result<Self> {
        let mut programs = bin.read_dir()?.flatten().map(|entry| entry.path());
        let linker = programs.find(|program| program.to_string_lossy().ends_with("-conda-linux-gnu-cc"));
        Ok(Self { linker, ..Self::probe(project, bin.join("cargo"), bin.join("rustc"))? })
    }

    fn probe(project: &Path, cargo: PathBuf, rustc: PathBuf) -> anyhow::Result<Self> {
        // In the project, where a rust-toolchain.toml may pick another Rust.
        let ask = |args: &[&str]| {
            let output = Command::new(&rustc).args(args).current_dir(project).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
            Ok(String::from_utf8(output.stdout)?)
        };
        let about = ask(&["-vV"]).with_context(|| format!("cannot run {}", rustc.display()))?;
        let fact = |name| about.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let (release, host) = (fact("release: "), fact("host: ").to_owned());
        let minor = |version: &str| version.split('.').nth(1)?.parse::<u32>().ok();
        ensure!(
            minor(release) >= minor(OLDEST_RUST),
            "the SDK needs Rust {OLDEST_RUST} or newer, and the one on PATH is {release}. Run `rustup update`"
        );

        let is_installed = |target: &&str| {
            ask(&["--print", "target-libdir", "--target", target]).is_ok_and(|dir| Path::new(dir.trim_end()).is_dir())
        };
        let target = TARGETS.into_iter().find(is_installed).with_context(|| {
            format!("the Rust on PATH has no target for WebAssembly. Run `rustup target add {}`", TARGETS[0])
        })?;
        Ok(Self { project: project.into(), cargo, rustc, host, target, linker: None })
    }
}

#[async_trait]
impl Toolchain for Cargo {
    async fn compile(&self) -> anyhow::Result<Compiled> {
        let mut cargo = Command::new(&self.cargo);
        cargo.current_dir(&self.project).env("RUSTC", &self.rustc);
        if let Some(linker) = &self.linker {
            cargo.env(format!("CARGO_TARGET_{}_LINKER", self.host.to_uppercase().replace('-', "_")), linker);
        }
        cargo.args(["rustc", "--lib", "--release", "--target", self.target]);
        cargo.args(["--message-format", "json-render-diagnostics"]);
        // A plugin's function is mostly inlined into the SDK's generic one that calls it. This keeps
        // type arguments in function names, so that a backtrace still names it.
        cargo.args(["--", "-C", "symbol-mangling-version=v0"]);
        let messages = child::output_of(cargo).await?;

        // Cargo says where the file is, wherever its settings put it. The project's comes last.
        let artifact = messages.lines().rev().find_map(|line| serde_json::from_str::<Artifact>(line).ok());
        let artifact = artifact.context("cargo reported no library")?;
        let module = artifact.filenames.iter().find(|file| file.extension().is_some_and(|it| it == "wasm"));
        let module =
            module.context(r#"cargo wrote no .wasm: Cargo.toml needs `crate-type = ["cdylib"]` under [lib]"#)?;
        let wasm = fs::read(module).with_context(|| format!("cannot read {}", module.display()))?;
        Ok(Compiled { name: artifact.package_name().into(), wasm, crds: Some(Vec::new()) })
    }
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    filenames: Vec<PathBuf>,
}

impl Artifact {
    /// An ID is `URL#NAME@VERSION`, or `URL#VERSION` if the URL ends in the name.
    fn package_name(&self) -> &str {
        let (url, fragment) = self.package_id.rsplit_once('#').unwrap_or_default();
        fragment.split_once('@').map_or_else(|| url.rsplit('/').next().unwrap_or_default(), |(name, _)| name)
    }
}
