fn main() -> std::process::ExitCode {
    pintle::cli::main()
}
