//! Compiles in a child process, which is this same program.
//!
//! Compiling takes every core, and for a large component hundreds of MiB. A child can have a lower
//! priority than the reconciles, and its end gives all of that memory back.

use std::{
    io::{self, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, Output, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
};

use anyhow::Context;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, setrlimit};
use wasmtime::{Engine, Strategy, component::Component};

use crate::{
    CodeError,
    compile_memory::{CHECK_PERIOD, Watchdog},
    componentize,
};

/// The hidden subcommand that calls [`serve`]. It is no interface: both ends are one binary.
pub const SUBCOMMAND: &str = "compile-for-host";

/// A third of the share of a thread of the host. Any less, and a busy host could never swap.
const NICENESS: i32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// Cranelift.
    Optimizing,
    /// Winch. It is many times quicker, its code is slower, and it lacks some of WebAssembly's later instructions.
    Baseline,
}

/// Whether compiling it takes more than a few seconds.
pub(crate) fn is_large(wasm: &[u8]) -> bool {
    wasm.len() > 4 << 20
}

/// The CPU time that a compile may take, so that no component holds up the others' for ever.
/// The SDKs' components need about a tenth of it.
fn cpu_seconds_for(wasm: &[u8]) -> u64 {
    120 + 20 * (wasm.len() as u64 >> 20)
}

/// Native code, as this program's own wasmtime wrote it.
pub(crate) struct NativeCode(Vec<u8>);

impl NativeCode {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn load(&self, engine: &Engine) -> Result<Component, CodeError> {
        // SAFETY: only `compile` makes one, from the whole output of a child that ran this very
        // program and succeeded.
        unsafe { Component::deserialize(engine, &self.0) }.map_err(|error| CodeError::Compile(format!("{error:#}")))
    }
}

/// Blocks until the child is done.
pub(crate) fn compile(wasm: &[u8], compiler: Compiler, watchdog: Watchdog) -> Result<NativeCode, CodeError> {
    let failed = |error| CodeError::Interrupted(format!("could not run the compiler: {error}"));
    let Output { status, stdout, stderr } = run_child(wasm, compiler, watchdog).map_err(failed)??;
    let complaint = String::from_utf8_lossy(&stderr);
    match complaint.trim_end().strip_prefix("error: ") {
        _ if status.success() => Ok(NativeCode(stdout)),
        Some(cause) => Err(CodeError::Refused(cause.into())),
        None if status.signal() == Some(Signal::XCPU.as_raw()) => {
            Err(CodeError::Refused(format!("compiling it took more than {} s of CPU", cpu_seconds_for(wasm))))
        }
        None if status.signal() == Some(Signal::KILL.as_raw()) => {
            Err(CodeError::Interrupted("the compiler was killed, probably for lack of memory".into()))
        }
        None => Err(CodeError::Interrupted(format!("the compiler failed ({status}): {}", complaint.trim()))),
    }
}

/// The inner error is the watchdog's.
fn run_child(wasm: &[u8], compiler: Compiler, mut watchdog: Watchdog) -> io::Result<Result<Output, CodeError>> {
    let mut command = Command::new(this_program()?);
    // Ctrl-C is for the host.
    command
        .arg0("pintle")
        .arg(SUBCOMMAND)
        .args((compiler == Compiler::Baseline).then_some("--baseline"))
        .process_group(0);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (input, output, complaints) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        let stderr = scope.spawn(|| read_all(complaints));
        let stdout = scope.spawn(|| {
            let _until_the_end = running;
            // The child reads all before it writes. If it died first, its status says more than this error.
            drop(input.map(|mut input| input.write_all(wasm)));
            read_all(output)
        });
        let mut verdict = Ok(());
        while verdict.is_ok() && ended.recv_timeout(CHECK_PERIOD) == Err(RecvTimeoutError::Timeout) {
            verdict = watchdog.check(Pid::from_child(&child));
        }
        if verdict.is_err() {
            child.kill()?;
        }
        let status = child.wait()?;
        let [stdout, stderr] = [stdout, stderr].map(|reader| reader.join().expect("reading does not panic"));
        let (stdout, stderr) = (stdout?, stderr?);
        Ok(verdict.map(|()| Output { status, stdout, stderr }))
    })
}

fn read_all(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.expect("it was asked for").read_to_end(&mut bytes).map(|_| bytes)
}

/// On Linux, even if an upgrade has since replaced its file.
fn this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// The child: WebAssembly on standard input, native code on standard output.
pub fn serve(compiler: Compiler) -> anyhow::Result<()> {
    give_way();
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm).context("could not read the component")?;
    limit_cpu(cpu_seconds_for(&wasm));
    let mut config = engine_config(compiler);
    // Only a native debugger would read the first. The second gives offsets for backtraces, where Go and Python print their own.
    config.native_unwind_info(false).generate_address_map(!is_large(&wasm));
    let code = Engine::new(&config)?.precompile_component(&componentize(&wasm)?);
    let code = code.map_err(|error| CodeError::Compile(format!("{error:#}")))?;
    let mut output = io::stdout();
    output.write_all(&code).and_then(|()| output.flush()).context("could not hand over the code")
}

/// Beyond it, the kernel ends this process, with no core dump. Setting it fails only under a lower limit.
fn limit_cpu(seconds: u64) {
    for (resource, limit) in [(Resource::Core, 0), (Resource::Cpu, seconds)] {
        let _ = setrlimit(resource, Rlimit { current: Some(limit), ..getrlimit(resource) });
    }
}

/// Each step is a courtesy, which a sandboxed process may be refused. Threads made later inherit them.
fn give_way() {
    let _ = rustix::process::nice(NICENESS);
    #[cfg(target_os = "linux")]
    {
        // A thread of the host that wakes then has the shorter time slice, and need not wait for the next tick.
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_BATCH as u32,
            sched_flags: 0,
            sched_nice: rustix::process::getpriority_process(None).unwrap_or(NICENESS),
            sched_priority: 0,
            sched_runtime: 5_000_000,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the kernel only reads the struct, which states its own size.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
        let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
        // Short of memory, the kernel should end this process and not the host.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    }
}

/// Instances stay warm, so they are allocated on demand: a pool would save little, and would put a
/// fixed cap on how many there can be.
pub(crate) fn engine_config(compiler: Compiler) -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true);
    if compiler == Compiler::Baseline {
        // Its frames are larger, since it keeps every local on the stack.
        config.strategy(Strategy::Winch).max_wasm_stack(1 << 20);
    }
    // Reserving 4 GiB for each memory spares the bounds checks, but needs the address space.
    if getrlimit(Resource::As).current.is_some() {
        config.memory_reservation(0).memory_guard_size(64 << 10).memory_reservation_for_growth(8 << 20);
    }
    config
}
