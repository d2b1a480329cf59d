//! The `plimsoll` binary: parses the command line, runs one command, and reports its error.

/// In place of the standard macro, which panics when stderr is closed, and so would lose the command's work.
macro_rules! eprintln {
    ($($words:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stderr(), $($words)*).ok();
    }};
}

/// In place of the standard macro, which panics when the reader of stdout has left.
macro_rules! println {
    ($($words:tt)*) => {{
        use std::io::Write as _;
        if let Err(error) = writeln!(std::io::stdout(), $($words)*) {
            assert!(error.kind() == std::io::ErrorKind::BrokenPipe, "cannot write to stdout: {error}");
        }
    }};
}

mod cli;

use std::io;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let Err(error) = cli::Cli::parse().run() else { return ExitCode::SUCCESS };
    match (reader_left(&error), cli::destination::unwritten()) {
        (true, None) => return ExitCode::SUCCESS,
        (true, Some(path)) => eprintln!("error: stdout was closed before {} was written", path.display()),
        (false, _) => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}

/// `plimsoll forecast ... | head` is no failure.
fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
