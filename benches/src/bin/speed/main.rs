//! Plimsoll's speed beside its peers from PyPI: in one run, on one core, on the same input, by CPU time.
//! Each module is one benchmark, and `peers/` holds the other side. The exit code says whether every target was met.

mod fitting;
mod forecasts;
mod growth;
mod loading;
mod measure;
mod overflow;
mod paper;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use plimsoll_data::{Cluster, Trace};
use plimsoll_import::{ReadOptions, read};

use measure::Targets;

/// The days that models are fitted on.
const TRAINING_DAYS: usize = 11;
const DAY: usize = 288;

/// Measures Plimsoll's speed, beside its peers where it has any
#[derive(Parser)]
struct Args {
    /// The benchmark to run [default: all]
    #[command(subcommand)]
    only: Option<Benchmark>,
    /// A folder with trace.csv.gz, of 12 days or more, and packing.toml
    #[arg(long, global = true, value_name = "FOLDER", default_value = "../shared/bench/bitbrains")]
    fleet: PathBuf,
    /// A large wide trace, gzipped
    #[arg(long, global = true, value_name = "FILE", default_value = "../shared/data/bitbrains-fleet/trace.csv.gz")]
    large: PathBuf,
    /// The numbers of VMs that `growth` tries
    #[arg(long, global = true, value_name = "N", value_delimiter = ',', default_value = "300,1000,3000")]
    vms: Vec<usize>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Reading a trace, beside pandas
    Loading,
    /// Sampling a host's risk, beside NumPy
    Overflow,
    /// Fitting the paper's model, beside NumPyro
    Paper,
    /// Fitting the default model to real VMs
    Fitting,
    /// Forecasts of real fleets, beside LightGBM
    Forecasts {
        /// Folders with trace.csv.gz, of 12 days or more, and risk.toml
        #[arg(default_values = forecasts::FLEETS)]
        fleets: Vec<PathBuf>,
    },
    /// Time and memory of fit, plan and backtest as the fleet grows
    Growth,
    // Peak memory is a process's, so these parts run in one of their own.
    #[command(hide = true)]
    LoadOnce { path: PathBuf },
    #[command(hide = true)]
    GrowthStage { stage: growth::Stage, size: usize, models: PathBuf },
}

fn main() -> Result<()> {
    let Args { only, fleet, large, vms } = Args::parse();
    measure::use_one_core()?;
    let forecasts = Benchmark::Forecasts { fleets: forecasts::FLEETS.map(PathBuf::from).into() };
    let all = || {
        vec![
            Benchmark::Loading,
            Benchmark::Overflow,
            Benchmark::Paper,
            Benchmark::Fitting,
            forecasts,
            Benchmark::Growth,
        ]
    };
    let mut targets = Targets::default();
    for benchmark in only.map_or_else(all, |only| vec![only]) {
        let outcome = match benchmark {
            Benchmark::Loading => loading::run(&large, &mut targets),
            Benchmark::Overflow => overflow::run(&mut targets),
            Benchmark::Paper => paper::run(&mut targets),
            Benchmark::Fitting => fitting::run(&fleet, &mut targets),
            Benchmark::Forecasts { fleets } => fleets.iter().try_for_each(|fleet| forecasts::run(fleet, &mut targets)),
            Benchmark::Growth => growth::run(&fleet, &vms),
            Benchmark::LoadOnce { path } => return loading::once(&path),
            Benchmark::GrowthStage { stage, size, models } => return growth::stage(&fleet, stage, size, &models),
        };
        if let Err(error) = outcome {
            targets.check(false, format!("the benchmark runs: {error:#}"));
        }
    }
    ensure!(targets.missed.is_empty(), "missed: {}", targets.missed.join("; "));
    Ok(())
}

/// The trace and the cluster in a folder.
fn load_fleet(folder: &Path) -> Result<(Trace, Cluster)> {
    load_fleet_with(folder, "packing.toml")
}

/// The same, with the cluster file of this name.
fn load_fleet_with(folder: &Path, cluster: &str) -> Result<(Trace, Cluster)> {
    let cluster = Cluster::load(&folder.join(cluster))?;
    let trace =
        read(&folder.join("trace.csv.gz"), &ReadOptions { cluster: Some(&cluster), ..ReadOptions::default() })?.trace;
    let grid = trace.grid();
    ensure!(
        grid.step_seconds() == 300 && grid.len() > (TRAINING_DAYS + 1) * DAY,
        "the trace needs over 12 days of 5-minute steps"
    );
    Ok((trace, cluster))
}
