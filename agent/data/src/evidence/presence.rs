//! Who was there: which VMs are new, gone or off in shifts, whether one was watched for long enough, and what stands in
//! for the samples that it lacks.

use std::ops::Range;

use super::highest;
use crate::{Grid, STALE_SECONDS, Trace, Vm, stale_steps};

const HOUR: usize = 3600;
const WEEK_HOURS: usize = 168;
/// A week has been seen if no more than these of its hours never were.
const UNSEEN_HOURS: usize = 8;
/// And if the samples add up to so many days, since one in each hour would miss most bursts.
const LEAST_DAYS: usize = 5;
/// A VM that no cluster file lists is gone after a silence longer than a long weekend.
const GONE_DAYS: usize = 4;
/// One late sample and one lost one are no silence.
const LATE_STEPS: usize = 2;
/// Absences are shifts if so many start at one time of day, or two at one time of the week.
const DAILY_SHIFTS: usize = 3;

/// A VM at the end of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has been there since the history's first day.
    Settled,
    /// It came later.
    New,
    /// It has been deleted, as far as the history tells, and needs no host.
    Gone,
    /// It has no sample.
    Unmeasured,
}

/// When one VM was there.
#[derive(Clone, Debug)]
pub(super) struct Attendance {
    pub(super) standing: Standing,
    /// Where it was switched off between shifts, in order. Its other gaps are unknown.
    pub(super) off: Vec<Range<usize>>,
}

/// The standing of each VM of a trace that no cluster file describes yet.
pub(crate) fn standings(trace: &Trace) -> Vec<Standing> {
    let heard = heard(trace);
    trace.vms().iter().map(|vm| Attendance::of(vm, false, &heard, trace.grid()).standing).collect()
}

/// Whether any VM has a sample at each step. If none has, the monitoring was down.
pub(super) fn heard(trace: &Trace) -> Vec<bool> {
    let mut heard = vec![false; trace.grid().len()];
    for vm in trace.vms() {
        heard.iter_mut().zip(&vm.usage).for_each(|(heard, cores)| *heard |= !cores.is_nan());
    }
    heard
}

impl Attendance {
    pub(super) fn of(vm: &Vm, is_listed: bool, heard: &[bool], grid: Grid) -> Self {
        let Some(life) = vm.lifetime() else { return Self { standing: Standing::Unmeasured, off: Vec::new() } };
        let mut absences = gaps(&vm.usage);
        absences.retain(|gap| {
            let witnessed = heard[gap.clone()].iter().filter(|heard| **heard).count();
            gap.len() >= stale_steps(grid.step_seconds()).max(LATE_STEPS + 1) && 2 * witnessed > gap.len()
        });
        let longest_absence = absences.iter().map(Range::len).max().unwrap_or(0);
        let off = shifts(&absences, grid);

        let long_weekend = (GONE_DAYS * grid.steps_a_day()).min(grid.len() / 2);
        // A build runner that lived for two hours is not waited for as a server is.
        let is_fleeting = life.start > 0 && off.is_empty();
        let patience = if is_fleeting { long_weekend.min(life.len() / 2) } else { long_weekend };
        let silence = grid.len() - life.end;
        let standing = if !is_listed && silence > patience.max(longest_absence).max(LATE_STEPS) {
            Standing::Gone
        } else if life.start > grid.steps_a_day().max(off.iter().map(Range::len).max().unwrap_or(0)) {
            Standing::New
        } else {
            Standing::Settled
        };
        Self { standing, off }
    }

    /// Whether the values of `series` at `indices`, with the time between shifts, show every part of the week.
    pub(super) fn spans_a_week(&self, series: &[f32], indices: Range<usize>, grid: Grid) -> bool {
        let step = grid.step_seconds() as usize;
        let measured = indices.clone().filter(|&index| !series[index].is_nan());
        let off = self.off.iter().flat_map(Range::clone).filter(|index| indices.contains(index));
        let mut is_seen = [false; WEEK_HOURS];
        let mut steps = 0;
        for index in measured.chain(off) {
            steps += 1;
            for hour in index * step / HOUR..((index + 1) * step).div_ceil(HOUR) {
                is_seen[hour % WEEK_HOURS] = true;
            }
        }
        steps >= LEAST_DAYS * grid.steps_a_day() && is_seen.iter().filter(|seen| !**seen).count() <= UNSEEN_HOURS
    }

    /// Fills every gap of a VM's loads. Between shifts there is none, and a short gap has the load before it. Any other
    /// step has the VM's highest load at that time of the week, else at that time of day, else at any time.
    pub(super) fn fill(&self, loads: &mut [f32], grid: Grid) {
        if self.standing == Standing::Unmeasured {
            return;
        }
        for shift in &self.off {
            loads[shift.clone()].fill(0.0);
        }
        let short = (STALE_SECONDS / grid.step_seconds()) as usize;
        for gap in gaps(loads).into_iter().filter(|gap| gap.len() <= short) {
            let before = loads[gap.start - 1];
            loads[gap].fill(before);
        }
        let weekly = highest_by_phase(loads, 7 * grid.steps_a_day());
        let daily = highest_by_phase(loads, grid.steps_a_day());
        let ever = highest(loads);
        for (index, load) in loads.iter_mut().enumerate().filter(|(_, load)| load.is_nan()) {
            let alike = [weekly[index % weekly.len()], daily[index % daily.len()]];
            *load = alike.into_iter().find(|load| !load.is_nan()).unwrap_or(ever);
        }
    }
}

/// The stretches without a value that lie between two values.
fn gaps(series: &[f32]) -> Vec<Range<usize>> {
    let known = || (0..series.len()).filter(|&index| !series[index].is_nan());
    known().zip(known().skip(1)).map(|(last, next)| last + 1..next).filter(|gap| !gap.is_empty()).collect()
}

/// Those absences that keep a timetable: they start within an hour of the same time on several days.
fn shifts(absences: &[Range<usize>], grid: Grid) -> Vec<Range<usize>> {
    let slack = HOUR / grid.step_seconds() as usize;
    let alike = |absence: &Range<usize>, period: usize| {
        let apart = absences.iter().map(|other| other.start.abs_diff(absence.start) % period);
        apart.filter(|&apart| apart.min(period - apart) <= slack).count()
    };
    let day = grid.steps_a_day();
    let is_shift = |absence: &&Range<usize>| alike(absence, day) >= DAILY_SHIFTS || alike(absence, 7 * day) >= 2;
    absences.iter().filter(is_shift).cloned().collect()
}

fn highest_by_phase(series: &[f32], period: usize) -> Vec<f32> {
    let mut highest = vec![f32::NAN; period.min(series.len())];
    for cycle in series.chunks(period) {
        highest.iter_mut().zip(cycle).for_each(|(highest, value)| *highest = highest.max(*value));
    }
    highest
}
