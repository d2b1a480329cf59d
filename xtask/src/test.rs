//! Runs the tests, after installing and building what they need.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};

use crate::shell::{command, root, run};
use crate::tools::{self, CC, CHROMIUM, IP, LIBVIRTD, PROMETHEUS, QEMU_ARM, QEMU_X86, Tool, VIRSH};
use crate::{bmc, firmware};

const EVERY_TOOL: &[Tool] = &[CC, QEMU_ARM, QEMU_X86, LIBVIRTD, VIRSH, IP, PROMETHEUS, CHROMIUM];

/// The programs that a suite starts.
fn tools_of(suite: &str) -> &'static [Tool] {
    match suite {
        "agent" | "cluster" => &[CC, QEMU_ARM, QEMU_X86, LIBVIRTD, VIRSH, IP, PROMETHEUS],
        "pilot" => &[QEMU_X86, LIBVIRTD, VIRSH, PROMETHEUS, CHROMIUM],
        "firmware" => &[CC, QEMU_ARM],
        "budget" => &[CC, tools::ARM_CC, QEMU_ARM, tools::QEMU_RISCV],
        "import" | "prometheus" => &[PROMETHEUS],
        _ => &[],
    }
}

/// Runs the unit tests, the doc tests and every suite but `budget`.
pub(crate) fn all() -> Result<()> {
    tools::install(EVERY_TOOL)?;
    tools::redfish_emulator()?;
    tools::scorer()?;
    bmc::prepare_ports()?;
    bmc::prepare()?;
    build_and_test("--tests", "")
}

/// Runs one suite of `tests/tests`.
pub(crate) fn suite(name: &str) -> Result<()> {
    let suites = suites()?;
    ensure!(suites.contains(name), "there is no suite `{name}`; choose from {}", Vec::from_iter(suites).join(", "));
    tools::install(tools_of(name))?;
    match name {
        "cluster" => tools::redfish_emulator()?,
        "bmc" => bmc::prepare()?,
        "ports" => bmc::prepare_ports()?,
        "scored" | "site" => tools::scorer()?,
        _ => {}
    }
    let selection = format!("--test {name}");
    build_and_test(&selection, &selection)
}

/// Measures the firmware against its budgets, and shows that core cannot panic.
pub(crate) fn budget() -> Result<()> {
    tools::install(tools_of("budget"))?;
    let measured = run(&mut command("cargo test --workspace --test budget -- --nocapture --test-threads 1 --quiet"));
    firmware::no_panic().and(measured)
}

fn build_and_test(built: &str, tested: &str) -> Result<()> {
    // One build of the whole workspace gives every dependency one set of features, so that none is compiled twice.
    run(&mut command(&format!("cargo build --workspace --bins {built}")))?;
    run(command(&format!("cargo test --workspace --no-fail-fast {tested}")).env("PLIMSOLL_BINARIES_BUILT", "1"))
}

fn suites() -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(root().join("tests/tests"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "rs") || path.join("main.rs").exists() {
            names.extend(path.file_stem().map(|stem| stem.to_string_lossy().into_owned()));
        }
    }
    Ok(names)
}
