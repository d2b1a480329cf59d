//! A guest's CPU counters and memory at one instant, and the load between two such readings.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use procfs::process::Process;
use procfs::{ProcError, ProcResult};

use crate::clock::Clock;

/// One thread's `schedstat`, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
struct Thread {
    is_vcpu: bool,
    ran: u64,
    waited: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Counters {
    at: Duration,
    /// The whole process's CPU time. It is coarse, but it remembers the threads that have ended.
    total: Duration,
    /// Empty on a kernel that keeps no scheduler statistics.
    threads: BTreeMap<i32, Thread>,
    memory_gib: Option<f32>,
}

/// What a guest did over one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Load {
    /// Cores used, emulator threads included.
    pub(crate) usage: f32,
    /// The percentage of time that a vCPU waited for a core, averaged over the vCPUs.
    pub(crate) ready: Option<f32>,
    /// What it took on the host at the end of the step.
    pub(crate) memory_gib: Option<f32>,
}

impl Counters {
    /// Fails with `NotFound` if the process ends at any point of the reading.
    pub(super) fn read(process: &Process, clock: &Clock) -> ProcResult<Self> {
        let mut threads = BTreeMap::new();
        for task in process.tasks()? {
            let task = task?;
            match task.stat().and_then(|stat| Ok((stat.comm, task.schedstat()?))) {
                // A thread that exists has run, so a count of zero means that nothing is counted.
                Ok((_, counts)) if counts.pcount == 0 => {}
                Ok((name, counts)) => {
                    let is_vcpu = name.starts_with("CPU ") && name.contains('/');
                    threads
                        .insert(task.tid, Thread { is_vcpu, ran: counts.sum_exec_runtime, waited: counts.run_delay });
                }
                // Worker threads come and go.
                Err(ProcError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let status = process.open_relative("status").ok().and_then(|file| io::read_to_string(file).ok());
        let memory_gib = status.and_then(|status| memory_gib(&status));
        let stat = process.stat()?;
        if matches!(stat.state, 'Z' | 'X') {
            return Err(ProcError::NotFound(None));
        }
        Ok(Self { at: clock.steady(), total: ticks(stat.utime + stat.stime), threads, memory_gib })
    }

    /// The number of vCPU threads, which follows hot-plugging. None where the threads are not named.
    pub(super) fn vcpus(&self) -> Option<u32> {
        Some(self.vcpu_threads().count() as u32).filter(|&count| count > 0)
    }

    fn vcpu_threads(&self) -> impl Iterator<Item = (&i32, &Thread)> {
        self.threads.iter().filter(|(_, thread)| thread.is_vcpu)
    }

    /// Whether the guest's own code has begun to run. Until a migration ends, the target's vCPUs sit still after
    /// a few milliseconds of setting up. Without vCPU threads there is no telling, and it is taken to run.
    pub(super) fn shows_guest_code(&self, earlier: Option<&Self>) -> bool {
        const SETTING_UP: u64 = 100_000_000;
        let advanced = |id, thread: &Thread| Some(thread.ran > earlier?.threads.get(id)?.ran);
        self.vcpus().is_none()
            || self.vcpu_threads().any(|(id, thread)| thread.ran > SETTING_UP || advanced(id, thread) == Some(true))
    }

    /// None unless the readings are about one step apart and no counter of a vCPU or the process went back.
    pub(super) fn load_since(&self, earlier: &Self, step: Duration) -> Option<Load> {
        let seconds = about_one_step(earlier.at, self.at, step)?;
        let (mut ran, mut waited) = (0, 0);
        for (id, thread) in &self.threads {
            // A thread that is new has done all of its work since. One that has done more than fits was overlooked.
            let is_new = (thread.ran + thread.waited) as f64 <= seconds * 1e9;
            let before = earlier.threads.get(id).copied().or(is_new.then(Thread::default))?;
            if thread.is_vcpu {
                ran += thread.ran.checked_sub(before.ran)?;
                waited += thread.waited.checked_sub(before.waited)?;
            } else {
                ran += thread.ran.saturating_sub(before.ran);
            }
        }
        // The total adds the threads that ended in between. Its two parts are each rounded to a tick.
        let rounding = if self.threads.is_empty() { Duration::ZERO } else { ticks(2) };
        let total = self.total.checked_sub(earlier.total)?.saturating_sub(rounding);
        let ran = total.max(Duration::from_nanos(ran));
        let ready = self.vcpus().map(|vcpus| (waited as f64 / 1e7 / seconds / f64::from(vcpus)).min(100.0) as f32);
        Some(Load { usage: (ran.as_secs_f64() / seconds) as f32, ready, memory_gib: self.memory_gib })
    }
}

/// What a process would need on another host, from its `status`. The resident size leaves out huge pages and what is
/// swapped out. It counts pages that KSM has merged in full, as they would arrive.
fn memory_gib(status: &str) -> Option<f32> {
    let kib = |key: &str| {
        status.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB")?.trim().parse::<f32>().ok())
    };
    let kib = kib("VmRSS:")? + kib("VmSwap:").unwrap_or(0.0) + kib("HugetlbPages:").unwrap_or(0.0);
    Some(kib / (1 << 20) as f32)
}

pub(super) fn ticks(count: u64) -> Duration {
    Duration::from_secs_f64(count as f64 / procfs::ticks_per_second() as f64)
}

/// The seconds between two readings, if a mean over them can stand for one step.
pub(super) fn about_one_step(from: Duration, to: Duration, step: Duration) -> Option<f64> {
    let elapsed = to.checked_sub(from)?;
    (step / 2..=step * 3 / 2).contains(&elapsed).then_some(elapsed.as_secs_f64())
}
