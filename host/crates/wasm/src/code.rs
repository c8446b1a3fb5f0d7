//! From the bytes of a file to code that is ready to instantiate.

use std::borrow::Cow;

use bytes::Bytes;
use pintle_core::{Digest, HookRole};
use wasmparser::{Parser, Payload};
use wasmtime::component::{Component, InstancePre, Linker};

use crate::{
    bindings::{admission, configurable, controller, conversion, definitions, mapper, metrics, predicate},
    state::State,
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

/// A component that is compiled and linked. All its instances share it.
pub struct Code {
    digest: Digest,
    pub(crate) linked: InstancePre<State>,
    pub(crate) predicate: Option<predicate::GuestIndices>,
    pub(crate) controller: Option<controller::GuestIndices>,
    pub(crate) mapper: Option<mapper::GuestIndices>,
    pub(crate) configurable: Option<configurable::GuestIndices>,
    pub(crate) admission: Option<admission::GuestIndices>,
    pub(crate) conversion: Option<conversion::GuestIndices>,
    pub(crate) definitions: Option<definitions::GuestIndices>,
    pub(crate) metrics: Option<metrics::GuestIndices>,
    pub(crate) has_environment: bool,
}

impl Code {
    pub(crate) fn link(linker: &Linker<State>, digest: Digest, component: &Component) -> Result<Self, CodeError> {
        let link = || {
            let linked = linker.instantiate_pre(component)?;
            let exports = |interface| {
                component.get_export_index(None, format!("pintle:plugin/{interface}@0.1.0").as_str()).is_some()
            };
            wasmtime::Result::<_>::Ok(Self {
                digest,
                predicate: exports("predicate").then(|| predicate::GuestIndices::new(&linked)).transpose()?,
                controller: exports("controller").then(|| controller::GuestIndices::new(&linked)).transpose()?,
                mapper: exports("mapper").then(|| mapper::GuestIndices::new(&linked)).transpose()?,
                configurable: exports("configurable").then(|| configurable::GuestIndices::new(&linked)).transpose()?,
                admission: exports("admission").then(|| admission::GuestIndices::new(&linked)).transpose()?,
                conversion: exports("conversion").then(|| conversion::GuestIndices::new(&linked)).transpose()?,
                definitions: exports("definitions").then(|| definitions::GuestIndices::new(&linked)).transpose()?,
                metrics: exports("metrics").then(|| metrics::GuestIndices::new(&linked)).transpose()?,
                has_environment: exports("environment"),
                linked,
            })
        };
        link().map_err(|error| CodeError::Link(format!("{error:#}")))
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn is_predicate(&self) -> bool {
        self.predicate.is_some()
    }

    pub fn is_controller(&self) -> bool {
        self.controller.is_some()
    }

    pub fn is_mapper(&self) -> bool {
        self.mapper.is_some()
    }

    pub fn can(&self, role: HookRole) -> bool {
        if role == HookRole::Convert { self.conversion.is_some() } else { self.admission.is_some() }
    }

    /// The names of its interfaces, such as `pintle:plugin/predicate@0.1.0`.
    pub fn exports(&self) -> Vec<String> {
        self.linked.component().component_type().exports(self.linked.engine()).map(|(name, _)| name.into()).collect()
    }

    pub fn imports(&self) -> Vec<String> {
        self.linked.component().component_type().imports(self.linked.engine()).map(|(name, _)| name.into()).collect()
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
