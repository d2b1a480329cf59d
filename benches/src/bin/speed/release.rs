//! The commands that users wait for, beside the first release. Both programs are built from source by Cargo, and each
//! figure is the CPU time of a whole command, its loading included.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{Cluster, Grid, Trace};
use serde_json::Value;

use crate::growth::copies;
use crate::measure::{Targets, child_seconds};
use crate::{DAY, TRAINING_DAYS, load_fleet};

const FIRST_RELEASE: &str = "bd64301";
const LEAST_SPEED_UP: f64 = 3.0;
/// Ten times the VMs may cost this many times as much.
const MOST_GROWTH: f64 = 15.0;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Part {
    /// A cold release build
    Compile,
    /// `backtest --report` on the large fleet, with its fit
    Report,
    /// A replayed day of 300 VMs, and of 3,000
    Day,
    /// `evaluate` on 30 VMs for 180 days
    Evaluate,
}

/// One of the two programs.
struct Program {
    source: PathBuf,
    target: PathBuf,
}

impl Program {
    /// Returns the CPU time of the build.
    fn build(&self, is_cold: bool) -> Result<f64> {
        if is_cold && self.target.exists() {
            fs::remove_dir_all(&self.target)?;
        }
        let mut cargo = Command::new("cargo");
        cargo.args(["build", "--release", "--locked", "--quiet", "--target-dir"]).arg(&self.target);
        child_seconds(cargo.current_dir(&self.source))
    }

    /// Returns the CPU time of one command, which runs in `folder`.
    fn run(&self, folder: &Path, line: &str) -> Result<f64> {
        let mut program = Command::new(self.target.join("release/plimsoll"));
        child_seconds(program.args(line.split(' ')).current_dir(folder).stdout(Stdio::null()))
    }
}

/// The first release, and this checkout.
fn programs() -> Result<[Program; 2]> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("the benchmarks lie in the workspace")?;
    let folder = root.join("target/beside-release");
    let source = folder.join(FIRST_RELEASE);
    if !source.join("Cargo.lock").exists() {
        fs::create_dir_all(&source)?;
        let archive = folder.join("source.tar");
        child_seconds(Command::new("git").args(["archive", FIRST_RELEASE, "-o"]).arg(&archive).current_dir(root))?;
        child_seconds(Command::new("tar").arg("-xf").arg(archive).current_dir(&source))?;
    }
    Ok([Program { source, target: folder.join("first") }, Program { source: root.into(), target: folder.join("now") }])
}

pub(crate) fn run(parts: &[Part], fleet: &Path, large: &Path, targets: &mut Targets) -> Result<()> {
    println!("\nCPU seconds, beside the first release ({FIRST_RELEASE})");
    let wants = |part| parts.is_empty() || parts.contains(&part);
    let (programs, scratch) = (programs()?, tempfile::tempdir()?);
    let folder = scratch.path();
    let mut compare = |what: &str, least: Option<f64>, work: &dyn Fn(&Program) -> Result<f64>| {
        let (first, now) = (work(&programs[0])?, work(&programs[1])?);
        println!("  {what:48} first {first:7.2}, now {now:7.2}");
        if let Some(least) = least {
            targets.check(first >= least * now, format!("{what} is {least} times as fast: {:.2}", first / now));
        }
        anyhow::Ok(now)
    };

    if wants(Part::Compile) {
        compare("a cold build", Some(1.0), &|program| program.build(true))?;
    }
    programs.iter().try_for_each(|program| program.build(false).map(drop))?;
    if wants(Part::Report) {
        fs::copy(large, folder.join("large.csv.gz"))?;
        fs::copy(large.with_file_name("cluster.toml"), folder.join("large.toml"))?;
        let line = "backtest large.csv.gz --cluster large.toml --report report.html";
        compare("backtest --report", Some(LEAST_SPEED_UP), &|program| program.run(folder, line))?;
    }
    if wants(Part::Evaluate) {
        write_half_a_year(fleet, folder)?;
        let line = "evaluate long.csv --cluster long.toml";
        compare("evaluate", Some(LEAST_SPEED_UP), &|program| program.run(folder, line))?;
    }
    if wants(Part::Day) {
        let (originals, split) =
            load_fleet(fleet).map(|(trace, _)| (trace.vms().len(), trace.grid().time(TRAINING_DAYS * DAY)))?;
        let mut day = |vms: usize, least| {
            let (trace, cluster) = copies(fleet, vms, (TRAINING_DAYS + 1) * DAY + 1)?;
            write_wide(&trace, &folder.join(format!("{vms}.csv")))?;
            cluster.save(&folder.join(format!("{vms}.toml")))?;
            compare(&format!("a day of {vms} VMs on {} hosts", cluster.hosts.len()), least, &|program| {
                let fitted = program.target.join("models.json");
                if vms == originals {
                    program.run(folder, &format!("fit {vms}.csv --cluster {vms}.toml --until {split} -o m.json"))?;
                    fs::copy(folder.join("m.json"), &fitted)?;
                }
                fs::write(folder.join("m.json"), models_of_copies(&fitted, &trace)?)?;
                program.run(folder, &format!("backtest {vms}.csv --cluster {vms}.toml --models m.json --policy risk"))
            })
        };
        let (few, many) = (day(originals, None)?, day(10 * originals, Some(LEAST_SPEED_UP))?);
        let claim = format!("ten times the VMs cost at most {MOST_GROWTH} times as much: {:.1}", many / few);
        targets.check(many <= MOST_GROWTH * few, claim);
    }
    Ok(())
}

