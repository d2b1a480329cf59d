//! Formatting, lints and documentation, with every warning an error.

use anyhow::{Result, ensure};

use crate::firmware::{RISCV, THUMB};
use crate::shell::{command, read, run};
use crate::tools;

/// Runs every check, also after one has failed.
pub(crate) fn all() -> Result<()> {
    tools::rust_target(THUMB)?;
    tools::rust_target(RISCV)?;
    let bare_metal =
        "-p plimsoll-core -p plimsoll-bmc -p plimsoll-portable -p plimsoll-c -p plimsoll-ast1030 --all-features";
    let outcomes = [
        run(&mut command("cargo fmt --all --check")),
        run(&mut command("cargo fmt --manifest-path fuzz/Cargo.toml --check")),
        // A macro declares these modules, so Cargo does not find them.
        read(&mut command("git ls-files agent/plan/src/constraint agent/drivers/src/*/mod.rs"))
            .and_then(|files| run(command("rustfmt --edition 2024 --check").args(files.lines()))),
        run(&mut command("cargo clippy --workspace --all-targets -- -D warnings")),
        run(&mut command(&format!("cargo clippy {bare_metal} --target {THUMB} -- -D warnings"))),
        run(&mut command(&format!("cargo clippy -p plimsoll-riscv --features image --target {RISCV} -- -D warnings"))),
        run(&mut command("cargo clippy -p plimsoll-linux --features openbmc -- -D warnings")),
        run(command("cargo doc --workspace --no-deps --document-private-items").env("RUSTDOCFLAGS", "-D warnings")),
        python(),
    ];
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn python() -> Result<()> {
    let files = read(&mut command("git ls-files *.py"))?;
    if files.is_empty() {
        return Ok(());
    }
    let programs = tools::python("linters", "ruff==0.17.8 mypy==2.5.0")?;
    let check = |line: &str| run(command(&format!("{}/{line}", programs.display())).args(files.lines()));
    check("ruff check --no-cache")?;
    check("mypy --disallow-untyped-defs --ignore-missing-imports --cache-dir target/mypy")
}
