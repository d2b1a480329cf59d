//! The result of `rightsize`, as sentences for the terminal and the console.

use plimsoll_data::cluster::VmSpec;
use plimsoll_data::evidence::{Doubt, Withheld};
use plimsoll_data::printable;
use plimsoll_plan::sizing::{Advice, Case, Hindsight, Verdict, hindsight, rightsize};

use crate::wording::{counted, lasting, listed, percent, rough};

/// A sentence names this many VMs.
const NAMED: usize = 5;

/// Each reason to give no advice: its word in CSV and JSON, and its clause in a sentence.
pub const WITHHELD: [(Withheld, &str, &str); 4] = [
    (Withheld::Starved, "starved", "starved of CPU, so usage says too little"),
    (Withheld::Enlarged, "enlarged", "flat out until enlarged, less than a week ago"),
    (Withheld::Unseen, "unseen", "not measured through a whole week"),
    (Withheld::Silent, "silent", "not heard from for a week"),
];

/// A VM and the advice on it.
pub struct Entry<'a>(pub &'a VmSpec, pub Advice);

impl Entry<'_> {
    /// Below zero for a VM that should grow.
    #[must_use]
    pub fn freed_vcpus(&self) -> i64 {
        i64::from(self.0.vcpus) - i64::from(self.1.new_vcpus)
    }

    /// In GiB, if its memory is known.
    #[must_use]
    pub fn freed_memory(&self) -> Option<f64> {
        self.0.memory_gib.zip(self.1.new_memory_gib).map(|(old, new)| old - new)
    }

    /// Whether it should be resized, or may not be needed.
    #[must_use]
    pub fn is_news(&self) -> bool {
        self.gain() != (0, 0) || self.1.verdict == Verdict::Idle
    }

    fn gain(&self) -> (i64, u64) {
        (self.freed_vcpus().abs(), self.freed_memory().unwrap_or(0.0).to_bits())
    }
}

/// Each VM with its advice, the greatest gain first.
#[must_use]
pub fn entries(case: &Case) -> Vec<Entry<'_>> {
    let mut entries =
        Vec::from_iter(case.cluster.vms.iter().zip(rightsize(case)).map(|(vm, advice)| Entry(vm, advice)));
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.gain()));
    entries
}

/// Its word in a table.
#[must_use]
pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::TooSmall => "too small",
        Verdict::Oversized => "oversized",
        Verdict::Idle => "idle",
        Verdict::Right => "right",
        Verdict::Unknown(_) => "unknown",
    }
}

/// The answer, and then what it rests on and leaves out.
#[must_use]
pub fn summary(case: &Case, entries: &[Entry], doubts: &[Doubt]) -> Vec<String> {
    let with = |verdict| entries.iter().filter(|entry| entry.1.verdict == verdict).collect::<Vec<_>>();
    let are = |vms: &[&Entry]| format!("{} {}", counted(vms.len(), "VM"), if vms.len() == 1 { "is" } else { "are" });
    let mut sentences = vec![headline(entries)];
    sentences.extend(hindsight(case).map(tried));
    for doubt in doubts {
        if let Doubt::Coarse { seconds, .. } = doubt {
            let means = format!("means over {}", lasting((*seconds).into()));
            sentences.push(format!("The sizes leave room for bursts that {means} may hide; finer history frees more."));
        }
    }

    let idle = with(Verdict::Idle);
    if !idle.is_empty() {
        let mut held = counted(idle.iter().map(|entry| entry.0.vcpus as usize).sum(), "vCPU");
        if let Some(gib) = idle.iter().map(|entry| entry.0.memory_gib).sum::<Option<f64>>() {
            held = format!("{held} and {} GiB", rough(gib));
        }
        sentences.push(format!("{} idle, with {held} in all: ask whether anyone needs them.", are(&idle)));
    }
    let small = with(Verdict::TooSmall);
    if !small.is_empty() {
        let wanted = counted(small.iter().map(|entry| -entry.freed_vcpus()).sum::<i64>() as usize, "vCPU");
        sentences.push(format!("{} flat out for half of the time, and may gain from {wanted} more.", are(&small)));
    }
    for (why, _, clause) in WITHHELD {
        let vms = with(Verdict::Unknown(why));
        let names: Vec<_> = vms.iter().map(|entry| printable(&entry.0.name)).collect();
        if !vms.is_empty() {
            sentences.push(format!("{} left alone, {clause}: {}.", are(&vms), listed(&names, NAMED)));
        }
    }
    if entries.iter().any(|entry| entry.freed_memory() > Some(0.0)) {
        sentences
            .push("Used memory may leave out a guest's caches, so check inside before you take memory away.".into());
    } else if entries.iter().all(|entry| entry.1.peak_memory_gib.is_none()) {
        sentences.push("Memory is left as it is: the history does not say how much is used.".into());
    }
    sentences
}

fn headline(entries: &[Entry]) -> String {
    let shrunk = entries.iter().filter(|entry| entry.freed_vcpus() > 0 || entry.freed_memory() > Some(0.0)).count();
    if shrunk == 0 {
        return "No VM is known to be larger than it needs to be.".into();
    }
    let share =
        |part: f64, all: f64, unit| format!("{} of {} {unit} ({:.0} %)", rough(part), rough(all), 100.0 * part / all);
    let freed_vcpus: i64 = entries.iter().map(|entry| entry.freed_vcpus().max(0)).sum();
    let freed_memory: f64 = entries.iter().filter_map(Entry::freed_memory).sum();
    let mut freed = share(freed_vcpus as f64, entries.iter().map(|entry| f64::from(entry.0.vcpus)).sum(), "vCPUs");
    if freed_memory > 0.0 {
        let memory = entries.iter().filter_map(|entry| entry.0.memory_gib).sum();
        freed = format!("{freed} and {}", share(freed_memory, memory, "GiB"));
    }
    format!("Shrinking {shrunk} of {} frees {freed}.", counted(entries.len(), "VM"))
}

fn tried(Hindsight { days, shrunk, touched, cut_percent }: Hindsight) -> String {
    let trial =
        format!("Given {} earlier, such advice would have shrunk {}", counted(days, "day"), counted(shrunk, "VM"));
    match touched {
        0 => format!("{trial}; no sample since is above the new sizes."),
        _ => format!(
            "{trial}; {touched} of them used more than their new size since, by {} of all CPU demand.",
            percent(cut_percent)
        ),
    }
}
