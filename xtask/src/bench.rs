//! Runs the benchmarks in `benches/src/bin`, optimised. `speed` needs its peers, which get an environment of their own.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;

use crate::shell::{command, run};
use crate::tools;

const PEERS: &str = "jax==0.10.2 lightgbm==4.7.0 numpy==2.4.6 numpyro==0.22.0 pandas==3.1.2";

/// Runs the benchmark that the first argument names. Any other arguments go to `speed`, which runs all of its parts
/// unless they name one.
pub(crate) fn bench(arguments: &[&str]) -> Result<()> {
    let names = names()?;
    let (name, arguments) = match arguments {
        [name, rest @ ..] if names.contains(*name) => (*name, rest),
        _ => ("speed", arguments),
    };
    let mut cargo = command(&format!("cargo run --release --package plimsoll-benches --bin {name} --"));
    if matches!(arguments, ["help" | "--help" | "-h"]) {
        println!("Benchmarks to run by name: {}\n", Vec::from_iter(names).join(", "));
    } else if name == "speed" {
        cargo.env("PLIMSOLL_PYTHON", tools::python("peers", PEERS)?.join("python"));
    }
    run(cargo.args(arguments))
}

fn names() -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir("benches/src/bin")? {
        names.extend(entry?.path().file_stem().map(|stem| stem.to_string_lossy().into_owned()));
    }
    Ok(names)
}
