//! The arguments that commands share: a trace and how to read it, the cluster file, times, durations and the seed.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use jiff::tz::TimeZone;
pub(crate) use plimsoll_data::Period;
use plimsoll_data::{Cluster, Grid, Trace, limits};
use plimsoll_import::ReadOptions;
use plimsoll_import::read::{DateOrder, DecimalMark, Summary, Unit};

/// The file that marks a folder as the demo's.
pub(crate) const SIMULATED: &str = "SIMULATED.txt";

/// `TRACE` and the flags that say how to read it.
#[derive(clap::Args)]
pub(crate) struct TraceArgs {
    /// Load history: a CSV file, gzipped or not, or a folder of them
    #[arg(value_name = "TRACE")]
    pub(crate) trace: PathBuf,
    #[command(flatten)]
    pub(crate) read: ReadArgs,
}

impl TraceArgs {
    /// Reads the trace, with what the cluster file adds to it, and warns of anything that was skipped.
    pub(crate) fn load(&self, cluster: Option<&Cluster>) -> Result<Trace> {
        self.read.load(&self.trace, cluster)
    }

    /// What a report calls the history.
    pub(crate) fn title(&self) -> String {
        let name = self.trace.file_name().unwrap_or(self.trace.as_os_str()).display();
        let is_demo = self.trace.with_file_name(SIMULATED).exists();
        format!("{name}{}", if is_demo { " (simulated, at made-up prices)" } else { "" })
    }

    /// The trace without means over more than the step, for commands that learn from each sample.
    pub(crate) fn load_fine(&self, cluster: Option<&Cluster>) -> Result<Trace> {
        self.load(cluster).map(fine_part)
    }

    /// The fine part, with demand in place of usage if there is a cluster file to tell it by.
    pub(crate) fn demand(&self, cluster: Option<&Cluster>) -> Result<Trace> {
        Ok(cluster.into_iter().fold(self.load_fine(cluster)?, Trace::into_demand))
    }

    /// `--timezone`, else the cluster's, else UTC.
    pub(crate) fn zone(&self, cluster: Option<&Cluster>) -> TimeZone {
        self.read.zone(cluster)
    }
}

/// A history of several resolutions without its long means, from which a model would learn that load stands still.
pub(crate) fn fine_part(trace: Trace) -> Trace {
    if !trace.has_long_means() {
        return trace;
    }
    let fine = trace.without_long_means();
    tracing::warn!("only the finest samples are used, which span {:.1} days", fine.grid().days());
    fine
}

/// What a history file may not say about itself.
#[derive(clap::Args)]
pub(crate) struct ReadArgs {
    /// Time zone, such as Europe/Oslo [default: the cluster's, else UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get, help_heading = "Reading history")]
    timezone: Option<TimeZone>,
    /// Step of the sample grid [default: 5m, or the data's own if that is coarser]
    #[arg(long, value_name = "DURATION", help_heading = "Reading history")]
    step: Option<Period>,
    /// Unit of CPU usage; percent and ratio are of all the VM's vCPUs [default: what the header says]
    #[arg(long, value_parser = choice(UNITS), help_heading = "Reading history")]
    unit: Option<Unit>,
    /// Multiply usage by this, such as 0.001 for millicores
    #[arg(long, value_name = "FACTOR", value_parser = positive, help_heading = "Reading history")]
    scale: Option<f64>,
    /// Speed of the hosts' cores, for usage in MHz [default: what the file or an RVTools workbook says]
    #[arg(long, value_name = "MHZ", value_parser = core_speed, help_heading = "Reading history")]
    core_mhz: Option<f64>,
    /// vCPUs of VMs whose size neither the history nor the cluster file gives
    #[arg(long, value_name = "N", help_heading = "Reading history")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::VCPUS)))]
    vcpus: Option<u32>,
    /// Whether 03/04/2026 has its day or its month first [default: what other dates in the file show]
    #[arg(long, value_name = "ORDER", value_parser = choice(DATE_ORDERS), help_heading = "Reading history")]
    date_order: Option<DateOrder>,
    /// The decimal mark [default: what other numbers in the file show]
    #[arg(long, value_name = "MARK", value_parser = choice(DECIMAL_MARKS), help_heading = "Reading history")]
    decimal: Option<DecimalMark>,
}

const UNITS: &[(&str, Unit)] =
    &[("cores", Unit::Cores), ("percent", Unit::Percent), ("ratio", Unit::Ratio), ("mhz", Unit::Mhz)];
