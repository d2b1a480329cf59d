//! Real libvirt daemons on one machine, each standing for a host, with tiny QEMU guests that idle or spin.
//! The daemons run in a folder of their own, unprivileged or else in namespaces.
//! All that they start dies with the test, however it ends.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::wait_for;

/// Run as root, libvirtd would take over the machine's own /run/libvirt.
const NOBODY: u32 = 65_534;

/// Waits for its input to close, which happens even if the test is killed, and then ends the processes that the
/// folder's PID files name. libvirt detaches its guests, so no process group holds them.
const REAPER: &str = r#"
read -r _
for round in 1 2; do
    find "$0" -name '*.pid' | while read -r file; do
        pid=$(cat "$file")
        grep -qF "$0" "/proc/$pid/cmdline" && kill -KILL "$pid"
    done
    sleep 0.2
done
rm -rf "$0"
"#;

/// Starts a system daemon that has its own network, its own state, and its own folder `$0`, in namespaces that end with
/// it. The other arguments are its bridges. The daemon insists that Debian's user for QEMU exists.
const APART: &str = r#"
mkdir -p lib log cache
{ cat /etc/passwd; echo libvirt-qemu:x:64055:64055::/:/bin/false; } > passwd
{ cat /etc/group; echo libvirt-qemu:x:64055:; } > group
for pair in passwd:/etc/passwd group:/etc/group libvirt:/etc/libvirt run:/run lib:/var/lib log:/var/log cache:/var/cache; do
    mount --bind "${pair%:*}" "${pair#*:}"
done
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs "$0"
for bridge; do ip link add "$bridge" up type bridge; done
exec libvirtd --config "$HOME/libvirt/libvirtd.conf"
"#;

/// What a guest does with its first vCPU. Any others stay halted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// Halts between timer ticks.
    Idle,
    /// Wants a whole core.
    Spinning,
}

impl Load {
    /// The key that selects this load in the boot sector.
    fn key(self) -> char {
        match self {
            Self::Idle => 'i',
            Self::Spinning => 's',
        }
    }
}

/// A set of hosts. Every method panics on failure, with libvirt's message.
pub struct Lab {
    /// Named `h1`, `h2` and so on.
    pub hosts: Vec<Host>,
    reaper: Child,
}

impl Lab {
    /// Starts `hosts` daemons, and waits until each answers.
    pub fn start(hosts: usize) -> Self {
        Self::of(vec![None; hosts])
    }

