//! Builds the firmware: the images, the C library, the Linux program, and the proof that nothing can panic.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::shell::{command, read, run, target_dir};
use crate::tools::{self, Tool};

/// The AST1030's processor: a Cortex-M4F.
pub(crate) const THUMB: &str = "thumbv7em-none-eabihf";
/// A 32-bit RISC-V core with single-precision floats.
pub(crate) const RISCV: &str = "riscv32imafc-unknown-none-elf";

/// The names that [`image`] takes.
pub(crate) const IMAGES: [&str; 4] = ["frames", "mctp", "small", "riscv"];

fn for_board(verb: &str, package: &str, binary: &str, profile: &str, target: &str) -> String {
    format!("cargo {verb} -p {package} --bin {binary} --features image --profile {profile} --target {target}")
}

/// Builds one of the [`IMAGES`], and returns its path.
pub(crate) fn image(name: &str) -> Result<PathBuf> {
    let (package, binary, profile, target) = match name {
        "frames" => ("plimsoll-ast1030", "plimsoll-ast1030", "firmware", THUMB),
        "mctp" => ("plimsoll-ast1030", "plimsoll-ast1030-mctp", "firmware", THUMB),
        "small" => ("plimsoll-ast1030", "plimsoll-ast1030-small", "small", THUMB),
        "riscv" => ("plimsoll-riscv", "plimsoll-riscv", "firmware", RISCV),
        _ => bail!("there is no image `{name}`; choose from {}", IMAGES.join(", ")),
    };
    tools::rust_target(target)?;
    run(&mut command(&for_board("build", package, binary, profile, target)))?;
    Ok(target_dir().join(target).join(profile).join(binary))
}

/// Builds the Linux program with OpenBMC's sensor for an AST2600's Cortex-A7, and returns its path.
pub(crate) fn openbmc(profile: &str) -> Result<PathBuf> {
    linux("armv7-unknown-linux-gnueabihf", tools::ARM_CC, "openbmc", profile)
}

/// Builds the Linux program for a SmartNIC's 64-bit Arm cores, and returns its path.
pub(crate) fn smartnic(profile: &str) -> Result<PathBuf> {
    linux("aarch64-unknown-linux-gnu", tools::AARCH64_CC, "", profile)
}

fn linux(target: &str, linker: Tool, features: &str, profile: &str) -> Result<PathBuf> {
    let mut build = command(&format!("cargo build -p plimsoll-linux --profile {profile} --target {target}"));
    let variable = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
    build.args(["--features", features]).env(variable, linker.program);
    tools::install(&[linker])?;
    if !tools::has_or_adds(target)? {
        // This leaves the standard library's source in the sysroot.
        tools::compile_rust_target(THUMB)?;
        build.arg("-Zbuild-std=std,panic_abort").env("RUSTC_BOOTSTRAP", "1");
    }
    run(&mut build)?;
    Ok(target_dir().join(target).join(if profile == "dev" { "debug" } else { profile }).join("plimsoll-linux"))
}

/// Builds the C library, or the small one, for a target or else the host. Returns the archive's path.
pub(crate) fn archive(target: Option<&str>, is_small: bool) -> Result<PathBuf> {
    let target = target.map_or_else(|| read(&mut command("rustc --print host-tuple")), |target| Ok(target.into()))?;
    let (profile, features) = if is_small { ("small", "small") } else { ("firmware", "") };
    tools::rust_target(&target)?;
    run(command("cargo build -p plimsoll-c").args([
        "--profile",
        profile,
        "--features",
        features,
        "--target",
        &target,
    ]))?;
    Ok(target_dir().join(target).join(profile).join("libplimsoll_c.a"))
}

/// Rewrites the C header from the Rust source.
pub(crate) fn header() -> Result<()> {
    run(command("cargo test -p plimsoll-c the_header_is_current").env("PLIMSOLL_WRITE_HEADER", "1"))
}

/// Links a program that calls all of core and every responder, and has no panic handler.
/// It then sees the same fail with a panic planted.
pub(crate) fn no_panic() -> Result<()> {
    tools::rust_target(THUMB)?;
    let link = for_board("rustc", "plimsoll-ast1030", "no-panic", "firmware", THUMB);
    run(&mut command(&link))?;
    let planted = command(&link).args(["--", "--cfg", "planted_panic"]).output()?;
    let caught = String::from_utf8_lossy(&planted.stderr).contains("undefined symbol: plimsoll_core_can_panic");
    ensure!(caught, "the check missed a planted panic");
    println!("neither core nor a responder can panic");
    Ok(())
}