const DATE_ORDERS: &[(&str, DateOrder)] = &[("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst)];
const DECIMAL_MARKS: &[(&str, DecimalMark)] = &[("point", DecimalMark::Point), ("comma", DecimalMark::Comma)];

/// Parses one of the named values of a type that knows nothing of clap.
pub(crate) fn choice<T: Copy + Send + Sync>(values: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    let value_of = |word: String| values.iter().find(|(name, _)| *name == word).expect("clap checked the word").1;
    PossibleValuesParser::new(values.iter().map(|(name, _)| name)).map(value_of)
}

/// Parses a finite number above zero.
pub(crate) fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("expected a number above 0")
}

fn core_speed(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|mhz| (100.0..=20_000.0).contains(mhz)).ok_or("expected MHz, such as 2600")
}

/// Prints the notes of a reading that may change results.
pub(crate) fn warn(summary: &Summary) {
    for note in summary.notes.iter().filter(|note| note.is_warning) {
        eprintln!("warning: {note}");
    }
}

impl ReadArgs {
    pub(crate) fn options<'a>(&self, cluster: Option<&'a Cluster>) -> ReadOptions<'a> {
        let Self { unit, scale, core_mhz, vcpus, date_order, decimal, .. } = *self;
        let timezone = self.timezone.clone();
        let step_seconds = self.step.map(Period::seconds);
        ReadOptions {
            cluster,
            timezone,
            step_seconds,
            unit,
            scale,
            core_mhz,
            vcpus,
            date_order,
            decimal,
            ..ReadOptions::default()
        }
    }

    /// Reads the trace at `path`, with what the cluster file adds to it, and warns of anything that was skipped.
    pub(crate) fn load(&self, path: &Path, cluster: Option<&Cluster>) -> Result<Trace> {
        let stage = super::output::progress("Reading the trace", 0);
        let reading = plimsoll_import::read(path, &self.options(cluster))?;
        drop(stage);
        warn(&reading.summary);
        Ok(reading.trace)
    }

    /// `--timezone`, else the cluster's, else UTC.
    pub(crate) fn zone(&self, cluster: Option<&Cluster>) -> TimeZone {
        self.timezone.clone().or_else(|| cluster.map(Cluster::zone)).unwrap_or(TimeZone::UTC)
    }
}

/// `--cluster`, where a command cannot do without it.
#[derive(clap::Args)]
pub(crate) struct ClusterArg {
    /// The cluster file: hosts, VMs and rules
    #[arg(long, value_name = "FILE")]
    pub(crate) cluster: PathBuf,
}

impl ClusterArg {
    /// Reads the file, which must list a host.
    pub(crate) fn load(&self) -> Result<Cluster> {
        let cluster = plimsoll_drivers::load(&self.cluster)?;
        ensure!(!cluster.hosts.is_empty(), "{} lists no [[host]]", self.cluster.display());
        Ok(cluster)
    }
}

/// `--cluster`, where it only adds to the trace.
#[derive(clap::Args)]
pub(crate) struct OptionalClusterArg {
    /// A cluster file, for its time zone and its VMs' vCPUs
    #[arg(long, value_name = "FILE")]
    pub(crate) cluster: Option<PathBuf>,
}

impl OptionalClusterArg {
    pub(crate) fn load(&self) -> Result<Option<Cluster>> {
        Ok(self.cluster.as_deref().map(plimsoll_drivers::load).transpose()?)
    }
}

/// `--seed`
#[derive(clap::Args)]
pub(crate) struct SeedArg {
    /// Seed of the random numbers; the same seed gives the same output
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(crate) seed: u64,
}

/// The value of `--from` or `--until`: RFC 3339, or a date and optionally a time in the command's zone.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Time {
    Exact(Timestamp),
    Local(jiff::civil::DateTime),
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = text.parse().map(Self::Exact).or_else(|_| text.parse().map(Self::Local));
        time.map_err(|_| "expected a time such as 2026-03-01, \"2026-03-01 08:00\" or 2026-03-01T08:00:00Z")
    }
}

impl Time {
    pub(crate) fn in_zone(self, zone: &TimeZone) -> Result<Timestamp> {
        match self {
            Self::Exact(time) => Ok(time),
            Self::Local(time) => zone.to_timestamp(time).with_context(|| format!("{time} is out of range")),
        }
    }

    /// As `--from`: the index of the first sample at or after this time. There must be one.
    pub(crate) fn first_index(self, grid: Grid, zone: &TimeZone) -> Result<usize> {
        let time = self.in_zone(zone)?;
        let index = grid.count_before(time);
        let last = grid.time(grid.len().saturating_sub(1));
        ensure!(index < grid.len(), "--from {time} is after the trace's last sample, at {last}");
        Ok(index)
    }

    /// As `--until`: the number of samples before this time. There must be one.
    pub(crate) fn end_index(self, grid: Grid, zone: &TimeZone) -> Result<usize> {
        let time = self.in_zone(zone)?;
        let end = grid.count_before(time);
        ensure!(end > 0, "--until {time} leaves no samples: the trace starts at {}", grid.time(0));
        Ok(end)
    }
}
