//! The whole machine's CPU time, from which the host's own load follows.

use std::path::Path;
use std::time::Duration;

use procfs::{FromReadSI, KernelStats, ProcResult};

use super::counters::{about_one_step, ticks};
use crate::clock::Clock;

#[derive(Clone, Copy, Debug)]
pub(super) struct Machine {
    at: Duration,
    pub(super) cpus: u32,
    busy: Duration,
}

impl Machine {
    pub(super) fn read(proc: &Path, clock: &Clock) -> ProcResult<Self> {
        let stats = KernelStats::from_file(proc.join("stat"), procfs::current_system_info())?;
        let cpu = &stats.total;
        // `user` and `nice` include the guests. Stolen time is lost to them as surely as the host's own work.
        let busy = cpu.user + cpu.nice + cpu.system + [cpu.irq, cpu.softirq, cpu.steal].iter().flatten().sum::<u64>();
        Ok(Self { at: clock.steady(), cpus: stats.cpu_time.len() as u32, busy: ticks(busy) })
    }

    /// The cores that were busy, with guests or anything else.
    pub(super) fn load_since(&self, earlier: &Self, step: Duration) -> Option<f32> {
        let seconds = about_one_step(earlier.at, self.at, step)?;
        Some((self.busy.checked_sub(earlier.busy)?.as_secs_f64() / seconds) as f32)
    }
}
