//! The `ocannl-debug` command.

fn main() -> std::process::ExitCode {
    ocannl_debug::cli::main()
}
