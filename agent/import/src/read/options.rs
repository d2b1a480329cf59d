//! What a source does not say about itself, and the user must.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Unit;
use plimsoll_data::Cluster;

/// What a file does not say about itself. The default leaves everything to the file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions<'a> {
    /// Supplies ids, vCPUs and memory that the history lacks, and a time zone.
    pub cluster: Option<&'a Cluster>,
    /// The zone of stamps that name none, in place of the cluster's.
    pub timezone: Option<TimeZone>,
    /// The step of the grid.
    pub step_seconds: Option<u32>,
    /// The unit of usage, in place of what a header says.
    pub unit: Option<Unit>,
    /// A factor on all usage whose unit is not fixed by its format.
    pub scale: Option<f64>,
    /// The speed of a core, for usage in MHz.
    pub core_mhz: Option<f64>,
    /// The vCPUs of VMs that neither the history nor the cluster file sizes.
    pub vcpus: Option<u32>,
    /// How to read 03/04/2026.
    pub date_order: Option<DateOrder>,
    /// How to read 1,234.
    pub decimal: Option<DecimalMark>,
    /// The label that names the VM in a saved reply of Prometheus.
    pub vm_label: Option<&'a str>,
    /// The label that names its host.
    pub host_label: Option<&'a str>,
    /// Samples before this are left out.
    pub from: Option<Timestamp>,
    /// Samples at or after this are left out.
    pub until: Option<Timestamp>,
}

/// The order of day and month in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// 03/04/2026 is in April.
    DayFirst,
    /// 03/04/2026 is in March.
    MonthFirst,
}

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl ReadOptions<'_> {
    /// The seconds since the epoch that are kept.
    pub(super) fn window(&self) -> Range<i64> {
        self.from.map_or(i64::MIN, Timestamp::as_second)..self.until.map_or(i64::MAX, Timestamp::as_second)
    }

    /// The zone of stamps that name none, and where it comes from.
    pub(super) fn zone(&self) -> (TimeZone, &'static str) {
        match (&self.timezone, self.cluster.and_then(|cluster| cluster.timezone.as_ref())) {
            (Some(zone), _) => (zone.clone(), "from --timezone"),
            (None, Some(zone)) => (zone.clone(), "from the cluster file"),
            (None, None) => (TimeZone::UTC, "assumed; set another with --timezone"),
        }
    }
}
