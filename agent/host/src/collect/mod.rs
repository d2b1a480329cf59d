//! Finds the host's QEMU guests by their PID files, and measures them through `/proc`.
//! It only reads files, so it cannot wait on libvirt or disturb a guest.

mod counters;
mod guest;
mod machine;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use procfs::process::Process;
use procfs::{ProcError, ProcResult};

use self::counters::Counters;
pub(crate) use self::counters::Load;
pub(crate) use self::guest::QemuGuest;
use self::machine::Machine;
use crate::clock::Clock;

/// The host at the end of one step.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// Every VM that is here, in order of id, with its load if that could be measured.
    pub(crate) guests: Vec<(QemuGuest, Option<Load>)>,
    pub(crate) cpus: u32,
    /// Cores busy with anything but guests. Known only when every guest was measured.
    pub(crate) own_load: Option<f32>,
    /// Why there may be more VMs than are listed.
    pub(crate) blind_spots: Vec<String>,
    /// See [`Clock::offset`].
    pub(crate) clock_offset: i64,
}

/// One look at a guest's process.
#[derive(Clone)]
struct Observation {
    /// With the PID, this tells a process from any earlier one.
    start_time: u64,
    guest: QemuGuest,
    counters: Counters,
}

pub(crate) struct Collector {
    proc: PathBuf,
    pid_dirs: Vec<PathBuf>,
    step: Duration,
    clock: Clock,
    machine: Option<Machine>,
    readings: BTreeMap<i32, Observation>,
    /// Reads that outlasted their survey, as they do when a process is stuck holding its memory map.
    stuck: BTreeMap<i32, JoinHandle<()>>,
}

impl Collector {
    pub(crate) fn new(proc: PathBuf, pid_dirs: Vec<PathBuf>, step: Duration, clock: Clock) -> Self {
        Self { proc, pid_dirs, step, clock, machine: None, readings: BTreeMap::new(), stuck: BTreeMap::new() }
    }

    /// Reads every guest, and gives the loads since the last call. A guest that has not answered within `patience`
    /// gets no load.
    pub(crate) fn survey(&mut self, patience: Duration) -> Survey {
        let mut survey = Survey { clock_offset: self.clock.offset(), ..Survey::default() };
        let pids = self.pids(&mut survey.blind_spots);
        let busy = self.read_machine(&mut survey);
        let mut results = self.read_guests(&pids, patience);

        let mut earlier = std::mem::take(&mut self.readings);
        let mut guests = BTreeMap::new();
        let mut one_left = earlier.keys().any(|pid| !pids.contains(pid));
        for pid in pids {
            let before = earlier.remove(&pid);
            let result = results.remove(&pid).unwrap_or_else(|| Err(ProcError::Other("no answer".to_owned())));
            let (reading, load) = match (result, before) {
                (Ok(Some(reading)), before) => self.measure(reading, before),
                (Ok(None) | Err(ProcError::NotFound(_)), before) => {
                    one_left |= before.is_some();
                    continue;
                }
                (Err(error), Some(before)) => {
                    tracing::warn!(vm = ?before.guest.name, %error, "no sample of this VM");
                    (before, None)
                }
                (Err(error), None) => {
                    survey.blind_spots.push(format!("cannot read process {pid}: {error}"));
                    continue;
                }
            };
            let guest =
                QemuGuest { vcpus: reading.counters.vcpus().unwrap_or(reading.guest.vcpus), ..reading.guest.clone() };
            // Two processes of one VM are the two ends of a migration. Neither tells its load.
            guests.entry(guest.id.clone()).and_modify(|(_, load)| *load = None).or_insert((guest, load));
            self.readings.insert(pid, reading);
        }
        survey.guests = guests.into_values().collect();

        let used: Option<f32> = survey.guests.iter().map(|(_, load)| Some(load.as_ref()?.usage)).sum();
        // A guest that left during the step, or that is hidden, would pass as the host's own load.
        let accounted = survey.blind_spots.is_empty() && !one_left;
        survey.own_load = busy.zip(used).filter(|_| accounted).map(|(busy, used)| (busy - used).max(0.0));
        survey
    }

