//! `plimsoll forecast`: each VM's load in each step of the horizon, at the last sample or all through a replay.

use std::path::PathBuf;

use anyhow::{Context, Result};
use plimsoll_core::forecast::Forecast;
use plimsoll_core::units::{Cores, Moment};
use plimsoll_data::{Trace, Vm, nearest};
use plimsoll_model::contention::Replay;
use plimsoll_model::vector::ACTIVE_CORES;
use plimsoll_model::{History, Tracker};
use rayon::prelude::*;

use super::ModelsFile;
use crate::cli::contention::{RegressorsArg, ready_cell};
use crate::cli::input::{OptionalClusterArg, SeedArg, TraceArgs};
use crate::cli::output::{Cell, FormatArg, Rows, progress};
use crate::cli::schedule::{Schedule, ScheduleArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The models that `fit` wrote
    #[arg(long, value_name = "FILE")]
    models: PathBuf,
    #[command(flatten)]
    cluster: OptionalClusterArg,
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// Only this VM; may be repeated
    #[arg(long = "vm", value_name = "NAME")]
    vms: Vec<String>,
    /// The load, in cores, above which a VM counts as active
    #[arg(long, value_name = "CORES", default_value_t = ACTIVE_CORES)]
    active: f32,
    #[command(flatten)]
    regressors: RegressorsArg,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    trace: TraceArgs,
}

/// One VM on its way through the trace.
struct Follower<'a> {
    vm: &'a Vm,
    /// None for a VM that has no sample, or whose forecast nothing needs.
    tracker: Option<Tracker>,
    shown: bool,
    /// Empty while the VM is stale.
    horizon: Vec<Forecast>,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let active = Cores::try_from(self.active).context("--active")?;
        let cluster = self.cluster.load()?;
        let file = ModelsFile::open(&self.models)?;
        let mut trace = self.trace.load_fine(cluster.as_ref())?;
        let zone = self.trace.zone(cluster.as_ref());
        let measured = trace.has_ready().then(|| trace.clone());
        if let Some(cluster) = &cluster {
            trace = trace.into_demand(cluster);
        }
        let grid = trace.grid();
        let moments = trace.grid().moments(&zone);
        file.check(grid.step_seconds(), &zone)?;
        let schedule = self.schedule.of_forecasts(grid, &zone)?;
        file.warn_if_seen(grid.time(schedule.from));
        let mut followers = self.followers(&trace, &file)?;
        let mut ready = measured.as_ref().map(|trace| Replay::new(trace, cluster.as_ref(), &self.regressors.selection));

        let format = self.format.format;
        let mut rows = Rows::stdout(format, &["time", "vm", "minutes", "p50", "p95", "mean", "active", "ready"])?;
        let indices = (schedule.from..grid.len()).step_by(schedule.every);
        let bar = progress("forecasting", indices.len());
        for index in indices {
            let advance =
                |follower: &mut Follower| follower.advance(&moments[..=index], schedule, self.seed.seed as u32, active);
            followers.par_iter_mut().for_each(advance);
            let ready: Vec<_> = (0..schedule.horizon)
                .map(|step| Some(ready.as_mut()?.forecast(index, |vm| Some(followers[vm].horizon.get(step)?.mean))))
                .collect();
            // A VM that has had no sample yet does not exist, and gets no row.
            let exists = |tracker: &Tracker| tracker.filter().last_sample().is_some();
            for (at, follower) in
                followers.iter().enumerate().filter(|(_, f)| f.shown && f.tracker.as_ref().is_some_and(exists))
            {
                for (step, ready) in ready.iter().enumerate() {
                    let seconds = (step as u32 + 1) * grid.step_seconds();
                    let minutes =
                        Cell::number(f64::from(seconds) / 60.0, if seconds.is_multiple_of(60) { 0 } else { 3 });
                    let numbers =
                        follower.horizon.get(step).map(|f| [f.p50.get(), f.p95.get(), f.mean.get(), f.active.get()]);
                    let [p50, p95, mean, active] = numbers.unwrap_or([f32::NAN; 4]).map(|value| Cell::number(value, 4));
                    let ready = ready_cell(ready.as_ref().and_then(|ready| ready[at]), format);
                    rows.push(&[
                        grid.time(index).into(),
                        (&follower.vm.name).into(),
                        minutes,
                        p50,
                        p95,
                        mean,
                        active,
                        ready,
                    ])?;
                }
            }
            bar.inc(1);
        }
        bar.finish_and_clear();
        Ok(rows.finish()?)
    }

    fn followers<'a>(&self, trace: &'a Trace, file: &ModelsFile) -> Result<Vec<Follower<'a>>> {
        let chosen = self.vms.iter().map(|name| position(trace, name)).collect::<Result<Vec<_>>>()?;
        let follower = |(at, vm): (usize, &'a Vm)| {
            let shown = chosen.is_empty() || chosen.contains(&at);
            // A VM's Ready depends on the load of its neighbours.
            let needed = (shown || trace.has_ready()) && vm.lifetime().is_some();
            let model = needed.then(|| file.model(&vm.id)).transpose()?;
            Ok(Follower { vm, tracker: model.map(|model| Tracker::new(&vm.id, model)), shown, horizon: Vec::new() })
        };
        trace.vms().iter().enumerate().map(follower).collect()
    }
}

pub(super) fn position(trace: &Trace, name: &str) -> Result<usize> {
    trace.position(name).with_context(|| match nearest(name, trace.vms().iter().map(|vm| vm.name.as_str())) {
        Some(near) if near == name => format!("several VMs are called `{name}`; give an id"),
        Some(near) => format!("the trace has no VM `{name}`; did you mean `{near}`?"),
        None => format!("the trace has no VM `{name}`"),
    })
}

impl Follower<'_> {
    /// Takes in the samples up to the last of `moments`, and forecasts from there.
    fn advance(&mut self, moments: &[Moment], schedule: Schedule, seed: u32, active: Cores) {
        let (Some(tracker), Some(&now)) = (&mut self.tracker, moments.last()) else { return };
        let history = History::of(self.vm, moments, 0..moments.len());
        tracker.follow(&history);
        self.horizon.clear();
        if !tracker.filter().is_stale(now.slot(), schedule.stale) {
            self.horizon = tracker.forecast(seed, &history, schedule.horizon, active);
        }
    }
}
