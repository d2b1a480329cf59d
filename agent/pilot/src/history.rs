//! Reads the store back as curves with a forecast, for the console.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_core::units::Slot;
use plimsoll_data::{Grid, Sample, series, stale_steps};
use plimsoll_model::{HABIT_SECONDS, History, Tracker, WARM_UP_STEPS};
use plimsoll_store::Store;
use serde::Serialize;

use crate::board::{STEP, STEPS_A_DAY, Shared, slot_at};

const AHEAD_STEPS: usize = (plimsoll_model::FORECAST_SECONDS / STEP) as usize;
/// Of 64 paths each.
const BLOCKS: u32 = 4;

/// The history of a VM, or of the VMs of a host. Each series has a value for each step, and NaN or `null` for none.
#[derive(Debug, Serialize)]
pub(crate) struct Curves {
    /// The end of the first step.
    pub(crate) start: Timestamp,
    pub(crate) step_seconds: u32,
    pub(crate) demand_cores: Vec<f32>,
    /// For a host, that of the VM that waited most.
    pub(crate) ready_percent: Vec<f32>,
    pub(crate) used_gib: Vec<f32>,
    /// Empty unless every VM has a model and a recent sample.
    pub(crate) forecast: Vec<Ahead>,
}

/// Quantiles of demand, in cores.
#[derive(Debug, Serialize)]
pub(crate) struct Ahead {
    pub(crate) time: Timestamp,
    pub(crate) p5: f32,
    pub(crate) p50: f32,
    pub(crate) p95: f32,
}

fn window(now: Slot, steps: u32) -> Result<(Grid, RangeInclusive<Slot>)> {
    let grid = Grid::ending(now, STEP, steps)?;
    Ok((grid, grid.first()..=now))
}

impl Curves {
    pub(crate) fn of_vm(shared: &Shared, id: &str, days: u32) -> Result<Self> {
        Self::read(shared, days, &[id.to_owned()], |_| |_| true, &[id])
    }

    pub(crate) fn of_host(shared: &Shared, host: &str, days: u32) -> Result<Self> {
        let (tally, guests) = {
            let board = shared.board();
            (board.tally.clone(), Arc::clone(&board.guests))
        };
        let visitors: Vec<String> = tally.visitors(host).cloned().collect();
        let residents: Vec<&str> = guests.iter().filter(|it| it.load.host == host).map(|it| &*it.load.id).collect();
        let was_here = |id: &str| {
            let host_at = tally.hosts(id);
            move |slot| host_at(slot) == Some(host)
        };
        Self::read(shared, days, &visitors, was_here, &residents)
    }

    /// Sums the samples of `past` that `count`, and forecasts the sum of `present`.
    fn read<F: Fn(Slot) -> bool>(
        shared: &Shared,
        days: u32,
        past: &[String],
        counts: impl Fn(&str) -> F,
        present: &[&str],
    ) -> Result<Self> {
        let store = Store::open(&shared.history_folder, STEP)?;
        let now = slot_at(shared.world.now());
        let (grid, slots) = window(now, days * STEPS_A_DAY)?;
        let [mut demand_cores, mut ready_percent, mut used_gib] = [(); 3].map(|()| vec![f32::NAN; grid.len()]);
        for id in past {
            let counts = counts(id);
            for sample in store.samples(id, slots.clone())?.iter().filter(|sample| counts(sample.slot)) {
                let Some(at) = grid.index(sample.slot) else { continue };
                // The greater of NaN and a number is the number.
                demand_cores[at] = demand_cores[at].max(0.0) + sample.demand.get();
                sample.ready.inspect(|ready| ready_percent[at] = ready_percent[at].max(ready.get()));
                sample.memory_gib.inspect(|gib| used_gib[at] = used_gib[at].max(0.0) + gib);
            }
        }
        let forecast = forecast(&store, present, now, &shared.cluster().zone())?;
        Ok(Self { start: grid.time(0), step_seconds: STEP, demand_cores, ready_percent, used_gib, forecast })
    }
}

/// Sums paths that are drawn for each VM alone, so VMs that burst together spread wider than this.
fn forecast(store: &Store, ids: &[&str], now: Slot, zone: &TimeZone) -> Result<Vec<Ahead>> {
    let (grid, slots) = window(now, HABIT_SECONDS / STEP)?;
    let moments = grid.moments(zone);
    let mut sums = Vec::<i64>::new();
    for id in ids {
        let Some(fitted) = store.model(id)? else { return Ok(Vec::new()) };
        let mut tracker = Tracker::new(id, &fitted.model);
        let loads = series(grid, &store.samples(id, slots.clone())?, |sample: &Sample| Some(sample.demand.get()));
        let week = History { samples: &loads, moments: &moments, vcpus: None };
        let recent = loads.len().saturating_sub(WARM_UP_STEPS);
        tracker.follow(&History { samples: &loads[recent..], moments: &moments[recent..], ..week });
        if tracker.filter().is_stale(now, stale_steps(STEP) as u32) {
            return Ok(Vec::new());
        }
        let paths = tracker.forecast_paths(1, &week, AHEAD_STEPS, BLOCKS);
        sums.resize(paths.len(), 0);
        sums.iter_mut().zip(paths).for_each(|(sum, millicores)| *sum += i64::from(millicores));
    }
    let paths = (sums.len() / AHEAD_STEPS).max(1);
    let ahead = |(step, sums): (usize, &mut [i64])| {
        sums.sort_unstable();
        let [p5, p50, p95] = [5, 50, 95].map(|percent| sums[percent * paths / 100] as f32 / 1000.0);
        Ahead { time: grid.time(grid.len() + step), p5, p50, p95 }
    };
    Ok(sums.chunks_mut(paths).enumerate().map(ahead).collect())
}

/// Puts each host's last day on the board.
pub(crate) fn sum_day(shared: &Shared, store: &Store) -> Result<()> {
    let tally = shared.board().tally.clone();
    let (_, slots) = window(slot_at(shared.world.now()), STEPS_A_DAY)?;
    let mut day = BTreeMap::<String, BTreeMap<Slot, f32>>::new();
    for vm in store.vms()? {
        let host_at = tally.hosts(&vm.id);
        for sample in store.samples(&vm.id, slots.clone())? {
            let Some(host) = host_at(sample.slot) else { continue };
            *day.entry(host.into()).or_default().entry(sample.slot).or_default() += sample.demand.get();
        }
    }
    let mut board = shared.board();
    day.into_iter().for_each(|(host, sums)| board.day.entry(host).or_default().extend(sums));
    Ok(())
}
