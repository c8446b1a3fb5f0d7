//! What the workbench must know of a language.

use std::path::Path;

use async_trait::async_trait;
use serde_json::Value;

use super::{Kind, scaffold::Scaffold};

pub trait Language: Sync {
    /// As `--lang` takes it.
    fn name(&self) -> &'static str;

    /// The file that makes a folder a project in this language.
    fn marker(&self) -> &'static str;

    /// Where a new project has its code, for its README.
    fn main_file(&self) -> &'static str;

    /// What runs a new project's tests, for its README.
    fn test_command(&self) -> &'static str;

    /// Adds the code, its tests, the SDK and a `.gitignore`. The manifest, CRD and README are the
    /// same for every language, so the code must do what those say.
    fn scaffold(&self, kind: Kind, project: &Scaffold) -> anyhow::Result<()>;

    /// Whether saving this file calls for a build. The path is relative to the project.
    fn is_source(&self, path: &Path) -> bool;

    /// Finds the tools that can build the project in `dir`, or says how to get them.
    fn toolchain(&self, dir: &Path) -> anyhow::Result<Box<dyn Toolchain>>;
}

#[async_trait]
pub trait Toolchain: Send + Sync {
    /// The compiler's own messages go to standard error. Dropping the future ends the build.
    async fn compile(&self) -> anyhow::Result<Compiled>;
}

pub struct Compiled {
    /// The project's name, and so that of `NAME.wasm`.
    pub name: String,
    /// A component, or a core module that can be wrapped as one.
    pub wasm: Vec<u8>,
    /// Those that follow from its types, beside any that the component itself tells. None if that is not known.
    pub crds: Option<Vec<Value>>,
}
