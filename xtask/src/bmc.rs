//! Gets what the `bmc` and `ports` suites need: their independent peers, and the makings of a Linux guest with an IPMI driver.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::firmware;
use crate::shell::{command, read, run};
use crate::tools::{self, CC, QEMU_ARM, QEMU_X86, Tool};

const PEERS: &[Tool] = &[
    CC,
    QEMU_ARM,
    QEMU_X86,
    Tool { program: "qemu-arm", packages: "qemu-user" },
    Tool { program: "ipmitool", packages: "ipmitool" },
    Tool { program: "dbus-daemon", packages: "dbus-daemon" },
    Tool { program: "dbus-send", packages: "dbus-bin" },
];

fn peers() -> Result<()> {
    tools::install(PEERS)?;
    tools::python("pymctp", "pymctp==0.4.0 pymctp-exerciser-serial==0.2.6 jeepney==0.9.0")?;
    firmware::image("mctp")?;
    firmware::openbmc("dev").map(drop)
}

pub(crate) fn prepare() -> Result<()> {
    peers()?;
    guest()
}

pub(crate) fn prepare_ports() -> Result<()> {
    peers()?;
    tools::install(&[tools::QEMU_RISCV])?;
    tools::scorer()?;
    firmware::IMAGES.into_iter().try_for_each(|name| firmware::image(name).map(drop))?;
    firmware::smartnic("dev").map(drop)
}

/// Unpacks Debian's kernel, its IPMI modules and BusyBox in `target/guest`. Neither package is installed.
fn guest() -> Result<()> {
    let folder = Path::new("target/guest");
    if folder.join("unpacked").exists() {
        return Ok(());
    }
    tools::announce("Debian's kernel and BusyBox for a guest, only in target/guest, after apt-get update as root")?;
    fs::create_dir_all(folder)?;
    tools::update_apt()?;
    let depends = read(&mut command("apt-cache depends linux-image-amd64"))?;
    let kernel = depends.split_whitespace().skip(1).find(|word| word.starts_with("linux-image-"));
    let kernel = kernel.context("apt knows of no kernel for amd64")?;
    let script = format!(
        "apt-get download -qq {kernel} busybox-static
         dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --wildcards --transform 's,.*/,,;s,^vmlinuz.*,vmlinuz,' \
             '*/vmlinuz-*' '*/ipmi_msghandler.ko*' '*/ipmi_devintf.ko*' '*/ipmi_si.ko*'
         dpkg-deb --fsys-tarfile busybox-static*.deb | tar -x --wildcards --transform 's,.*/,,' '*/bin/busybox'
         rm ./*.deb
         touch unpacked"
    );
    run(command("sh -ec").arg(script).current_dir(folder))
}
