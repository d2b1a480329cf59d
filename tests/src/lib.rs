//! What the end-to-end suites share: running the binary, finding the shared data, and waiting.
//! Helpers panic with the cause, as a test would.

pub mod agent;
pub mod board;
pub mod fleet;
pub mod invariants;
pub mod libvirt;
pub mod linux;
pub mod peer;
pub mod prometheus;
pub mod released;
pub mod requests;
pub mod responders;
mod run;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use run::{Run, Sandbox, binary, plimsoll};

/// The top of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are inside the workspace")
}

/// A path under `../shared`, which holds real traces that are not part of the repository.
///
/// A test that calls this is ignored, with a reason that names `../shared`.
pub fn shared(path: &str) -> PathBuf {
    let file = root().join("../shared").join(path);
    assert!(file.exists(), "{} is missing", file.display());
    file
}

/// One of the `bmc` suite's Python programs, with the packages that `cargo xtask test` installs.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(root().join("target/pymctp/bin/python"));
    command.arg(root().join("tests/tests/bmc").join(script));
    command
}

/// Polls until `probe` gives a value. The limit is two minutes, so that a busy machine fails no test.
/// `PLIMSOLL_TEST_PATIENCE` gives another, in seconds.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now()
        + Duration::from_secs(
            std::env::var("PLIMSOLL_TEST_PATIENCE").ok().and_then(|it| it.parse().ok()).unwrap_or(120),
        );
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
