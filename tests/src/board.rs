//! An image running under QEMU, with its link, its meter, its pins and its reset line.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use serde_json::{Value, json};

use crate::peer::Peer;
use crate::run::cargo;
use crate::{Run, Sandbox, wait_for};

const GPIO: &str = "/machine/soc/gpio";

/// Runs a chore of `cargo xtask` that builds something, and returns the path that it prints last.
pub fn built_by(chore: &[&str]) -> PathBuf {
    let printed = Run::of(cargo().arg("xtask").args(chore)).succeeds();
    printed.lines().last().expect("the chore prints a path").into()
}

/// All but the first speak MCTP on the link's UART, and all but the last are for the AST1030.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    Frames,
    Mctp,
    Small,
    Riscv,
}

impl Image {
    /// Its ELF file, built on first use.
    pub fn path(self) -> &'static Path {
        static PATHS: [OnceLock<PathBuf>; 4] = [const { OnceLock::new() }; 4];
        PATHS[self as usize].get_or_init(|| built_by(&["firmware", &format!("{self:?}").to_lowercase()]))
    }

    pub(crate) fn speaks_mctp(self) -> bool {
        self != Self::Frames
    }
}

/// Compiles sources under `firmware/c` with the C library, and returns the command that runs them.
pub fn compiled(sandbox: &Sandbox, sources: &[&str]) -> Command {
    static ARCHIVE: OnceLock<PathBuf> = OnceLock::new();
    compiled_with(ARCHIVE.get_or_init(|| built_by(&["c"])), sandbox, sources)
}

/// The same with any build of the library.
pub fn compiled_with(archive: &Path, sandbox: &Sandbox, sources: &[&str]) -> Command {
    let mut cc = Command::new("cc");
    cc.current_dir(crate::root().join("firmware/c"))
        .args("-std=c11 -Wall -Wextra -Wpedantic -Werror -Iinclude".split(' '));
    cc.args(sources).arg(archive).arg("-Wl,--gc-sections");
    Run::of(cc.arg("-o").arg(sandbox.path("program"))).succeeds();
    Command::new(sandbox.path("program"))
}

/// An emulated board. QEMU ends when this is dropped.
pub struct Board {
    image: Image,
    qemu: Child,
    monitor: Mutex<BufReader<UnixStream>>,
    folder: Sandbox,
}

impl Board {
    /// Boots a board whose clock follows real time, and whose host is on.
    pub fn start() -> Self {
        Self::running(Image::Frames)
    }

    /// The same, with any image.
    pub fn running(image: Image) -> Self {
        Self::boot(image, image.path(), &[])
    }

    /// The same, from a flat copy of the image.
    pub fn flashed(image: Image, flat: &Path) -> Self {
        Self::boot(image, flat, &[])
    }

    /// Boots a board whose clock advances eight nanoseconds with each instruction.
    pub fn counting_instructions(image: Image) -> Self {
        Self::boot(image, image.path(), &["-icount", "shift=3"])
    }

    fn boot(image: Image, file: &Path, options: &[&str]) -> Self {
        let folder = Sandbox::new();
        let socket = |name| format!("unix:{},server=on,wait=off", folder.path(name).display());
        let (program, devices) = if image == Image::Riscv {
            let meter =
                "-chardev socket,id=meter,path=meter,server=on,wait=off -device pci-serial,addr=1,chardev=meter";
            ("qemu-system-riscv32", format!("-machine virt -bios none {meter}"))
        } else {
            ("qemu-system-arm", "-machine ast1030-evb -serial file:log -serial unix:meter,server=on,wait=off".into())
        };
        let mut qemu = Command::new(program)
            .current_dir(folder.path(""))
            .args(["-nodefaults", "-display", "none", "-S", "-kernel"])
            .arg(file)
            .args(["-serial", &socket("link")])
            .args(devices.split(' '))
            .args(["-qmp", &socket("qmp"), "-gdb", &socket("gdb")])
            .args(options)
            .stdin(Stdio::null())
            .spawn()
            .expect("QEMU starts; `cargo xtask test` installs it");
        let monitor = wait_for("QEMU's monitor", || {
            assert_eq!(qemu.try_wait().ok().flatten(), None, "QEMU has ended");
            UnixStream::connect(folder.path("qmp")).ok()
        });
        let board = Self { image, qemu, monitor: Mutex::new(BufReader::new(monitor)), folder };
        board.execute("qmp_capabilities", json!({}));
        if image != Image::Riscv {
            board.set_power_good(true);
        }
        board.execute("cont", json!({}));
        wait_for("the image to boot", || board.has_booted().then_some(()));
        board
    }

