//! All else is in the library, which cargo can start on while `pintle-manager` is still compiling.

fn main() -> std::process::ExitCode {
    pintle::main()
}
