//! Reading a large trace in both forms, beside pandas, and then ten times as much.

use std::fs::{self, File};
use std::io::read_to_string;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use plimsoll_import::{ReadOptions, read};
use serde::{Deserialize, Serialize};

use crate::measure::{Cost, Targets, again, answer, peer, timed};

const MOST: Cost = Cost { seconds: 5.0, mib: 400.0 };
/// For ten times the data.
const MOST_GROWTH: f64 = 13.0;

#[derive(Serialize, Deserialize)]
struct Loaded {
    cost: Cost,
    samples: usize,
    cores: f64,
}

pub(crate) fn once(path: &Path) -> Result<()> {
    let (reading, seconds) = timed(|| read(path, &ReadOptions::default()));
    let trace = reading?.trace;
    let cost = Cost::of(seconds)?;
    let values = || trace.vms().iter().flat_map(|vm| &vm.usage).filter(|cores| !cores.is_nan());
    let loaded = Loaded { cost, samples: values().count(), cores: values().copied().map(f64::from).sum() };
    println!("{}", serde_json::to_string(&loaded)?);
    Ok(())
}

pub(crate) fn run(wide: &Path, targets: &mut Targets) -> Result<()> {
    println!("\nLoading {}", wide.display());
    let folder = tempfile::tempdir()?;
    let long = folder.path().join("long.csv.gz");
    let copies = folder.path().join("copies");
    plimsoll_import::save(&read(wide, &ReadOptions::default())?.trace, &long)?;
    let ours = |path: &Path| answer::<Loaded>(again()?.arg("load-once").arg(path));
    let show = |what: &str, Loaded { cost, samples, .. }: &Loaded| {
        println!("  {what:32} {samples:>10} samples {:6.2} s {:6.0} MiB", cost.seconds, cost.mib);
    };
    for (form, path) in [("wide", wide), ("long", &long)] {
        let ours = ours(path)?;
        let pandas = peer::<Loaded>("loading.py", &serde_json::json!({ "path": path }))?;
        show(&format!("Plimsoll, {form}, gzipped"), &ours);
        show(&format!("pandas, {form}, gzipped"), &pandas);
        let agrees = ours.samples == pandas.samples && (ours.cores / pandas.cores - 1.0).abs() < 1e-6;
        targets.check(agrees, format!("the {form} form gives pandas's count and sum"));
        targets.check(ours.cost.seconds <= pandas.cost.seconds, format!("the {form} form loads as fast as in pandas"));
        let fits = ours.cost.seconds <= MOST.seconds && ours.cost.mib <= MOST.mib;
        targets.check(fits, format!("the {form} form loads in {} s and {} MiB", MOST.seconds, MOST.mib));
    }

    let text = read_to_string(MultiGzDecoder::new(File::open(wide)?))?;
    let (header, rows) = text.split_once('\n').context("the trace has no rows")?;
    fs::create_dir(&copies)?;
    for copy in 0..10 {
        fs::write(
            copies.join(format!("{copy}.csv")),
            format!("{}\n{rows}", header.replace(',', &format!(",{copy}-"))),
        )?;
    }
    let one = ours(&copies.join("0.csv"))?;
    let ten = ours(&copies)?;
    show("Plimsoll, wide, plain", &one);
    show("the same for ten times the VMs", &ten);
    let time = ten.cost.seconds / one.cost.seconds;
    let memory = ten.cost.mib / one.cost.mib;
    let claim = format!(
        "ten times the data costs at most {MOST_GROWTH} times as much: {time:.1} in time, {memory:.1} in memory"
    );
    targets.check(ten.samples == 10 * one.samples && time.max(memory) <= MOST_GROWTH, claim);
    Ok(())
}
