//! Runs the tests, after installing and building what they need.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Result, ensure};

use crate::shell::{command, read, root, run};
use crate::tools::{self, CC, CHROMIUM, IP, LIBVIRTD, PROMETHEUS, QEMU_ARM, QEMU_X86, Tool, VIRSH};
use crate::{bmc, firmware};

/// The one test that takes too long for every run.
const SOAK: &str = "a_million_faults";
const EVERY_TOOL: &[Tool] = &[CC, QEMU_ARM, QEMU_X86, LIBVIRTD, VIRSH, IP, PROMETHEUS, CHROMIUM];

/// The programs that a suite starts.
fn tools_of(suite: &str) -> &'static [Tool] {
    match suite {
        "agent" | "cluster" => &[CC, QEMU_ARM, QEMU_X86, LIBVIRTD, VIRSH, IP, PROMETHEUS],
        "pilot" => &[QEMU_X86, LIBVIRTD, VIRSH, PROMETHEUS, CHROMIUM],
        "vsphere" => &[CHROMIUM],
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
    tools::vcenter()?;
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
        "vsphere" => drop(tools::vcenter()?),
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
    let test = |flags: &str| {
        let mut cargo = command(&format!("cargo test --workspace --no-fail-fast {tested} -- {flags}"));
        cargo.env("PLIMSOLL_BINARIES_BUILT", "1");
        cargo
    };
    let lacking = lacking()?;
    if lacking.is_empty() {
        return run(&mut test(&format!("--include-ignored --skip {SOAK}")));
    }
    ensure!(env::var_os("CI").is_none() || !lacking.contains(&"../shared"), "CI must have ../shared");
    // The first run shows why each test is ignored. The second takes those of them that can run here.
    let first = test("").stderr(Stdio::inherit()).output()?;
    io::stdout().write_all(&first.stdout)?;
    let printed = String::from_utf8_lossy(&first.stdout);
    let mut second = test("--ignored --exact");
    for (name, why) in printed.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... ignored")) {
        if name.ends_with(SOAK) || lacking.iter().any(|need| why.contains(need)) {
            second.args(["--skip", name]);
        }
    }
    run(&mut second)?;
    ensure!(first.status.success(), "a test failed");
    println!("The tests that need {} stay ignored.", lacking.join(" or "));
    Ok(())
}

/// What no chore can install, as the reasons of ignored tests call it.
fn lacking() -> Result<Vec<&'static str>> {
    let needs = [("../shared", root().join("../shared").is_dir()), ("root", read(&mut command("id -u"))? == "0")];
    Ok(needs.into_iter().filter(|(_, is_there)| !is_there).map(|(need, _)| need).collect())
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
