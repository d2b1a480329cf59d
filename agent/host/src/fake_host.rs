//! A made-up `/proc` and folder of PID files, on a manual clock: a host on which faults happen on cue.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use crate::{Clock, Config};

pub(crate) const STEP: Duration = Duration::from_secs(300);
const CPUS: usize = 8;

/// One QEMU process. Its threads are the main one, then one for each vCPU.
pub(crate) struct FakeVm {
    /// Cores used and cores waited for, both spread evenly over the vCPUs.
    pub(crate) usage: f64,
    pub(crate) waiting: f64,
    /// Cores used by threads that end before they are seen.
    pub(crate) fleeting: f64,
    pub(crate) has_schedstat: bool,
    pub(crate) start_time: u64,
    vcpus: i32,
    /// Seconds of `usage`, `waiting` and `fleeting` so far.
    totals: [f64; 3],
    is_frozen: bool,
}

pub(crate) struct FakeHost {
    pub(crate) clock: Clock,
    pub(crate) own_load: f64,
    folder: TempDir,
    busy_seconds: f64,
    vms: BTreeMap<i32, FakeVm>,
}

impl FakeHost {
    /// Eight CPUs and no VMs, at the start of a Monday.
    pub(crate) fn new() -> Self {
        let clock = Clock::manual("2026-03-02T00:00:00Z".parse().unwrap());
        let folder = TempDir::new().unwrap();
        let host = Self { clock, own_load: 0.0, folder, busy_seconds: 0.0, vms: BTreeMap::new() };
        host.write("proc/1/stat", &stat(1, "init", 0.0, 0));
        host.write("run/driver.pid", "1");
        host.write("proc/1/cmdline", "libvirtd\0");
        host.write("token", "0123456789abcdef\n");
        host.publish();
        host
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// The configuration of an agent for this host, with `more` keys.
    pub(crate) fn config(&self, more: &str) -> Config {
        let keys = "name = 'h1'\nproc_dir = 'proc'\npid_dirs = ['run']\nstate_dir = 'state'\ntimezone = 'UTC'\n\
                    listen = '127.0.0.1:0'\ntoken_file = 'token'\n";
        self.write("agent.toml", &format!("{keys}{more}"));
        Config::load(Some(&self.path("agent.toml"))).unwrap()
    }

    /// Starts a VM whose id is `id-NAME`. `flags` go at the end of its command line.
    pub(crate) fn start(&mut self, pid: i32, name: &str, vcpus: i32, usage: f64, flags: &str) {
        let line = format!("qemu-kvm -name guest={name} -uuid id-{name} -smp {vcpus} -m 1024 {flags}");
        self.write(&format!("proc/{pid}/cmdline"), &line.replace(' ', "\0"));
        self.write(&format!("proc/{pid}/status"), "VmRSS:\t  786432 kB\n");
        self.write(&format!("run/{pid}.pid"), &pid.to_string());
        let start_time = self.clock.steady().as_secs();
        let (waiting, fleeting, totals) = (0.0, 0.0, [0.0; 3]);
        self.vms.insert(
            pid,
            FakeVm { usage, waiting, fleeting, has_schedstat: true, start_time, vcpus, totals, is_frozen: false },
        );
        self.publish();
    }

    pub(crate) fn vm(&mut self, pid: i32) -> &mut FakeVm {
        self.vms.get_mut(&pid).unwrap()
    }

    /// Ends a process, and leaves its PID file behind as a crash would.
    pub(crate) fn stop(&mut self, pid: i32) {
        self.vms.remove(&pid);
        fs::remove_dir_all(self.path(&format!("proc/{pid}"))).unwrap();
    }

    /// Makes a read of the first vCPU's counters block until something is written to the path returned.
    pub(crate) fn freeze(&mut self, pid: i32) -> PathBuf {
        self.vm(pid).is_frozen = true;
        let path = self.path(&format!("proc/{pid}/task/{}/schedstat", pid + 1));
        fs::remove_file(&path).unwrap();
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        path
    }

    /// Lets time pass, at the present loads.
    pub(crate) fn pass(&mut self, time: Duration) {
        self.clock.advance(time, SignedDuration::ZERO);
        self.busy_seconds += self.own_load * time.as_secs_f64();
        for vm in self.vms.values_mut() {
            for (total, rate) in vm.totals.iter_mut().zip([vm.usage, vm.waiting, vm.fleeting]) {
                *total += rate * time.as_secs_f64();
            }
            self.busy_seconds += (vm.usage + vm.fleeting) * time.as_secs_f64();
        }
        self.publish();
    }

    fn publish(&self) {
        let cpu = format!("{:.0} 0 0 0 0 0 0 0 0 0\n", self.busy_seconds * procfs::ticks_per_second() as f64);
        let each: String = (0..CPUS).map(|n| format!("cpu{n} {cpu}")).collect();
        self.write("proc/stat", &format!("cpu  {cpu}{each}ctxt 1\nbtime 1\nprocesses 1\n"));
        for (&pid, vm) in self.vms.iter().filter(|(_, vm)| !vm.is_frozen) {
            let [ran, waited, fleeting] = vm.totals;
            self.write(&format!("proc/{pid}/stat"), &stat(pid, "qemu-kvm", ran + fleeting, vm.start_time));
            for thread in 0..=vm.vcpus {
                let (name, share) = if thread == 0 {
                    ("qemu-kvm".to_owned(), 0.0)
                } else {
                    (format!("CPU {}/KVM", thread - 1), 1e9 / f64::from(vm.vcpus))
                };
                let task = format!("proc/{pid}/task/{}", pid + thread);
                self.write(&format!("{task}/stat"), &stat(pid + thread, &name, 0.0, vm.start_time));
                let counts = format!("{:.0} {:.0} 1\n", ran * share, waited * share);
                self.write(&format!("{task}/schedstat"), if vm.has_schedstat { &counts } else { "0 0 0\n" });
            }
        }
    }
}

fn stat(pid: i32, name: &str, seconds: f64, start_time: u64) -> String {
    let ticks = seconds * procfs::ticks_per_second() as f64;
    format!("{pid} ({name}) S 1 1 1 0 -1 0 0 0 0 0 {ticks:.0} 0 0 0 20 0 1 0 {start_time}{}\n", " 0".repeat(30))
}
