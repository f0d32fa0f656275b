//! The `selvedge` program. Its commands are in the library's `cli` module.

fn main() -> std::process::ExitCode {
    selvedge::sandbox_hook();
    selvedge::run_command_line()
}
