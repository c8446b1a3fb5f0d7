//! A reconciler that does nothing, so that a new predicate has one to stand in front of.
//!
//! Its description is its config, so its manifest says what it watches. It is assembled here, and
//! not compiled from a plugin, so that the host builds with no Wasm toolchain.

use wasm_encoder::{
    CodeSection, EntityType, ExportKind, ExportSection, Function, FunctionSection, ImportSection, MemorySection,
    MemoryType, Module, TypeSection, ValType::I32,
};

use super::contract;

/// No project's name has an underscore, so this is never its `NAME.wasm`.
pub const FILE: &str = "stand_in.wasm";

/// Both exports return this address. The byte there stays zero, which is `ok` and `done` alike.
const RESULT: i32 = 0;
/// Where an `ok` has its string.
const RESULT_STRING: i32 = 4;
/// Every allocation. They may overlap, since only the config is ever read, and at once.
const HEAP: i32 = 16;
/// Room for a config of 1 MiB.
const PAGES: u64 = 16;

pub fn component() -> anyhow::Result<Vec<u8>> {
    let mut module = core_module();
    contract::embed(&mut module, "stand-in")?;
    Ok(pintle_wasm::componentize(&module)?.into_owned())
}

fn core_module() -> Vec<u8> {
    let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
    let config = 0;
    types.ty().function([I32], []);
    imports.import("pintle:plugin/runtime@0.1.0", "config", EntityType::Function(config));

    let [mut allocate, mut describe, mut reconcile] = [(); 3].map(|()| Function::new([]));
    allocate.instructions().i32_const(HEAP).end();
    describe.instructions().i32_const(RESULT_STRING).call(config).i32_const(RESULT).end();
    reconcile.instructions().i32_const(RESULT).end();

    let (mut functions, mut exports, mut code) = (FunctionSection::new(), ExportSection::new(), CodeSection::new());
    for (name, parameters, body) in [
        ("cabi_realloc", 4, allocate),
        ("pintle:plugin/controller@0.1.0#describe", 0, describe),
        ("pintle:plugin/controller@0.1.0#reconcile", 10, reconcile),
    ] {
        // Each function has a type of its own, and so the same index.
        let index = types.len();
        types.ty().function(vec![I32; parameters], [I32]);
        functions.function(index);
        exports.export(name, ExportKind::Func, index);
        code.function(&body);
    }

    let mut memories = MemorySection::new();
    memories.memory(MemoryType { minimum: PAGES, maximum: None, memory64: false, shared: false, page_size_log2: None });
    exports.export("memory", ExportKind::Memory, 0);

    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&memories).section(&exports).section(&code);
    module.finish()
}