    /// The same for hosts that differ: each has these bridges, and a [`Host::local_folder`]. That takes root.
    pub fn start_apart(bridges: &[&[&'static str]]) -> Self {
        let probe = Command::new("unshare").args(["--mount", "--net", "true"]).status();
        assert!(is_root() && probe.is_ok_and(|end| end.success()), "this takes root, and namespaces");
        Self::of(bridges.iter().map(|bridges| Some(bridges.to_vec())).collect())
    }

    fn of(bridges: Vec<Option<Vec<&'static str>>>) -> Self {
        // Under /tmp and briefly named, because socket paths are limited to 107 bytes.
        let root = tempfile::Builder::new().prefix("lab").tempdir_in("/tmp").expect("a temporary folder").keep();
        let reaper = Command::new("sh")
            .args(["-c", REAPER])
            .arg(&root)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("sh");
        hand_over(&root);
        for folder in ["local", "shared"].map(|name| root.join(name)) {
            fs::create_dir(&folder).unwrap();
            hand_over(&folder);
        }
        let hosts = bridges.into_iter().zip(1..).map(|(bridges, n)| Host::new(&root, format!("h{n}"), bridges));
        let mut lab = Self { hosts: hosts.collect(), reaper };
        lab.hosts.iter_mut().for_each(Host::start_daemon);
        lab
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.hosts.iter_mut().for_each(Host::stop_daemon);
        // Waiting closes the reaper's input first.
        let _ = self.reaper.wait();
    }
}

/// One libvirt daemon.
pub struct Host {
    name: String,
    root: PathBuf,
    home: PathBuf,
    /// Only for a host that is apart.
    bridges: Option<Vec<&'static str>>,
    daemon: Option<Child>,
}

impl Host {
    fn new(root: &Path, name: String, bridges: Option<Vec<&'static str>>) -> Self {
        let home = root.join(&name);
        let config = home.join("libvirt");
        for folder in [&home, &config, &home.join("run")] {
            fs::create_dir(folder).unwrap();
            hand_over(folder);
        }
        let mut daemon = format!("host_uuid = \"{}\"\n", uuid(&name));
        let mut qemu = "stdio_handler = \"file\"\nmax_core = 0\n".to_owned();
        if bridges.is_some() {
            daemon += "auth_unix_rw = \"none\"\n";
            qemu += "user = \"root\"\ngroup = \"root\"\nsecurity_driver = \"none\"\ncgroup_controllers = []\nnamespaces = []\n";
        }
        fs::write(config.join("libvirtd.conf"), daemon).unwrap();
        fs::write(config.join("qemu.conf"), qemu).unwrap();
        Self { name, root: root.to_owned(), home, bridges, daemon: None }
    }

    /// A folder that has the same path on all hosts that are apart, and other contents on each.
    pub fn local_folder(&self) -> PathBuf {
        self.root.join("local")
    }

    /// The folder that all hosts share, which holds the guests' floppies.
    pub fn shared_folder(&self) -> PathBuf {
        self.root.join("shared")
    }

    /// The host's name in the lab.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URI for `virsh --connect`.
    pub fn uri(&self) -> String {
        let kind = if self.bridges.is_some() { "system" } else { "session" };
        format!("qemu+unix:///{kind}?socket={}", self.home.join("run/libvirt/libvirt-sock").display())
    }

    /// The `--migrateuri` for a guest that moves to this host.
    pub fn migration_uri(&self) -> String {
        format!("unix://{}", self.home.join("run/migration.sock").display())
    }

    /// The folder of this host's guests' PID files: the agent's `pid_dirs`.
    pub fn pid_dir(&self) -> PathBuf {
        self.home.join("run/libvirt/qemu/run")
    }

    /// The daemon's process, if it runs.
    pub fn daemon_pid(&self) -> Option<u32> {
        self.daemon.as_ref().map(Child::id)
    }

    /// Starts the daemon, unless it runs, and waits until it answers.
    pub fn start_daemon(&mut self) {
        if self.daemon.is_some() {
            return;
        }
        let log = self.home.join("libvirtd.log");
        let mut command = Command::new(if self.bridges.is_some() { "unshare" } else { "libvirtd" });
        match &self.bridges {
            Some(bridges) => {
                command.args(["--mount", "--net", "sh", "-ec", APART]).arg(self.local_folder()).args(bridges)
            }
            None => command.arg("--config").arg(self.home.join("libvirt/libvirtd.conf")),
        }
        .env_clear()
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .envs(["HOME", "XDG_CONFIG_HOME"].map(|key| (key, &self.home)))
        .env("XDG_CACHE_HOME", self.home.join("cache"))
        .env("XDG_RUNTIME_DIR", self.home.join("run"))
        .current_dir(&self.home)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&log).unwrap());
        if is_root() && self.bridges.is_none() {
            command.uid(NOBODY).gid(NOBODY);
        }
        self.daemon = Some(command.spawn().expect("libvirtd, which `cargo xtask test` installs"));
        wait_for("libvirtd", || {
            let ended = self.daemon.as_mut()?.try_wait().unwrap().is_some();
            assert!(!ended, "libvirtd did not start: {}", fs::read_to_string(&log).unwrap_or_default());
            self.try_virsh(&["list"]).ok()
        });
    }

    /// Kills the daemon. Its guests run on, as they do on a real host.
    pub fn stop_daemon(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
    }

    /// Runs `virsh` against this host, and returns its output.
    pub fn virsh(&self, arguments: &[&str]) -> String {
        self.try_virsh(arguments).unwrap_or_else(|error| panic!("virsh {arguments:?} on {}: {error}", self.name))
    }

