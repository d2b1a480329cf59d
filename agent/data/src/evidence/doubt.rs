//! Where advice rests on less than the operator may think. The words for each doubt are made at the edge.

use jiff::Timestamp;

use super::{Evidence, Standing, Unfit, coarse, highest, memory};

/// A shorter history has not shown each day of the week twice.
const FORTNIGHT_DAYS: f64 = 13.9;
/// A shorter one may lie between two runs of a monthly job.
const MONTH_DAYS: f64 = 29.5;
/// A history has gaps if less than this share of its VMs' time is known.
const MEASURED_SHARE: f64 = 0.9;
/// A history that ended longer ago than this describes another fleet.
const OLD_DAYS: i64 = 30;

/// One thing that a history cannot tell. VMs and hosts go by their names.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// It ended at this time, which is so many days ago.
    Old {
        /// Its last stamp.
        end: Timestamp,
        /// The days since.
        days: i64,
    },
    /// It has only this many days, which is less than two weeks.
    Short(f64),
    /// It has this many days, which is less than a month.
    NoMonth(f64),
    /// Much of it is missing.
    Gaps {
        /// The share of its VMs' time that is known.
        measured: f64,
        /// The days from its start to its end.
        days: f64,
    },
    /// It has means that hide bursts.
    Coarse {
        /// The seconds that the longest are over.
        seconds: u32,
        /// The share of the samples that are such means.
        share: f64,
    },
    /// These hosts ran out of CPU.
    Saturated(Vec<String>),
    /// These VMs got less CPU than they asked for.
    Starved(Vec<String>),
    /// These VMs were flat out at a smaller size, and have not had a week at their present one.
    Enlarged(Vec<String>),
    /// These VMs are listed, and have no sample.
    Unmeasured(Vec<String>),
    /// These VMs came after its first day.
    New(Vec<String>),
    /// Some VMs are not listed and have gone silent.
    Gone {
        /// Which.
        vms: Vec<String>,
        /// The most that they used together.
        cores: f32,
    },
    /// These VMs are switched off between shifts.
    Shifts(Vec<String>),
    /// The used memory of these VMs is always 0.
    ZeroMemory(Vec<String>),
    /// The used memory of these VMs looks like active memory.
    ActiveMemory(Vec<String>),
}

impl Evidence {
    /// What the history cannot tell to someone who asks at `now`, the weightiest first.
    pub fn doubts(&self, now: Timestamp) -> Vec<Doubt> {
        let grid = self.trace.grid();
        let end = grid.time(grid.len().saturating_sub(1));
        let age_days = now.duration_since(end).as_hours() / 24;
        let mut doubts = Vec::new();
        if age_days > OLD_DAYS {
            doubts.push(Doubt::Old { end, days: age_days });
        }
        if grid.days() < FORTNIGHT_DAYS {
            doubts.push(Doubt::Short(grid.days()));
        } else if grid.days() < MONTH_DAYS {
            doubts.push(Doubt::NoMonth(grid.days()));
        }
        doubts.extend(self.gaps());
        doubts.extend(self.coarseness());

        let memory = |vm: usize| memory::check(&self.trace.vms()[vm], grid, grid.len());
        let is_enlarged = |vm: usize| {
            let bounds = coarse::cores(&self.trace.vms()[vm], grid, grid.len());
            !self.outgrown(vm, &bounds).is_empty()
        };
        let mut about = |doubt: fn(Vec<String>) -> Doubt, names: Vec<String>| {
            if !names.is_empty() {
                doubts.push(doubt(names));
            }
        };
        about(Doubt::Saturated, self.full_hosts.clone());
        about(Doubt::Starved, self.names(|vm| self.is_starved(vm, grid.len())));
        about(Doubt::Enlarged, self.names(is_enlarged));
        about(Doubt::Unmeasured, self.unmeasured.clone());
        about(Doubt::New, self.names(|vm| self.standing(vm) == Standing::New));
        about(Doubt::Shifts, self.names(|vm| !self.records[vm].attendance.off.is_empty()));
        about(Doubt::ZeroMemory, self.names(|vm| memory(vm) == Err(Unfit::Zero)));
        about(Doubt::ActiveMemory, self.names(|vm| memory(vm) == Err(Unfit::Active)));
        doubts.extend(self.gone());
        doubts
    }

    /// The VMs that have samples and have not gone.
    fn present(&self) -> impl Iterator<Item = usize> {
        (0..self.records.len()).filter(|&vm| matches!(self.standing(vm), Standing::Settled | Standing::New))
    }

    fn names(&self, is_meant: impl Fn(usize) -> bool) -> Vec<String> {
        self.present().filter(|&vm| is_meant(vm)).map(|vm| self.trace.label(vm).to_owned()).collect()
    }

    fn gaps(&self) -> Option<Doubt> {
        let mut known = 0;
        let mut lived = 0;
        for vm in self.present() {
            let history = &self.trace.vms()[vm];
            let life = history.lifetime().unwrap_or_default();
            let off = &self.records[vm].attendance.off;
            known += history.samples() + off.iter().map(ExactSizeIterator::len).sum::<usize>();
            lived += if off.is_empty() { history.usage.len() - life.start } else { life.len() };
        }
        let measured = known as f64 / lived as f64;
        (measured < MEASURED_SHARE).then(|| Doubt::Gaps { measured, days: self.trace.grid().days() })
    }

    fn coarseness(&self) -> Option<Doubt> {
        let mut samples = 0;
        let mut means = 0;
        let mut seconds = 0;
        for vm in self.present().map(|vm| &self.trace.vms()[vm]) {
            for index in (0..vm.usage.len()).filter(|&index| !vm.usage[index].is_nan()) {
                let own = vm.mean_seconds(index, self.trace.grid());
                samples += 1;
                means += usize::from(coarse::is_coarse(own));
                seconds = seconds.max(own);
            }
        }
        (means > 0).then(|| Doubt::Coarse { seconds, share: means as f64 / f64::from(samples) })
    }

    fn gone(&self) -> Option<Doubt> {
        let mut vms = Vec::new();
        let mut total = vec![0.0; self.trace.grid().len()];
        for vm in (0..self.records.len()).filter(|&vm| self.standing(vm) == Standing::Gone) {
            vms.push(self.trace.label(vm).to_owned());
            total.iter_mut().zip(&self.trace.vms()[vm].usage).for_each(|(total, cores)| *total += cores.max(0.0));
        }
        (!vms.is_empty()).then(|| Doubt::Gone { vms, cores: highest(&total) })
    }
}
