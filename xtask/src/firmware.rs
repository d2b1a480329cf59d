//! Builds the firmware: the AST1030 images, the C library, the Linux program, and the proof that nothing can panic.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::shell::{command, read, run, target_dir};
use crate::tools;

/// The AST1030's processor: a Cortex-M4F.
pub(crate) const THUMB: &str = "thumbv7em-none-eabihf";

fn for_ast1030(verb: &str, binary: &str) -> String {
    format!("cargo {verb} -p plimsoll-ast1030 --bin {binary} --features image --profile firmware --target {THUMB}")
}

/// The image that speaks the link in its own frames, and the one that speaks MCTP.
pub(crate) const IMAGES: [&str; 2] = ["plimsoll-ast1030", "plimsoll-ast1030-mctp"];

/// Builds one of the [`IMAGES`], and returns its path.
pub(crate) fn image(name: &str) -> Result<PathBuf> {
    tools::rust_target(THUMB)?;
    run(&mut command(&for_ast1030("build", name)))?;
    Ok(target_dir().join(THUMB).join("firmware").join(name))
}

/// Builds the Linux program with OpenBMC's sensor for an AST2600's Cortex-A7, and returns its path.
pub(crate) fn openbmc(profile: &str) -> Result<PathBuf> {
    const ARMV7: &str = "armv7-unknown-linux-gnueabihf";
    tools::install(&[tools::ARM_CC])?;
    let mut build = command(&format!("cargo build -p plimsoll-linux --features openbmc --target {ARMV7}"));
    build.args(["--profile", profile]).env("CARGO_TARGET_ARMV7_UNKNOWN_LINUX_GNUEABIHF_LINKER", tools::ARM_CC.program);
    if !tools::has_or_adds(ARMV7)? {
        // This leaves the standard library's source in the sysroot.
        tools::compile_rust_target(THUMB)?;
        build.arg("-Zbuild-std=std,panic_abort").env("RUSTC_BOOTSTRAP", "1");
    }
    run(&mut build)?;
    Ok(target_dir().join(ARMV7).join(if profile == "dev" { "debug" } else { profile }).join("plimsoll-linux"))
}

/// Builds the C library for a target or else the host, and returns the archive's path.
pub(crate) fn archive(target: Option<&str>) -> Result<PathBuf> {
    let target = target.map_or_else(|| read(&mut command("rustc --print host-tuple")), |target| Ok(target.into()))?;
    tools::rust_target(&target)?;
    run(command("cargo build -p plimsoll-c --profile firmware --target").arg(&target))?;
    Ok(target_dir().join(target).join("firmware/libplimsoll_c.a"))
}

/// Rewrites the C header from the Rust source.
pub(crate) fn header() -> Result<()> {
    run(command("cargo test -p plimsoll-c the_header_is_current").env("PLIMSOLL_WRITE_HEADER", "1"))
}

/// Links a program that calls all of core and every responder, and has no panic handler.
/// It then sees the same fail with a panic planted.
pub(crate) fn no_panic() -> Result<()> {
    tools::rust_target(THUMB)?;
    let link = for_ast1030("rustc", "no-panic");
    run(&mut command(&link))?;
    let planted = command(&link).args(["--", "--cfg", "planted_panic"]).output()?;
    let caught = String::from_utf8_lossy(&planted.stderr).contains("undefined symbol: plimsoll_core_can_panic");
    ensure!(caught, "the check missed a planted panic");
    println!("neither core nor a responder can panic");
    Ok(())
}
