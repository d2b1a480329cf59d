//! Builds the firmware.

use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{command, run, target_dir};
use crate::tools;

/// The AST1030's processor: a Cortex-M4F.
pub(crate) const THUMB: &str = "thumbv7em-none-eabihf";

/// Builds the AST1030 image, and returns its path.
pub(crate) fn image() -> Result<PathBuf> {
    tools::rust_target(THUMB)?;
    run(&mut command(&format!("cargo build -p plimsoll-ast1030 --all-features --profile firmware --target {THUMB}")))?;
    Ok(target_dir().join(THUMB).join("firmware/plimsoll-ast1030"))
}
