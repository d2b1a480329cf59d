//! The controller as a Linux program, built for this machine, for OpenBMC on armv7 or for aarch64.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;

use crate::board::built_by;
use crate::{Run, Sandbox, binary};

/// `plimsoll-linux` in a sandbox, with arguments separated by spaces.
pub fn program(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = Command::new(binary("plimsoll-linux"));
    command.args(arguments.split(' ')).current_dir(sandbox.path(""));
    command
}

/// The same with the `openbmc` feature, on an emulated Cortex-A7.
pub fn program_on_armv7(sandbox: &Sandbox, arguments: &str) -> Command {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let mut command = Command::new("qemu-arm");
    command.args(["-cpu", "cortex-a7", "-L", "/usr/arm-linux-gnueabihf"]);
    command.arg(PROGRAM.get_or_init(|| built_by(&["openbmc", "dev"])));
    command.args(arguments.split(' ')).current_dir(sandbox.path(""));
    command
}

/// The same without it, on an emulated Cortex-A72, as a BlueField-2 has.
pub fn program_on_aarch64(sandbox: &Sandbox, arguments: &str) -> Command {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    let mut command = Command::new("qemu-aarch64");
    command.args(["-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"]);
    command.arg(PROGRAM.get_or_init(|| built_by(&["smartnic", "dev"])));
    command.args(arguments.split(' ')).current_dir(sandbox.path(""));
    command
}

/// Writes a key that is this byte 32 times, and returns its full path.
pub fn key_file(sandbox: &Sandbox, byte: u8) -> String {
    let path = sandbox.write(&format!("key-{byte}"), format!("{byte:02x}").repeat(32) + "\n");
    fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("the file is ours");
    path.display().to_string()
}

/// An address on a free loopback port, with its key.
pub fn tcp(sandbox: &Sandbox) -> String {
    format!("tcp:127.0.0.1:0,key={}", key_file(sandbox, 7))
}

/// A running program. It is killed when this is dropped.
pub struct Daemon {
    child: Child,
    /// The first that it listens on.
    pub address: String,
}

impl Daemon {
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        Self::of(&mut program(sandbox, arguments))
    }

    /// Returns once it listens.
    pub fn of(program: &mut Command) -> Self {
        let mut child = program.stdout(Stdio::piped()).spawn().expect("the program starts");
        let line = BufReader::new(child.stdout.as_mut().expect("it is piped")).lines().next();
        let line = line.expect("it listens").expect("it prints text");
        Self { child, address: line.strip_prefix("listening on ").expect("it says where").into() }
    }

    /// Sends it a signal, such as `TERM`, and waits for its end.
    pub fn stop(mut self, signal: &str) -> ExitStatus {
        Run::of(Command::new("sh").arg("-c").arg(format!("kill -s {signal} {}", self.child.id()))).succeeds();
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        crate::wait_for("the program to end", || self.child.try_wait().expect("it is a child"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
