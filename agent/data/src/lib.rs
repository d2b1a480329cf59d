//! What every other part works on. A [`Trace`] is every VM's usage on one [`Grid`], and a [`Cluster`] is the operator's
//! description of hosts, VMs and rules. [`Occupancy`] reads the two together, and [`evidence`] judges what they can tell.

mod atomic;
pub mod cluster;
mod demand;
mod directory;
pub mod evidence;
mod grid;
pub mod limits;
mod occupancy;
mod period;
pub mod private;
mod sample;
mod staleness;
mod text;
mod toml_file;
mod trace;

pub use atomic::{AtomicFile, is_stdout, write_atomic};
pub use cluster::{Cluster, ClusterError};
pub use demand::{SATURATED, demand};
pub use directory::{Directory, folded, is_container};
pub use grid::{DEFAULT_STEP_SECONDS, Grid, GridError, LATEST_SECOND, interval_lengths, slot_at};
pub use occupancy::{Occupancy, Presence};
pub use period::Period;
pub use sample::{Fitted, Sample, optional_series, series};
pub use staleness::{HISTORY_DAYS, STALE_SECONDS, patience_seconds, recent_seconds, stale_steps};
pub use text::{as_utf8, nearest, printable, some_of, spreadsheet_safe, suggestion, unguarded};
pub use toml_file::{TomlError, from_toml, load_toml};
pub use trace::{MEMORY_USED, Timeline, Trace, TraceError, Vm};