/// A models file in which each VM of `trace` has the model of the first copy of its original.
fn models_of_copies(fitted: &Path, trace: &Trace) -> Result<String> {
    let mut file: Value = serde_json::from_slice(&fs::read(fitted)?)?;
    let model = |name: &str| Some(file["vms"].get(format!("{}-0", name.rsplit_once('-')?.0))?.clone());
    let models = trace.vms().iter().map(|vm| Some((vm.name.clone(), model(&vm.name)?)));
    file["vms"] = Value::Object(models.collect::<Option<_>>().context("a VM has no model")?);
    Ok(file.to_string())
}

/// The first 30 VMs of a fleet on two hosts, with their whole days repeated to make 180.
fn write_half_a_year(fleet: &Path, folder: &Path) -> Result<()> {
    const VMS: usize = 30;
    let (trace, cluster) = load_fleet(fleet)?;
    ensure!(trace.vms().len() >= VMS, "the fleet needs {VMS} VMs");
    let (known, grid) = (trace.grid().len() / DAY * DAY, Grid::starting(trace.grid().time(0), 300, 180 * DAY)?);
    let (mut vms, mut specs, mut means) = (trace.vms()[..VMS].to_vec(), Vec::new(), [0.0; 2]);
    for (at, vm) in vms.iter_mut().enumerate() {
        means[at % 2] +=
            vm.usage.iter().filter(|load| !load.is_nan()).map(|&load| f64::from(load)).sum::<f64>() / known as f64;
        vm.usage = vm.usage[..known].iter().cycle().take(grid.len()).copied().collect();
        specs.push(VmSpec { host: Some(format!("h{}", at % 2)), ..VmSpec::new(&vm.name, vm.vcpus.unwrap_or(1)) });
    }
    let hosts =
        means.iter().enumerate().map(|(at, mean)| HostSpec::new(format!("h{at}"), (2.0 * mean).ceil())).collect();
    Cluster { hosts, vms: specs, ..cluster }.save(&folder.join("long.toml"))?;
    write_wide(&Trace::new(grid, vms)?, &folder.join("long.csv"))
}

fn write_wide(trace: &Trace, path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "time,{}", trace.vms().iter().map(|vm| &*vm.name).collect::<Vec<_>>().join(","))?;
    for index in 0..trace.grid().len() {
        write!(file, "{}", trace.grid().time(index))?;
        for vm in trace.vms() {
            write!(file, ",{}", vm.sample(index).map_or_else(String::new, |cores| cores.get().to_string()))?;
        }
        writeln!(file)?;
    }
    Ok(file.flush()?)
}
