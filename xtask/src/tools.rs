//! Installs the programs and Rust targets that a chore lacks. It says so first, and asks on a terminal.
//! Without apt it only names them.

use std::fs;
use std::io::{self, BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::shell::{command, exists, read, root, run};

/// A program, and the Debian packages that provide it.
pub(crate) struct Tool {
    pub(crate) program: &'static str,
    pub(crate) packages: &'static str,
}

pub(crate) const CC: Tool = Tool { program: "cc", packages: "gcc libc6-dev" };
pub(crate) const ARM_CC: Tool =
    Tool { program: "arm-linux-gnueabihf-gcc", packages: "gcc-arm-linux-gnueabihf libc6-dev-armhf-cross" };
pub(crate) const QEMU_ARM: Tool = Tool { program: "qemu-system-arm", packages: "qemu-system-arm" };
pub(crate) const AARCH64_CC: Tool =
    Tool { program: "aarch64-linux-gnu-gcc", packages: "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" };
pub(crate) const QEMU_RISCV: Tool = Tool { program: "qemu-system-riscv32", packages: "qemu-system-misc" };
pub(crate) const QEMU_X86: Tool = Tool { program: "qemu-system-x86_64", packages: "qemu-system-x86" };
// Not libvirt-daemon-system: the tests start their own daemons, and that package brings systemd with it.
pub(crate) const LIBVIRTD: Tool = Tool { program: "libvirtd", packages: "libvirt-daemon libvirt-daemon-driver-qemu" };
pub(crate) const IP: Tool = Tool { program: "ip", packages: "iproute2" };
pub(crate) const VIRSH: Tool = Tool { program: "virsh", packages: "libvirt-clients" };
pub(crate) const PROMETHEUS: Tool = Tool { program: "prometheus", packages: "prometheus" };
pub(crate) const CHROMIUM: Tool = Tool { program: "chromedriver", packages: "chromium chromium-driver" };
const PYTHON: Tool = Tool { program: "python3", packages: "python3 python3-venv" };

/// Installs those of `tools` that are missing.
pub(crate) fn install(tools: &[Tool]) -> Result<()> {
    let missing: Vec<&Tool> = tools.iter().filter(|tool| !exists(tool.program)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let programs = missing.iter().map(|tool| tool.program).collect::<Vec<_>>().join(", ");
    let packages = missing.iter().map(|tool| tool.packages).collect::<Vec<_>>().join(" ");
    ensure!(exists("apt-get"), "install these programs and try again: {programs} (on Debian: {packages})");

    announce(&format!("the Debian packages {packages}, with what they depend on, by apt-get as root"))?;
    let install = format!("apt-get install --yes --no-install-recommends {packages}");
    update_apt()?;
    let preview = read(command(&install).arg("--simulate"))?;
    if let Some(package) = touches_init(&preview) {
        bail!("installing {programs} would change {package}, which can take a machine down; install them yourself");
    }
    run(as_root(&install)?.arg("-qq"))
}

/// Says what is about to be installed, and on a terminal waits for a yes.
pub(crate) fn announce(what: &str) -> Result<()> {
    eprintln!("This will install {what}.");
    ensure!(!io::stdin().is_terminal() || agrees(io::stdin().lock())?, "stopped before installing {what}");
    Ok(())
}

fn agrees(mut person: impl BufRead) -> Result<bool> {
    eprint!("Go on? [y/N] ");
    let mut answer = String::new();
    person.read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

pub(crate) fn update_apt() -> Result<()> {
    run(&mut as_root("apt-get update -qq")?)
}

/// The first package of the init system that a simulated install would add or upgrade.
fn touches_init(preview: &str) -> Option<&str> {
    let mut packages = preview.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    packages.find(|package| matches!(*package, "systemd" | "systemd-sysv" | "udev"))
}

fn as_root(line: &str) -> Result<Command> {
    let sudo = if read(&mut command("id -u"))? == "0" { "" } else { "sudo" };
    Ok(command(&format!("{sudo} env DEBIAN_FRONTEND=noninteractive {line}")))
}

/// Installs a bare-metal Rust target if it is missing.
pub(crate) fn rust_target(target: &str) -> Result<()> {
    if has_or_adds(target)? { Ok(()) } else { compile_rust_target(target) }
}

/// Whether a Rust target is installed, after asking rustup for it if need be.
pub(crate) fn has_or_adds(target: &str) -> Result<bool> {
    let libraries = read(command("rustc --print target-libdir --target").arg(target))?;
    if has_core(Path::new(&libraries)) {
        return Ok(true);
    }
    announce(&format!("the Rust target {target}, in this toolchain"))?;
    Ok(run(command("rustup target add").arg(target)).is_ok())
}

/// Installs a bare-metal Rust target from source, unless it is there.
pub(crate) fn compile_rust_target(target: &str) -> Result<()> {
    let can_compile = target.contains("-none") && exists("micromamba");
    ensure!(can_compile, "install the Rust target {target} and try again");
    run(command("bash").arg(root().join("xtask/add-rust-target")).arg(target))
}

fn has_core(libraries: &Path) -> bool {
    let mut files = fs::read_dir(libraries).into_iter().flatten().flatten();
    files.any(|file| file.file_name().to_string_lossy().starts_with("libcore-"))
}

/// Installs Python `packages` in the virtual environment `target/NAME`, and returns the folder of its programs.
pub(crate) fn python(name: &str, packages: &str) -> Result<PathBuf> {
    let folder = Path::new("target").join(name);
    let (programs, receipt) = (folder.join("bin"), folder.join("installed"));
    if !fs::read_to_string(&receipt).is_ok_and(|installed| installed == packages) {
        install(&[PYTHON])?;
        announce(&format!("the Python packages {packages}, in {}", folder.display()))?;
        run(command("python3 -m venv").arg(&folder))
            .context("Python cannot make a virtual environment; on Debian, install python3-venv")?;
        run(Command::new(programs.join("pip")).args(["install", "--quiet"]).args(packages.split(' ')))?;
        fs::write(receipt, packages)?;
    }
    Ok(programs)
}

/// Installs OpenStack's Redfish emulator in `target/sushy`, where the `cluster` suite looks for it.
pub(crate) fn redfish_emulator() -> Result<()> {
    python("sushy", "sushy-tools==2.2.0").map(drop)
}

/// Builds the simulator of vCenter, and installs pyvmomi as its peer. Returns the simulator.
pub(crate) fn vcenter() -> Result<PathBuf> {
    let folder = root().join("target/vcenter");
    if !folder.join("vcenter").exists() {
        ensure!(
            exists("apt-get") && exists("micromamba"),
            "the simulator of vCenter is built with apt-get and micromamba"
        );
        announce("Debian's govmomi and conda-forge's Go, in target/vcenter")?;
        update_apt()?;
    }
    run(Command::new(root().join("tests/vcenter/build")).arg(&folder))?;
    python("pyvmomi", "pyvmomi==9.1.1.0")?;
    Ok(folder.join("vcenter"))
}

/// Installs what `../shared/tools/score` imports in `target/scorer`, if there is such a folder.
pub(crate) fn scorer() -> Result<()> {
    if Path::new("../shared").is_dir() {
        python("scorer", "numpy==2.4.6 pandas==3.1.2")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{agrees, touches_init};

    #[test]
    fn only_a_yes_is_a_yes() {
        let answers = ["y\n", "Yes\n", "\n", "no\n", ""].map(|answer| agrees(answer.as_bytes()).unwrap());
        assert_eq!(answers, [true, true, false, false, false]);
    }

    #[test]
    fn an_install_that_upgrades_systemd_is_noticed() {
        let harmless = "Inst libsystemd0 (252 Debian)\nInst prometheus (2.42 Debian)\nConf udev (252 Debian)";
        assert_eq!(touches_init(harmless), None);
        assert_eq!(touches_init("Inst qemu (7.2 Debian)\nInst udev [251] (252 Debian)"), Some("udev"));
    }
}
