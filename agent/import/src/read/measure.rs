//! Tells a header or label that names a measure, such as `avg cpu` or `Memory %`, from one that names a VM.

use super::{Unit, quoted};

const USAGE: &[&str] =
    &["cpu", "processor", "usage", "used", "util", "utilization", "utilisation", "demand", "load", "value", "active"];
const MEAN: &[&str] = &["avg", "average", "mean"];
const EXTREME: &[&str] =
    &["min", "max", "minimum", "maximum", "peak", "median", "p50", "p90", "p95", "p99", "std", "stddev"];
const MEMORY: &[&str] = &["mem", "memory", "ram"];
#[rustfmt::skip]
const OTHER: &[&str] = &[
    "swap", "free", "available", "consumed", "disk", "iops", "ops", "read", "write", "net", "network", "packets", "in",
    "out", "rx", "tx", "throughput", "idle", "iowait", "steal", "user", "system", "nice", "ready", "credit", "balance",
    "capacity", "provisioned", "bytes", "kb", "mb", "gb", "kib", "mib", "gib", "s",
];
const UNITS: &[(&str, Unit)] = &[
    ("cores", Unit::Cores),
    ("percent", Unit::Percent),
    ("percentage", Unit::Percent),
    ("pct", Unit::Percent),
    ("ratio", Unit::Ratio),
    ("mhz", Unit::Mhz),
];

/// What a text stands for whose every word is about measuring.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    /// Average CPU usage, in the unit that it names.
    Usage(Option<Unit>),
    /// The least, the most or a percentile of it.
    Extreme,
    /// Something else.
    Other,
}

impl Measure {
    pub(super) fn of(text: &str) -> Option<Self> {
        let terms = terms(text);
        if terms.iter().all(|term| unit_of(term).is_some()) || !terms.iter().all(|term| is_known(term)) {
            None
        } else if has(&terms, MEMORY) || has(&terms, OTHER) {
            Some(Self::Other)
        } else if has(&terms, EXTREME) {
            Some(Self::Extreme)
        } else {
            Some(Self::Usage(terms.iter().find_map(|term| unit_of(term))))
        }
    }
}

/// The unit that a word in lower case stands for.
pub(super) fn unit_of(term: &str) -> Option<Unit> {
    UNITS.iter().find(|(name, _)| *name == term).map(|(_, unit)| *unit)
}

/// The words of `CPUUtilization`, `cpu_avg` or `CPU [%]`, in lower case.
pub(super) fn terms(text: &str) -> Vec<String> {
    let units = [("%", " percent "), ("MHz", " mhz "), ("KiB", " kib "), ("MiB", " mib "), ("GiB", " gib ")];
    let letters: Vec<char> =
        units.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to)).chars().collect();
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(|letter| letter.is_lowercase());
        if letter.is_uppercase() && (is_lower(at.wrapping_sub(1)) || is_lower(at + 1)) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|term| !term.is_empty()).map(String::from).collect()
}

fn has(terms: &[String], list: &[&str]) -> bool {
    terms.iter().any(|term| list.contains(&term.as_str()))
}

fn is_known(term: &str) -> bool {
    [USAGE, MEAN, EXTREME, MEMORY, OTHER].iter().any(|list| list.contains(&term)) || unit_of(term).is_some()
}

/// Whether a text has a word such as `max` or `p95`.
pub(super) fn names_extreme(text: &str) -> bool {
    has(&terms(text), EXTREME)
}

/// Refuses names that would be taken for VMs, but stand for measures of one VM, or for several measures of each.
pub(super) fn check_are_vms(names: &[&str]) -> Result<(), String> {
    let refuse = |name: &str| {
        Err(format!(
            "{} names a measure, and not a VM; keep only each VM's average CPU usage, under the VM's name or in a \
             column `cores`, `cpu_percent` or `cpu_ratio`",
            quoted(name)
        ))
    };
    // One VM among others may well be called `network` or `max`.
    let measures: Vec<_> = names.iter().filter_map(|name| Some((*name, Measure::of(name)?))).collect();
    if let Some((name, _)) = measures.iter().find(|(_, measure)| !matches!(measure, Measure::Usage(_)))
        && measures.len() * 2 > names.len()
    {
        return refuse(name);
    }
    // `web min` and `web max`, or `web cpu` and `web memory`.
    let marked = names.iter().map(|name| (terms(name), *name));
    let marked = marked.filter(|(terms, _)| [&["cpu"], MEAN, EXTREME, MEMORY].iter().any(|list| has(terms, list)));
    let mut split: Vec<(Vec<String>, Vec<String>, &str)> = marked
        .map(|(terms, name)| {
            let (vm, measure) = terms.into_iter().partition(|term| !is_known(term));
            (vm, measure, name)
        })
        .collect();
    split.sort();
    let doubled = split.chunk_by(|a, b| a.0 == b.0).filter(|same| same[0].1 != same[same.len() - 1].1);
    let doubled: Vec<_> = doubled.flatten().collect();
    if doubled.len() * 2 > names.len() { refuse(doubled[doubled.len() - 1].2) } else { Ok(()) }
}
