//! Turns the history that operators have into a [`Trace`], in two stages.
//!
//! First each source becomes [`Part`]s, which hold a VM's samples at their own times and in their own unit: `source`
//! opens files, and hands them to `csv`, `json` or `rvtools`, and `cadence` finds the time that each sample covers.
//! Then [`History::finish`] joins the parts of each VM (`reuse`, `twins`, `inventory`, `identity`), turns them into
//! cores and GiB (`unit`, `memory`) and puts them on one grid (`strays`, `layers`, `resample`).
//! Whatever is skipped or assumed on the way goes into the [`Summary`].

mod assemble;
mod cadence;
mod csv;
mod earlier;
mod identity;
mod inventory;
pub(crate) mod json;
mod layers;
mod measure;
mod memory;
mod options;
mod part;
mod resample;
mod reuse;
mod rvtools;
pub(crate) mod source;
mod strays;
mod summary;
mod twins;
mod unit;
mod workbook;

use std::fmt::Display;
use std::path::Path;

pub use inventory::Inventory;
pub use json::RrdRow;
pub use options::{DateOrder, DecimalMark, ReadOptions};
pub use part::{Part, Setting};
pub use summary::{Note, Summary};
pub use unit::{Basis, Unit};

use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{DEFAULT_STEP_SECONDS, Trace, limits};

/// A trace, and how it was read.
#[derive(Debug)]
pub struct Reading {
    /// The samples, on the grid.
    pub trace: Trace,
    /// What was assumed, merged and skipped.
    pub summary: Summary,
    /// The hosts and VMs that sources list.
    pub inventory: Inventory,
}

/// History that cannot be read: where, why, and what would settle it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(String);

impl ReadError {
    fn at(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}"))
    }
}

/// Reads the file or folder at `path`.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Reading, ReadError> {
    let mut history = History::new(options);
    for file in history.files(path)? {
        history.add_file(&file)?;
    }
    history.finish()
}

/// Reads the contents of a file called `name`.
pub fn read_bytes(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<Reading, ReadError> {
    let mut history = History::new(options);
    history.add_stream(Path::new(name), bytes)?;
    history.finish()
}

/// Samples from any number of sources, on their way to one trace.
pub struct History<'a> {
    pub(crate) options: &'a ReadOptions<'a>,
    parts: Vec<Part>,
    samples: usize,
    inventory: Inventory,
    /// RVTools' lists, which go into the inventory once all are known.
    exports: rvtools::Exports,
    /// The step of the trace that is added to, if it is finer than the default.
    earlier_step: Option<u32>,
    summary: Summary,
}

impl<'a> History<'a> {
    /// No samples yet.
    pub fn new(options: &'a ReadOptions<'a>) -> Self {
        Self {
            options,
            parts: Vec::new(),
            samples: 0,
            inventory: Inventory::default(),
            exports: rvtools::Exports::default(),
            earlier_step: None,
            summary: Summary::default(),
        }
    }

    /// Adds those of a part's samples that lie between the options' `from` and `until`.
    pub fn add(&mut self, mut part: Part) -> Result<(), ReadError> {
        if csv::names_processor(&part.name) {
            let advice = "save Hyper-V's counters as Performance Monitor does, with `relog -f csv` or `typeperf`";
            let problem = format!("{} is a virtual processor, and not a VM; {advice}", quoted(&part.name));
            return Err(ReadError::at(&part.origin, problem));
        }
        self.infer_intervals(&mut part);
        cadence::stamp_ends(&mut part);
        if self.options.from.or(self.options.until).is_some() {
            let window = self.options.window();
            part.series_mut().for_each(|series| series.retain(|sample| window.contains(&sample.time.into())));
        }
        self.keep(part)
    }

    fn infer_intervals(&self, part: &mut Part) {
        let step = self.options.step_seconds.or(self.earlier_step).unwrap_or(DEFAULT_STEP_SECONDS);
        cadence::infer_intervals(part, step.min(DEFAULT_STEP_SECONDS));
    }

    fn keep(&mut self, mut part: Part) -> Result<(), ReadError> {
        for series in part.series_mut() {
            series.shrink_to_fit();
            self.samples += series.len();
        }
        check_samples(self.samples).and_then(|()| part.check()).map_err(|why| ReadError::at(&part.origin, why))?;
        self.parts.push(part);
        Ok(())
    }

    /// Records the size of a host.
    pub fn add_host(&mut self, host: HostSpec) {
        self.inventory.hosts.insert(host.name.clone(), host);
    }

    /// Records the size of a VM, and where it is now.
    pub fn add_listed(&mut self, vm: VmSpec, is_running: bool) {
        self.inventory.add_vm(vm, is_running);
    }

    /// Notes a doubt that may change results, with an example of it.
    pub fn warn(&mut self, what: &str, example: String) {
        self.summary.warn(what, summary::Cases::one(example));
    }

    /// Whether the sources list hosts or VMs, and hold no history.
    pub fn is_only_inventory(&self) -> bool {
        self.parts.is_empty() && !(self.inventory.is_empty() && self.exports.is_empty())
    }

    /// What the sources list, for when no trace is wanted.
    pub fn into_inventory(mut self) -> Result<(Inventory, Summary), ReadError> {
        self.settle_inventory()?;
        Ok((self.inventory, self.summary))
    }

    fn settle_inventory(&mut self) -> Result<(), ReadError> {
        std::mem::take(&mut self.exports).list(&mut self.inventory, &mut self.summary)?;
        self.inventory.forget_repeats();
        Ok(())
    }
}

fn check_samples(samples: usize) -> Result<(), String> {
    if samples > limits::SAMPLES {
        return Err(format!("there are more than {} values; import fewer days or VMs at a time", limits::SAMPLES));
    }
    Ok(())
}

fn check_vms(vms: usize) -> Result<(), String> {
    if vms > limits::VMS {
        return Err(format!("there are more than {} VMs, which is the limit", limits::VMS));
    }
    Ok(())
}

/// The start of a user's text, quoted for a message.
fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
