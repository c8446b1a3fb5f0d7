//! Pintle: a Kubernetes controller host whose predicates and reconcilers are WebAssembly components.

mod cli;
mod workbench;

fn main() -> std::process::ExitCode {
    cli::main()
}
