//! What the benchmarks share: one core, CPU time, peak memory, the peers' processes, and the targets.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Keeps this process, its later threads and its children on the core that it is on.
pub(crate) fn use_one_core() -> Result<()> {
    let mut cores = CpuSet::new();
    cores.set(sched_getcpu());
    Ok(sched_setaffinity(None, &cores)?)
}

/// The result of `work`, and the user and system seconds that it took.
pub(crate) fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = ProcessTime::now();
    let result = work();
    (result, start.elapsed().as_secs_f64())
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// CPU time, and the process's peak resident memory.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) seconds: f64,
    pub(crate) mib: f64,
}

impl Cost {
    /// With the peak memory of this process so far.
    pub(crate) fn of(seconds: f64) -> Result<Self> {
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        Ok(Self { seconds, mib: peak.context("Linux gives no peak memory")?.parse::<f64>()? / 1024.0 })
    }
}

/// Runs a script of `peers/` on a job, and returns its answer. Both are JSON.
pub(crate) fn peer<T: DeserializeOwned>(script: &str, job: &serde_json::Value) -> Result<T> {
    let mut input = tempfile::tempfile()?;
    input.write_all(job.to_string().as_bytes())?;
    input.rewind()?;
    let python = env::var_os("PLIMSOLL_PYTHON").unwrap_or_else(|| "python3".into());
    answer(Command::new(python).arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(script)).stdin(input))
}

/// This program, to be run again.
pub(crate) fn again() -> Result<Command> {
    Ok(Command::new(env::current_exe()?))
}

/// The JSON that a command prints.
pub(crate) fn answer<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The claims that did not hold.
#[derive(Default)]
pub(crate) struct Targets {
    pub(crate) missed: Vec<String>,
}

impl Targets {
    pub(crate) fn check(&mut self, holds: bool, claim: String) {
        println!("{:6} {claim}", if holds { "met" } else { "MISSED" });
        self.missed.extend((!holds).then_some(claim));
    }
}
