//! Builds one static binary, which runs on any Linux of its architecture: RHEL as well as Debian.
//!
//! It holds the C library and a copy of the time zones, for a machine that has none. It finds hosts by `/etc/hosts` and
//! DNS alone (see `main.rs`), which glibc has had built in since 2.34.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{command, read, run, target_dir};
use crate::tools::{self, CC, Tool};

const BINUTILS: Tool = Tool { program: "readelf", packages: "binutils" };

/// Returns the path of the binary.
pub(crate) fn build() -> Result<PathBuf> {
    tools::install(&[CC, BINUTILS])?;
    let glibc = read(&mut command("getconf GNU_LIBC_VERSION"))?;
    ensure!(has_resolver(&glibc), "a static binary needs glibc 2.34 or later to resolve names, and this is {glibc}");
    // Only the last link differs, so most of a release build is reused.
    let build = "cargo rustc --release --locked --package plimsoll --bin plimsoll --features bundled-time-zones";
    run(command(build).args(["--", "-C", "target-feature=+crt-static", "-C", "strip=symbols"]))?;

    let folder = target_dir().join("static");
    let binary = folder.join(format!("plimsoll-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH));
    fs::create_dir_all(&folder)?;
    fs::copy(target_dir().join("release/plimsoll"), &binary).context("cannot copy the binary")?;
    check(&binary)?;
    Ok(binary)
}

fn has_resolver(glibc: &str) -> bool {
    let numbers = glibc.trim_start_matches("glibc ").split('.').map(|number| number.parse().unwrap_or(0));
    numbers.collect::<Vec<u32>>() >= vec![2, 34]
}

fn check(binary: &Path) -> Result<()> {
    let headers = read(command("readelf --program-headers --dynamic").arg(binary))?;
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "{} needs shared libraries", binary.display());
    let simulate = "simulate --vms 1 --days 1 --timezone Europe/Oslo";
    read(Command::new(binary).args(simulate.split(' ')).env_clear()).map(drop)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_old_c_library_is_noticed() {
        assert_eq!(
            ["glibc 2.28", "glibc 2.9", "glibc 2.34", "glibc 3.0"].map(super::has_resolver),
            [false, false, true, true]
        );
    }
}