    /// An image without a log is ready for bytes once it has turned on the interrupt of its link's UART.
    fn has_booted(&self) -> bool {
        // Until register 3 says 8N1, register 1 holds the divisor.
        let is_set_up =
            |uart: u64, stride: u64| self.memory(uart + 3 * stride, 1) == [3] && self.memory(uart + stride, 1) == [1];
        match self.image {
            Image::Small => is_set_up(0x7E78_4000, 4),
            Image::Riscv => is_set_up(0x1000_0000, 1),
            _ => !self.log().is_empty(),
        }
    }

    /// The line on which the board measures its host: a byte for each measurement, in halves of a percent.
    pub fn meter(&self) -> UnixStream {
        UnixStream::connect(self.folder.path("meter")).expect("QEMU listens")
    }

    fn execute(&self, command: &str, arguments: Value) -> Value {
        let mut monitor = self.monitor.lock().expect("the monitor is in order");
        let line = format!("{}\n", json!({ "execute": command, "arguments": arguments }));
        monitor.get_mut().write_all(line.as_bytes()).expect("QEMU is running");
        for line in monitor.by_ref().lines() {
            let mut reply: Value = serde_json::from_str(&line.expect("QEMU is running")).expect("QMP is JSON");
            assert!(reply.get("error").is_none(), "{command}: {reply}");
            if let Some(value) = reply.get_mut("return") {
                return value.take();
            }
        }
        panic!("QEMU ended during {command}");
    }

    /// The socket of the link's UART. It takes one connection at a time.
    pub fn socket(&self) -> PathBuf {
        self.folder.path("link")
    }

    fn prefix(&self) -> &str {
        if self.image.speaks_mctp() { "mctp+" } else { "" }
    }

    /// A connection to the link's UART.
    pub fn peer(&self) -> Peer {
        Peer::connect(&self.socket()).speaking(self.image)
    }

    /// The value for `--controller`.
    pub fn address(&self) -> String {
        format!("{}unix:{}", self.prefix(), self.socket().display())
    }

    /// Moves the link's UART to a pseudo-terminal, and returns the value for `--controller`.
    pub fn serial_address(&self) -> String {
        let changed =
            self.execute("chardev-change", json!({ "id": "serial0", "backend": { "type": "pty", "data": {} } }));
        format!("{}serial:{}", self.prefix(), changed["pty"].as_str().expect("QEMU names the terminal"))
    }

    /// The defmt frames from the second UART.
    pub fn log(&self) -> Vec<u8> {
        std::fs::read(self.folder.path("log")).expect("QEMU has made the log")
    }

    fn pin(&self, name: &str) -> bool {
        self.execute("qom-get", json!({ "path": GPIO, "property": name })) == true
    }

    pub fn alert(&self) -> bool {
        self.pin("gpioA0")
    }

    pub fn valid(&self) -> bool {
        self.pin("gpioA1")
    }

    /// A press lasts 200 ms, which a poll on a busy machine can miss. [`Board::log`] grows by it all the same.
    pub fn power_button(&self) -> bool {
        self.pin("gpioA2")
    }

    pub fn set_power_good(&self, high: bool) {
        self.execute("qom-set", json!({ "path": GPIO, "property": "gpioA3", "value": high }));
    }

    /// Resets the chip, and waits for it to boot. The power-good pin keeps its level.
    pub fn reset(&self) {
        let power_good = self.pin("gpioA3");
        self.execute("stop", json!({}));
        let logged = self.log().len();
        self.execute("system_reset", json!({}));
        self.execute("cont", json!({}));
        wait_for("the image to boot again", || (self.log().len() > logged).then_some(()));
        self.set_power_good(power_good);
    }

    /// Sends the processor to an address that holds no code, through QEMU's debugger. Only the watchdog can help then.
    pub fn crash(&self) {
        let mut debugger = UnixStream::connect(self.folder.path("gdb")).expect("QEMU listens for a debugger");
        let mut await_byte = {
            let mut replies = BufReader::new(debugger.try_clone().expect("a socket can be shared")).bytes();
            move |wanted: u8| assert!(replies.any(|byte| byte.is_ok_and(|byte| byte == wanted)), "QEMU has ended")
        };
        // Attaching stops the processor, which QEMU reports in a packet.
        await_byte(b'#');
        let command = "c40000000";
        let checksum = command.bytes().fold(0_u8, u8::wrapping_add);
        write!(debugger, "+${command}#{checksum:02x}").expect("QEMU is running");
        await_byte(b'+');
    }

    /// A copy of some of the board's memory.
    pub fn memory(&self, address: u64, size: u64) -> Vec<u8> {
        let file = self.folder.path("memory");
        self.execute("memsave", json!({ "val": address, "size": size, "filename": file }));
        std::fs::read(file).expect("QEMU has saved the memory")
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}
