//! Builds the Debian package: the binary, its manual and completions, and the files under `packaging/`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{command, read, run, target_dir};
use crate::tools::{self, Tool};

const DPKG: Tool = Tool { program: "dpkg-shlibdeps", packages: "dpkg-dev" };

/// Each file of the workspace that is shipped as it is, and where it goes.
const FILES: &[(&str, &str)] = &[
    ("packaging/agent.toml", "etc/plimsoll/agent.toml"),
    ("packaging/plimsoll-agent.service", "lib/systemd/system/plimsoll-agent.service"),
    ("packaging/pilot.env", "etc/plimsoll/pilot.env"),
    ("packaging/plimsoll-pilot.service", "lib/systemd/system/plimsoll-pilot.service"),
    ("packaging/pilot-dashboard.json", "usr/share/plimsoll/pilot-dashboard.json"),
    ("packaging/alerts.yml", "usr/share/plimsoll/alerts.yml"),
    ("packaging/dashboard.json", "usr/share/plimsoll/dashboard.json"),
    ("docs/agent.md", "usr/share/doc/plimsoll/agent.md"),
    ("docs/pilot.md", "usr/share/doc/plimsoll/pilot.md"),
    ("LICENSE-MIT", "usr/share/doc/plimsoll/copyright"),
];

const COMPLETIONS: &[(&str, &str)] = &[
    ("bash", "usr/share/bash-completion/completions/plimsoll"),
    ("fish", "usr/share/fish/vendor_completions.d/plimsoll.fish"),
    ("zsh", "usr/share/zsh/vendor-completions/_plimsoll"),
];

/// Packages `binary`, or else a new release build, and returns the path of the package.
pub(crate) fn build(binary: Option<&str>) -> Result<PathBuf> {
    tools::install(&[DPKG])?;
    if binary.is_none() {
        run(&mut command("cargo build --release --locked --package plimsoll"))?;
    }
    let binary = binary.map_or_else(|| target_dir().join("release/plimsoll"), PathBuf::from);
    let binary = fs::canonicalize(&binary).with_context(|| format!("cannot find {}", binary.display()))?;

    let folder = target_dir().join("deb");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let tree = folder.join("tree");
    stage(&tree, &binary)?;

    let version = env!("CARGO_PKG_VERSION");
    let architecture = read(&mut command("dpkg --print-architecture"))?;
    let size = read(command("du -sk").arg(&tree))?;
    let control = fs::read_to_string("packaging/debian/control")?
        .replace("@VERSION@", version)
        .replace("@ARCHITECTURE@", &architecture)
        .replace("@SIZE@", size.split_whitespace().next().unwrap_or_default())
        .replace("@DEPENDS@", &libraries(&folder, &binary)?);
    put(&tree.join("DEBIAN/control"), control, 0o644)?;
    put(&tree.join("DEBIAN/conffiles"), "/etc/plimsoll/agent.toml\n/etc/plimsoll/pilot.env\n", 0o644)?;
    for script in ["postinst", "prerm", "postrm"] {
        put(&tree.join("DEBIAN").join(script), fs::read(Path::new("packaging/debian").join(script))?, 0o755)?;
    }

    // Whatever the umask, what is installed must be readable by the agent's user.
    run(command("chmod -R u=rwX,go=rX").arg(&tree))?;
    let package = folder.join(format!("plimsoll_{version}_{architecture}.deb"));
    read(command("dpkg-deb --root-owner-group -Zgzip --build").arg(&tree).arg(&package))?;
    Ok(package)
}

/// Tries an upgrade under real systemd. The packages' paths start at the workspace.
pub(crate) fn upgrade(old: &str, new: &str) -> Result<()> {
    tools::install(&[tools::QEMU_X86, Tool { program: "mke2fs", packages: "e2fsprogs" }])?;
    tools::update_apt()?;
    run(command("tests/install/run target/systemd").args([old, new]))
}

fn stage(tree: &Path, binary: &Path) -> Result<()> {
    let installed = tree.join("usr/bin/plimsoll");
    put(&installed, fs::read(binary)?, 0o755)?;
    run(command("strip").arg(installed))?;
    for (source, destination) in FILES {
        put(&tree.join(destination), fs::read(source).with_context(|| format!("cannot read {source}"))?, 0o644)?;
    }
    for (shell, destination) in COMPLETIONS {
        put(&tree.join(destination), read(Command::new(binary).args(["completions", shell]))? + "\n", 0o644)?;
    }
    let manual = tree.join("usr/share/man/man1");
    run(Command::new(binary).arg("man").arg("--output").arg(&manual))?;
    run(command("gzip -9 --no-name --recursive").arg(manual))
}

/// The packages of the shared libraries that `binary` needs.
fn libraries(folder: &Path, binary: &Path) -> Result<String> {
    // The tool insists on running in a source package.
    put(&folder.join("debian/control"), "Source: plimsoll\n", 0o644)?;
    let line = read(command("dpkg-shlibdeps -O --warnings=0").arg(binary).current_dir(folder))?;
    line.strip_prefix("shlibs:Depends=").map(str::to_owned).context("dpkg-shlibdeps named no library")
}

fn put(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
    fs::write(path, contents)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}
