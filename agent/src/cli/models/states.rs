//! `plimsoll states`: the hidden states behind one VM's load, inferred with hindsight.

use std::path::PathBuf;

use anyhow::Result;
use plimsoll_core::model::DRIFT;
use plimsoll_model::History;
use plimsoll_model::smooth::{Smoother, state_name};

use super::ModelsFile;
use super::forecast::position;
use crate::cli::input::{OptionalClusterArg, SeedArg, TraceArgs};
use crate::cli::output::{Cell, FormatArg, Rows};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The models that `fit` wrote
    #[arg(long, value_name = "FILE")]
    models: PathBuf,
    /// The VM's name or id
    #[arg(long, value_name = "VM")]
    vm: String,
    /// Also draw this many paths from the posterior
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    paths: u8,
    #[command(flatten)]
    cluster: OptionalClusterArg,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    trace: TraceArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let cluster = self.cluster.load()?;
        let file = ModelsFile::open(&self.models)?;
        let trace = self.trace.demand(cluster.as_ref())?;
        let zone = self.trace.zone(cluster.as_ref());
        let grid = trace.grid();
        let vm = &trace.vms()[position(&trace, &self.vm)?];
        file.check(grid.step_seconds(), &zone)?;
        let model = file.model(&vm.id)?;

        let smoother = Smoother::new(model, &History::of(vm, &grid.moments(&zone), 0..grid.len()));
        let probabilities = smoother.probabilities();
        let likeliest = smoother.most_likely_path();
        let sampled: Vec<_> =
            (0..self.paths).map(|path| smoother.sampled_path(self.seed.seed << 8 | u64::from(path))).collect();
        let states: Vec<_> = (0..=DRIFT).filter_map(|state| Some((state, state_name(model, state)?))).collect();

        let mut headers: Vec<String> = ["time", "cores", "state"].map(String::from).into();
        headers.extend(states.iter().map(|(_, name)| format!("p_{name}")));
        headers.extend((1..=self.paths).map(|path| format!("path{path}")));
        let mut rows = Rows::stdout(self.output.format, &headers.iter().map(String::as_str).collect::<Vec<_>>())?;
        for index in vm.lifetime().unwrap_or_default() {
            let named = |path: &Vec<Option<usize>>| Cell::from(path[index].and_then(|state| state_name(model, state)));
            let mut cells = vec![grid.time(index).into(), Cell::number(vm.usage[index], 3), named(&likeliest)];
            cells.extend(
                states.iter().map(|&(state, _)| probabilities[index].map(|each| Cell::number(each[state], 4)).into()),
            );
            cells.extend(sampled.iter().map(named));
            rows.push(&cells)?;
        }
        Ok(rows.finish()?)
    }
}
