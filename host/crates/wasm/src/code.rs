//! From the bytes of a file to code that is ready to instantiate.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use pintle_core::{Digest, HookRole};
use wasmparser::{Parser, Payload};
use wasmtime::{
    Engine,
    component::{Component, InstancePre, Linker},
};

use crate::{
    bindings::{admission, configurable, controller, conversion, definitions, mapper, metrics, predicate},
    compile_cache::CodeFile,
    state::StoreData,
};

/// Several times the size of a component that carries a Python interpreter.
pub const MAX_COMPONENT_BYTES: usize = 128 << 20;

/// A component, or a core module that can be made one, as it was fetched.
#[derive(Clone)]
pub struct Wasm {
    pub digest: Digest,
    pub bytes: Bytes,
}

impl Wasm {
    pub fn new(bytes: Bytes) -> Self {
        Self { digest: Digest::of(&bytes), bytes }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CodeError {
    #[error("the file is empty")]
    Empty,
    #[error("the file has {0} bytes, and the limit is {MAX_COMPONENT_BYTES}")]
    TooLarge(usize),
    #[error("the file is not WebAssembly")]
    NotWasm,
    #[error("the file is truncated or corrupt: {0}")]
    Malformed(String),
    #[error("the file is a core module that was not built against the pintle:plugin contract")]
    NoContract,
    #[error("the core module cannot be made a component: {0}")]
    Wrap(String),
    #[error("the component does not compile: {0}")]
    Compile(String),
    #[error("the component does not fit this host's pintle:plugin contract: {0}")]
    Link(String),
    /// One of the above, in the words of the process that compiled.
    #[error("{0}")]
    Refused(String),
    #[error("compiling it needs more than the {} MiB that it may have of the host's --memory-budget", .0 >> 20)]
    OverBudget(u64),
    /// No fault of the component, so another try may work.
    #[error("{0}")]
    Interrupted(String),
}

/// Gives a component as it is, and wraps a core module that carries wit-bindgen's section.
pub fn componentize(bytes: &[u8]) -> Result<Cow<'_, [u8]>, CodeError> {
    match bytes.len() {
        0 => return Err(CodeError::Empty),
        size if size > MAX_COMPONENT_BYTES => return Err(CodeError::TooLarge(size)),
        _ if !bytes.starts_with(b"\0asm") => return Err(CodeError::NotWasm),
        _ => {}
    }
    let mut has_contract = false;
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload.map_err(|error| CodeError::Malformed(error.to_string()))?;
        has_contract |=
            matches!(payload, Payload::CustomSection(section) if section.name().starts_with("component-type"));
    }
    if Parser::is_component(bytes) {
        return Ok(Cow::Borrowed(bytes));
    }
    if !has_contract {
        return Err(CodeError::NoContract);
    }
    let wrap = || wit_component::ComponentEncoder::default().validate(true).module(bytes)?.encode();
    wrap().map(Cow::Owned).map_err(|error| CodeError::Wrap(format!("{error:#}")))
}

/// A component that is compiled. All its instances share it.
pub struct Code {
    digest: Digest,
    exports: Vec<String>,
    imports: Vec<String>,
    linker: Arc<Linker<StoreData>>,
    /// Without it, the code stays linked.
    file: Option<CodeFile>,
    linked: Mutex<Option<Arc<Linked>>>,
}

/// What it takes to make an instance. Most of an idle controller's memory would be this, so it can be let go.
pub(crate) struct Linked {
    pub pre: InstancePre<StoreData>,
    pub predicate: Option<predicate::GuestIndices>,
    pub controller: Option<controller::GuestIndices>,
    pub mapper: Option<mapper::GuestIndices>,
    pub configurable: Option<configurable::GuestIndices>,
    pub admission: Option<admission::GuestIndices>,
    pub conversion: Option<conversion::GuestIndices>,
    pub definitions: Option<definitions::GuestIndices>,
    pub metrics: Option<metrics::GuestIndices>,
}

impl Code {
    pub(crate) fn new(
        linker: Arc<Linker<StoreData>>,
        digest: Digest,
        component: &Component,
        file: Option<CodeFile>,
    ) -> Result<Self, CodeError> {
        let (of, engine) = (component.component_type(), linker.engine());
        let exports = of.exports(engine).map(|(name, _)| name.into()).collect();
        let imports = of.imports(engine).map(|(name, _)| name.into()).collect();
        let mut code = Self { digest, exports, imports, linker, file, linked: Mutex::default() };
        code.linked = Some(code.link(component).map_err(|error| CodeError::Link(format!("{error:#}")))?).into();
        Ok(code)
    }

    fn link(&self, component: &Component) -> wasmtime::Result<Arc<Linked>> {
        let pre = self.linker.instantiate_pre(component)?;
        macro_rules! linked {
            ($($name:ident),+) => {
                Linked { $($name: self.has(stringify!($name)).then(|| $name::GuestIndices::new(&pre)).transpose()?,)+ pre }
            };
        }
        Ok(Arc::new(linked!(predicate, controller, mapper, configurable, admission, conversion, definitions, metrics)))
    }

    pub(crate) fn linked(&self) -> wasmtime::Result<Arc<Linked>> {
        match (&mut *self.linked.lock(), &self.file) {
            (Some(linked), _) => Ok(linked.clone()),
            (linked, Some(file)) => Ok(linked.insert(self.link(&file.map(self.engine())?)?).clone()),
            (None, None) => unreachable!("code that has no file stays linked"),
        }
    }

    /// If it has no instance, and can be linked again from its file.
    pub(crate) fn unlink_if_unused(&self) {
        self.linked.lock().take_if(|linked| self.file.is_some() && Arc::strong_count(linked) == 1);
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.linker.engine()
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether it exports this interface of the contract. A later patch version counts too.
    pub(crate) fn has(&self, interface: &str) -> bool {
        let mut ours = self.exports.iter().filter_map(|name| name.strip_prefix("pintle:plugin/")?.split_once('@'));
        ours.any(|(name, version)| name == interface && version.starts_with("0.1."))
    }

    pub fn is_predicate(&self) -> bool {
        self.has("predicate")
    }

    pub fn is_controller(&self) -> bool {
        self.has("controller")
    }

    pub fn is_mapper(&self) -> bool {
        self.has("mapper")
    }

    pub fn can(&self, role: HookRole) -> bool {
        self.has(if role == HookRole::Convert { "conversion" } else { "admission" })
    }

    /// The names of its interfaces, such as `pintle:plugin/predicate@0.1.0`.
    pub fn exports(&self) -> &[String] {
        &self.exports
    }

    pub fn imports(&self) -> &[String] {
        &self.imports
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_component_beyond_the_size_limit_is_refused_unread() {
        let refusal = componentize(&vec![0; MAX_COMPONENT_BYTES + 1]).unwrap_err();
        assert_eq!(refusal.to_string(), "the file has 134217729 bytes, and the limit is 134217728");
    }
}
