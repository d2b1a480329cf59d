//! What the default fit costs for each real VM, and how many converge.

use std::path::Path;

use anyhow::Result;
use plimsoll_model::{History, Kind, Outcome, fit_vm};

use crate::measure::{Targets, median, timed};
use crate::{DAY, TRAINING_DAYS, load_fleet};

const MOST_SECONDS: f64 = 0.1;

pub(crate) fn run(folder: &Path, targets: &mut Targets) -> Result<()> {
    let (trace, cluster) = load_fleet(folder)?;
    println!("\nThe default model on {TRAINING_DAYS} days of the {} VMs in {}", trace.vms().len(), folder.display());
    let moments = trace.grid().moments(&cluster.zone());
    let fit = |vm: &plimsoll_data::Vm| {
        timed(|| fit_vm(&vm.id, &History::of(vm, &moments, 0..TRAINING_DAYS * DAY), Kind::Default, 1).fitted.outcome)
    };
    let (outcomes, seconds): (Vec<Outcome>, Vec<f64>) = trace.vms().iter().map(fit).unzip();
    let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
    let slowest = seconds.iter().copied().fold(0.0, f64::max);
    println!("  core-seconds for a VM: mean {mean:.3}, median {:.3}, most {slowest:.3}", median(seconds));
    let mut names: Vec<&str> = outcomes.into_iter().map(Outcome::name).collect();
    names.sort_unstable();
    names.chunk_by(|a, b| a == b).for_each(|same| println!("  {}: {}", same[0], same.len()));
    targets.check(
        mean <= MOST_SECONDS,
        format!("the default fit takes at most {MOST_SECONDS} core-seconds a VM: {mean:.3}"),
    );
    Ok(())
}
