//! The host agent, end to end: the binary, the kernel's `/proc`, libvirt, the firmware under QEMU, and Prometheus.

mod faults;
mod host;
mod serving;
mod shipping;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use plimsoll_tests::Sandbox;

/// Idle processes with a guest's command line, for tests that are not about measuring. They end with the test.
struct StandIns {
    folder: Sandbox,
    processes: Vec<Child>,
}

impl StandIns {
    /// Their ids are `qemu/100`, `qemu/101` and so on.
    fn named(names: &[&str]) -> Self {
        let folder = Sandbox::new();
        let start = |(name, id): (&&str, u32)| {
            let mut command = Command::new("sh");
            command.arg0("qemu-stand-in").args(["-c", "read -r _", "sh", "-id", &id.to_string(), "-name", name]);
            let process = command.stdin(Stdio::piped()).spawn().unwrap();
            folder.write(&format!("{id}.pid"), format!("{}\n", process.id()));
            process
        };
        Self { processes: names.iter().zip(100..).map(start).collect(), folder }
    }

    fn pid_dir(&self) -> PathBuf {
        self.folder.path("")
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        // Waiting closes their input first.
        self.processes.iter_mut().for_each(|process| drop(process.wait()));
    }
}
