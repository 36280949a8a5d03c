//! The `trainer` command.

fn main() -> std::process::ExitCode {
    // The path is read at once, as it is lost if the program is rebuilt meanwhile.
    let program = std::env::current_exe().unwrap_or("trainer".into());
    trainer::cli::main(&program, std::env::args_os()).into()
}
