//! Runs the benchmarks in `benches/src/bin`, optimised. `speed` needs its peers, which get an environment of their own.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{command, root, run};
use crate::tools;

const PEERS: &str = "jax==0.10.2 lightgbm==4.7.0 numpy==2.4.6 numpyro==0.22.0 pandas==3.1.2";

/// Runs the benchmark that the first argument names. Any other arguments go to `speed`, which runs all of its parts
/// unless they name one.
pub(crate) fn bench(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["rivals", rest @ ..] => {
            return script(&tools::python("proxlb", "proxlb==2.3.0")?.join("python"), "rivals", rest);
        }
        ["vsphere"] => return script(Path::new("python3"), "vsphere", &[&tools::vcenter()?.to_string_lossy()]),
        _ => {}
    }
    let names = names()?;
    let (name, arguments) = match arguments {
        [name, rest @ ..] if names.contains(*name) => (*name, rest),
        _ => ("speed", arguments),
    };
    let mut cargo = command(&format!("cargo run --release --package plimsoll-benches --bin {name} --"));
    if matches!(arguments, ["help" | "--help" | "-h"]) {
        println!("Benchmarks to run by name: {}, rivals, vsphere\n", Vec::from_iter(names).join(", "));
    } else if name == "speed" {
        cargo.env("PLIMSOLL_PYTHON", tools::python("peers", PEERS)?.join("python"));
    }
    run(cargo.args(arguments))
}

/// Runs a benchmark of `benches/peers` that starts the program itself.
fn script(python: &Path, name: &str, arguments: &[&str]) -> Result<()> {
    run(&mut command("cargo build --release --package plimsoll"))?;
    let script = root().join(format!("benches/peers/{name}.py"));
    run(Command::new(python).arg(script).arg(root().join("target/release/plimsoll")).args(arguments))
}

fn names() -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir("benches/src/bin")? {
        names.extend(entry?.path().file_stem().map(|stem| stem.to_string_lossy().into_owned()));
    }
    Ok(names)
}
