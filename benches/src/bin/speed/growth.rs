//! How time and memory grow with the fleet. Larger fleets are copies of a real one, with hosts in proportion; each copy
//! starts on another day, so that it does not burst together with the original.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{Cluster, Trace, Vm};
use plimsoll_model::{Kind, Models, fit_trace};
use plimsoll_plan::{History, Outlook, Picture, Replay, Settings, Snapshot, plan};

use crate::measure::{Cost, again, answer, timed};
use crate::{DAY, TRAINING_DAYS, load_fleet};

const TRAINING: usize = TRAINING_DAYS * DAY;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Stage {
    /// The default model for every VM.
    Fit,
    /// One plan, from VMs that are spread over all hosts.
    Plan,
    /// A day of plans under the default policy, from the same start.
    Backtest,
}

pub(crate) fn run(folder: &Path, sizes: &[usize]) -> Result<()> {
    println!(
        "\nGrowth, on copies of {}: a fit on {TRAINING_DAYS} days, one plan, and a day's backtest",
        folder.display()
    );
    println!("  {:>6} {:9} {:>9} {:>9} {:>7}", "VMs", "stage", "seconds", "ms a VM", "MiB");
    let models = tempfile::NamedTempFile::new()?;
    for &size in sizes {
        for stage in Stage::value_variants().iter().filter_map(Stage::to_possible_value) {
            let stage = stage.get_name();
            let mut command = again()?;
            command.args(["growth-stage", stage, &size.to_string()]).arg(models.path()).arg("--fleet").arg(folder);
            let Cost { seconds, mib } = answer(&mut command)?;
            println!("  {size:6} {stage:9} {seconds:9.2} {:9.2} {mib:7.0}", 1000.0 * seconds / size as f64);
        }
    }
    Ok(())
}

/// Prints the cost of one stage. The fit writes the models, and the others read them.
pub(crate) fn stage(folder: &Path, stage: Stage, size: usize, models: &Path) -> Result<()> {
    let days = if matches!(stage, Stage::Backtest) { TRAINING_DAYS + 1 } else { TRAINING_DAYS };
    let (trace, cluster) = copies(folder, size, days * DAY + 1)?;
    let settings = Settings::default();
    let fitted = || anyhow::Ok(Models::from_json(&fs::read_to_string(models)?)?);
    let (outcome, seconds) = timed(|| {
        match stage {
            Stage::Fit => {
                fs::write(
                    models,
                    fit_trace(&trace, 0..TRAINING, &cluster.zone(), Kind::Default, 1, &|| ()).to_json()?,
                )?;
            }
            Stage::Plan => {
                let Picture { fleet, status, .. } = Picture::of_file(&cluster, trace.grid().time(TRAINING));
                let models = fitted()?;
                let outlook = Outlook::new(
                    &History::of_usage(&trace, &cluster, TRAINING, Some(&models)),
                    &fleet,
                    &status,
                    &settings,
                )?;
                std::hint::black_box(plan(&Snapshot::new(&fleet, &status, &outlook, &settings)));
            }
            Stage::Backtest => {
                let replay = Replay::new(&trace, &cluster, TRAINING, settings.horizon_minutes)?;
                let mut models = Some(fitted()?);
                std::hint::black_box(replay.run(&[settings], |_| models.take())?);
            }
        }
        anyhow::Ok(())
    });
    outcome?;
    println!("{}", serde_json::to_string(&Cost::of(seconds)?)?);
    Ok(())
}

/// So many VMs for so many steps. The copies of `vm` are `vm-0`, `vm-1` and so on.
pub(crate) fn copies(folder: &Path, size: usize, steps: usize) -> Result<(Trace, Cluster)> {
    let (trace, cluster) = load_fleet(folder)?;
    let originals = trace.vms();
    let days = trace.grid().len() / DAY;
    let host = cluster.hosts.first().context("the cluster has no host")?;
    let hosts = (0..(size * cluster.hosts.len()).div_ceil(originals.len()))
        .map(|at| HostSpec { name: format!("h{at}"), ..host.clone() });
    let hosts: Vec<HostSpec> = hosts.collect();
    let copy = |at: usize| {
        let original = &originals[at % originals.len()];
        let copy = at / originals.len();
        let usage = original.usage[..days * DAY].iter().cycle().skip(copy % days * DAY).take(steps).copied().collect();
        let vm = Vm { vcpus: original.vcpus, ..Vm::new(format!("{}-{copy}", original.name), usage) };
        let host = Some(hosts[at % hosts.len()].name.clone());
        (VmSpec { memory_gib: original.memory_gib, host, ..VmSpec::new(&vm.name, vm.vcpus.unwrap_or(1)) }, vm)
    };
    let (vms, history): (Vec<VmSpec>, Vec<Vm>) = (0..size).map(copy).unzip();
    Ok((Trace::new(trace.slice(0..steps).grid(), history)?, Cluster { hosts, vms, ..cluster }))
}
