//! The engine, and the code that it has compiled.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use pintle_core::Digest;
use wasmtime::{
    Engine,
    component::{Component, HasSelf, Linker},
};

use crate::{
    Budget, Code, CodeError, MemoryLimits, Wasm, bindings,
    compile_cache::{CodeFile, CompileCache},
    compile_memory::Watchdog,
    compiler::{self, Compiler},
    state::StoreData,
    ticker::Ticker,
};

/// Clones share one engine.
#[derive(Clone)]
pub struct Sandbox(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    linker: Arc<Linker<StoreData>>,
    /// Of an engine that has the baseline compiler.
    baseline: Option<Arc<Linker<StoreData>>>,
    pub ticker: Ticker,
    budget: Arc<Budget>,
    on_disk: Option<CompileCache>,
    loaded: Mutex<HashMap<Digest, Weak<Code>>>,
    /// Components take turns to compile, but a small one never waits for a large one.
    compiling: [Arc<tokio::sync::Mutex<()>>; 2],
}

impl Sandbox {
    /// With a `cache_dir`, compiled code outlives the process.
    pub fn new(cache_dir: Option<&Path>, memory: MemoryLimits) -> anyhow::Result<Self> {
        Self::with(None, cache_dir, memory)
    }

    /// For code that is being edited. A large component gets the baseline compiler, and stays out of the cache.
    pub fn for_editing(cache_dir: Option<&Path>, memory: MemoryLimits) -> anyhow::Result<Self> {
        // There is none for some processors.
        Self::with(new_linker(Compiler::Baseline).ok(), cache_dir, memory)
    }

    fn with(
        baseline: Option<Arc<Linker<StoreData>>>,
        cache_dir: Option<&Path>,
        memory: MemoryLimits,
    ) -> anyhow::Result<Self> {
        let linker = new_linker(Compiler::Optimizing)?;
        Ok(Self(Arc::new(Shared {
            ticker: Ticker::start(baseline.iter().chain([&linker]).map(|linker| linker.engine().clone()).collect())?,
            budget: Budget::new(memory),
            on_disk: cache_dir.map(|dir| CompileCache::new(dir.join("compiled"), linker.engine())),
            linker,
            baseline,
            loaded: Mutex::default(),
            compiling: Default::default(),
        })))
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.0.budget
    }

    /// Compiles and links a component, unless that is already done. Cancel safe.
    pub async fn load(&self, wasm: &Wasm) -> Result<Arc<Code>, CodeError> {
        if let Some(code) = self.in_background(wasm, Shared::find).await? {
            return Ok(code);
        }
        let is_large = compiler::is_large(&wasm.bytes);
        let turn = self.0.compiling[usize::from(is_large)].clone().lock_owned().await;
        self.in_background(wasm, move |shared, wasm| {
            let _turn = turn;
            shared.find(wasm)?.map_or_else(|| shared.compile(wasm, is_large), Ok)
        })
        .await
    }

    async fn in_background<T: Send + 'static>(
        &self,
        wasm: &Wasm,
        work: impl FnOnce(&Shared, &Wasm) -> Result<T, CodeError> + Send + 'static,
    ) -> Result<T, CodeError> {
        let (shared, wasm) = (self.0.clone(), wasm.clone());
        let finished = tokio::task::spawn_blocking(move || work(&shared, &wasm)).await;
        finished.map_err(|panic| CodeError::Compile(panic.to_string()))?
    }
}

fn new_linker(compiler: Compiler) -> anyhow::Result<Arc<Linker<StoreData>>> {
    let mut linker = Linker::new(&Engine::new(&compiler::engine_config(compiler))?);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    Ok(Arc::new(linker))
}

impl Shared {
    fn find(&self, wasm: &Wasm) -> Result<Option<Arc<Code>>, CodeError> {
        if let Some(code) = self.loaded.lock().get(&wasm.digest).and_then(Weak::upgrade) {
            return Ok(Some(code));
        }
        let cached = self.on_disk.as_ref().and_then(|cache| cache.get(wasm.digest));
        cached.map(|(component, file)| self.link(&self.linker, wasm, &component, Some(file))).transpose()
    }

    fn compile(&self, wasm: &Wasm, is_large: bool) -> Result<Arc<Code>, CodeError> {
        let compile_with = |compiler| {
            let started = std::time::Instant::now();
            let compiled = compiler::compile(&wasm.bytes, compiler, Watchdog::new(&self.budget, is_large)?)?;
            let seconds = started.elapsed().as_secs_f64();
            tracing::info!(digest = %wasm.digest, seconds, ?compiler, "compiled a component");
            Ok::<_, CodeError>(compiled)
        };
        if let Some(baseline) = self.baseline.as_ref().filter(|_| is_large) {
            match compile_with(Compiler::Baseline) {
                Ok(compiled) => return self.link(baseline, wasm, &compiled.load(baseline.engine())?, None),
                Err(error) => tracing::info!("the baseline compiler gave up, so this takes longer: {error}"),
            }
        }
        let compiled = compile_with(Compiler::Optimizing)?;
        // Code that is mapped from a file costs memory only for the pages that run.
        match self.on_disk.as_ref().and_then(|cache| cache.put(wasm.digest, compiled.bytes())) {
            Some((component, file)) => self.link(&self.linker, wasm, &component, Some(file)),
            None => self.link(&self.linker, wasm, &compiled.load(self.linker.engine())?, None),
        }
    }

    fn link(
        &self,
        linker: &Arc<Linker<StoreData>>,
        wasm: &Wasm,
        component: &Component,
        file: Option<CodeFile>,
    ) -> Result<Arc<Code>, CodeError> {
        // Linking a large one again would hold up a call, and its thread.
        let file = file.filter(|_| !compiler::is_large(&wasm.bytes));
        let code = Arc::new(Code::new(linker.clone(), wasm.digest, component, file)?);
        let mut loaded = self.loaded.lock();
        loaded.retain(|_, code| code.strong_count() > 0);
        loaded.insert(wasm.digest, Arc::downgrade(&code));
        Ok(code)
    }
}
