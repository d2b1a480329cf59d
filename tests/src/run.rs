//! Runs the `plimsoll` binary as a user would, in a folder of its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use tempfile::TempDir;

/// Cargo, at the top of the workspace.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(crate::root());
    // These describe the package under test. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// The path of the binary of a package of the same name, built first unless `cargo xtask test` has done so.
pub fn binary(package: &'static str) -> PathBuf {
    static BUILT: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let test = env::current_exe().expect("the test has a path");
    let folder = test.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).expect("the test is in a folder");
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if env::var_os("PLIMSOLL_BINARIES_BUILT").is_none() && !built.contains(&package) {
        let release = folder.ends_with("release").then_some("--release");
        let status = cargo().args(["build", "--quiet", "--package", package]).args(release).status();
        assert!(status.expect("cargo starts").success(), "{package} does not build");
        built.push(package);
    }
    folder.join(package)
}

/// The `plimsoll` binary, with nothing on its standard input.
pub fn plimsoll() -> Command {
    let mut command = Command::new(binary("plimsoll"));
    command.stdin(Stdio::null()).env_remove("PLIMSOLL_LOG").env_remove("RUST_BACKTRACE");
    command
}

/// A command that has ended.
#[derive(Debug)]
pub struct Run {
    /// The exit code, or none after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Asserts an orderly failure (no panic, no signal) whose message holds `cause`, and returns the message.
    #[track_caller]
    pub fn fails_with(self, cause: &str) -> String {
        assert!(matches!(self.code, Some(1 | 2)), "expected an error, got {self:?}");
        assert!(self.stderr.contains(cause), "expected `{cause}` in: {}", self.stderr);
        self.stderr
    }
}

/// A temporary working directory.
pub struct Sandbox(TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().expect("a temporary folder can be made"))
    }

    /// The full path of a file in the sandbox.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and returns its full path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).expect("the sandbox is writable");
        self.path(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    /// The `plimsoll` binary, with the sandbox as its working directory.
    pub fn command(&self) -> Command {
        let mut command = plimsoll();
        command.current_dir(self.0.path());
        command
    }

    /// Runs `plimsoll` with arguments separated by spaces.
    pub fn run(&self, line: &str) -> Run {
        self.run_args(line.split_whitespace())
    }

    /// Runs `plimsoll` with arguments that may hold spaces.
    pub fn run_args(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        Run::of(self.command().args(arguments))
    }
}