    fn measure(&self, mut reading: Observation, before: Option<Observation>) -> (Observation, Option<Load>) {
        let before = before.filter(|before| before.start_time == reading.start_time);
        reading.guest.incoming &= !reading.counters.shows_guest_code(before.as_ref().map(|before| &before.counters));
        let running_before = before.filter(|before| !before.guest.incoming);
        let load = running_before.and_then(|before| reading.counters.load_since(&before.counters, self.step));
        (reading, load)
    }

    fn read_machine(&mut self, survey: &mut Survey) -> Option<f32> {
        let earlier = self.machine;
        match Machine::read(&self.proc, &self.clock) {
            Ok(machine) => self.machine = Some(machine),
            Err(error) => survey.blind_spots.push(format!("cannot read the host's CPU counters: {error}")),
        }
        survey.cpus = self.machine?.cpus;
        self.machine?.load_since(&earlier?, self.step)
    }

    fn pids(&self, blind_spots: &mut Vec<String>) -> BTreeSet<i32> {
        if !self.proc.join("1/stat").exists() {
            blind_spots.push(format!("{} hides other users' processes (hidepid)", self.proc.display()));
        }
        let mut pids = BTreeSet::new();
        let mut found_a_folder = false;
        for folder in &self.pid_dirs {
            match read_pid_files(folder, &mut pids) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => blind_spots.push(format!("cannot read the PID files in {}: {error}", folder.display())),
                Ok(()) => {}
            }
            found_a_folder = true;
        }
        if !found_a_folder {
            blind_spots.push(format!("found neither libvirt nor Proxmox: none of {:?} exists", self.pid_dirs));
        }
        pids
    }

    /// Reads each process on a thread of its own, so that one that blocks holds up no other.
    fn read_guests(
        &mut self,
        pids: &BTreeSet<i32>,
        patience: Duration,
    ) -> BTreeMap<i32, ProcResult<Option<Observation>>> {
        self.stuck.retain(|_, reader| !reader.is_finished());
        let (sender, receiver) = mpsc::channel();
        let mut readers = BTreeMap::new();
        for &pid in pids.iter().filter(|pid| !self.stuck.contains_key(pid)) {
            let known = self.readings.get(&pid).map(|known| (known.start_time, known.guest.clone()));
            let folder = self.proc.join(pid.to_string());
            let clock = self.clock.clone();
            let sender = sender.clone();
            let reader = thread::Builder::new().spawn(move || {
                // Nobody listens once the survey is over.
                let _ = sender.send((pid, read_guest(folder, known, &clock)));
            });
            readers.extend(reader.ok().map(|reader| (pid, reader)));
        }
        drop(sender);
        let deadline = Instant::now() + patience;
        let next = || receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let results: BTreeMap<_, _> = std::iter::from_fn(next).collect();
        self.stuck.extend(readers.into_iter().filter(|(pid, _)| !results.contains_key(pid)));
        results
    }
}

fn read_pid_files(folder: &Path, pids: &mut BTreeSet<i32>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "pid") {
            match fs::read_to_string(path) {
                // The file of a guest that is starting is still empty.
                Ok(text) => pids.extend(text.trim().parse::<i32>()),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

/// None if the process is no guest.
fn read_guest(folder: PathBuf, known: Option<(u64, QemuGuest)>, clock: &Clock) -> ProcResult<Option<Observation>> {
    let process = Process::new_with_root(folder)?;
    let start_time = process.stat()?.starttime;
    // Reading a command line takes a lock that a busy guest can hold for long, so it is read once.
    let guest = match known {
        Some((known_start, guest)) if known_start == start_time => Some(guest),
        _ => QemuGuest::from_command_line(&process.cmdline()?),
    };
    guest.map(|guest| Ok(Observation { start_time, guest, counters: Counters::read(&process, clock)? })).transpose()
}