    fn try_virsh(&self, arguments: &[&str]) -> Result<String, String> {
        let output = Command::new("virsh")
            .args(["--quiet", "--connect", &self.uri()])
            .args(arguments)
            .env("LIBVIRT_AUTOSTART", "0")
            .env("LC_ALL", "C")
            .output()
            .expect("virsh, which `cargo xtask test` installs");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Defines and starts a guest with 16 MiB, waits until it has booted, and returns its UUID.
    pub fn start_guest(&self, name: &str, vcpus: u32, load: Load) -> String {
        self.start_guest_with(name, vcpus, load, "")
    }

    /// The same, with the XML of more devices.
    pub fn start_guest_with(&self, name: &str, vcpus: u32, load: Load, devices: &str) -> String {
        let id = uuid(name);
        let [disk, console, definition] =
            ["img", "out", "xml"].map(|kind| self.shared_folder().join(format!("{id}.{kind}")));
        fs::write(&disk, boot_sector(load)).unwrap();
        let xml = format!(
            "<domain type='qemu'>
               <name>{name}</name> <uuid>{id}</uuid> <memory unit='MiB'>16</memory> <vcpu>{vcpus}</vcpu>
               <os><type arch='x86_64' machine='pc'>hvm</type><boot dev='fd'/></os>
               <devices>
                 <disk type='file' device='floppy'>
                   <driver name='qemu' type='raw'/><source file='{}'/><target dev='fda'/><readonly/>
                 </disk>
                 <serial type='file'><source path='{}'/></serial>
                 <controller type='usb' model='none'/> <memballoon model='none'/> {devices}
               </devices>
             </domain>",
            disk.display(),
            console.display(),
        );
        fs::write(&definition, xml).unwrap();
        self.virsh(&["define", definition.to_str().unwrap()]);
        self.virsh(&["start", &id]);
        wait_for("the guest to boot", || fs::read(&console).ok().filter(|text| text.contains(&b'+')));
        id
    }

    /// Changes what a running guest does. The choice moves with the guest.
    pub fn set_load(&self, guest: &str, load: Load) {
        self.virsh(&["send-key", guest, &format!("KEY_{}", load.key().to_ascii_uppercase())]);
    }

    /// The names of the guests that run here, sorted.
    pub fn guests(&self) -> Vec<String> {
        let mut names: Vec<_> = self.virsh(&["list", "--name"]).lines().map(str::to_owned).collect();
        names.retain(|name| !name.is_empty());
        names.sort();
        names
    }

    /// Moves a running guest to `target`, live.
    pub fn migrate(&self, guest: &str, target: &Host) {
        let (uri, stream) = (target.uri(), target.migration_uri());
        let flags = ["--live", "--unsafe", "--persistent", "--undefinesource"];
        self.virsh(&[&["migrate"], &flags[..], &[guest, &uri, "--migrateuri", &stream]].concat());
    }
}

/// Prints `+` on the serial port, then idles or spins according to the last key pressed.
fn boot_sector(load: Load) -> [u8; 512] {
    #[rustfmt::skip]
    let code = [
        0xBA, 0xF8, 0x03, 0xB0, b'+', 0xEE, //        mov dx, 0x3f8; mov al, '+'; out dx, al
        0xB3, load.key() as u8,             //        mov bl, key
        0xFB,                               // top:   sti
        0xB4, 0x01, 0xCD, 0x16, 0x74, 0x06, //        mov ah, 1; int 0x16; jz work
        0xB4, 0x00, 0xCD, 0x16, 0x88, 0xC3, //        mov ah, 0; int 0x16; mov bl, al
        0x80, 0xFB, b's', 0x75, 0x04,       // work:  cmp bl, 's'; jne idle
        0xE2, 0xFE, 0xEB, 0xEA,             //        loop $; jmp top
        0xF4, 0xEB, 0xE7,                   // idle:  hlt; jmp top
    ];
    let mut sector = [0; 512];
    sector[..code.len()].copy_from_slice(&code);
    sector[510..].copy_from_slice(&[0x55, 0xAA]);
    sector
}

fn uuid(name: &str) -> String {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    format!("5eed0000-0000-4000-8000-{:012x}", hasher.finish() >> 16)
}

fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// Gives a folder to the user that the daemons run as.
fn hand_over(folder: &Path) {
    fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    if is_root() {
        chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
