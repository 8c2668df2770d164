//! The `iql` command.

mod cli;
mod lsp;
mod repl;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = cli::Arguments::parse();
    // The library reports its own panics as diagnostics; any other is reported below.
    std::panic::set_hook(Box::new(|_| {}));
    let result = std::panic::catch_unwind(|| arguments.execute());
    match result.unwrap_or_else(|panic| Err(cli::Stop::of_panic(&*panic))) {
        Ok(()) | Err(cli::Stop::ClosedPipe) => ExitCode::SUCCESS,
        Err(cli::Stop::WrongCall) => ExitCode::from(2),
        Err(stop) => {
            stop.report();
            ExitCode::FAILURE
        }
    }
}
