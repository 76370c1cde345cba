use std::process::ExitCode;

fn main() -> ExitCode {
    peakrig::cli::main()
}
