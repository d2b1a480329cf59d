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

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_lookups();
    let Err(error) = cli::Cli::read().run() else { return ExitCode::SUCCESS };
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

/// A static glibc would load the machine's own modules for whatever else `/etc/nsswitch.conf` names, and they need the
/// machine's glibc. Files and DNS are built in.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[allow(unsafe_code, reason = "only glibc has this call")]
fn use_built_in_lookups() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both are C strings that live for ever, and no other thread runs yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
