//! Builds the firmware: the AST1030 image, the C library, and the proof that core cannot panic.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::shell::{command, read, run, target_dir};
use crate::tools;

/// The AST1030's processor: a Cortex-M4F.
pub(crate) const THUMB: &str = "thumbv7em-none-eabihf";

fn for_ast1030(verb: &str, binary: &str) -> String {
    format!("cargo {verb} -p plimsoll-ast1030 --bin {binary} --features image --profile firmware --target {THUMB}")
}

/// Builds the AST1030 image, and returns its path.
pub(crate) fn image() -> Result<PathBuf> {
    tools::rust_target(THUMB)?;
    run(&mut command(&for_ast1030("build", "plimsoll-ast1030")))?;
    Ok(target_dir().join(THUMB).join("firmware/plimsoll-ast1030"))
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

/// Links a program that calls all of core and has no panic handler, then sees the same fail with a panic planted.
pub(crate) fn no_panic() -> Result<()> {
    tools::rust_target(THUMB)?;
    let link = for_ast1030("rustc", "no-panic");
    run(&mut command(&link))?;
    let planted = command(&link).args(["--", "--cfg", "planted_panic"]).output()?;
    let caught = String::from_utf8_lossy(&planted.stderr).contains("undefined symbol: plimsoll_core_can_panic");
    ensure!(caught, "the check missed a planted panic");
    println!("core cannot panic");
    Ok(())
}
