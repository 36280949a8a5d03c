//! The `policy` command.

fn main() -> std::process::ExitCode {
    let program = std::env::current_exe().unwrap_or_default();
    policy_toolchain::cli::main(&program, std::env::args_os()).into()
}
