//! What every other part works on. A [`Trace`] is every VM's usage on one [`Grid`], and a [`Cluster`] is the operator's
//! description of hosts, VMs and rules.

mod atomic;
pub mod cluster;
mod demand;
mod grid;
pub mod limits;
mod period;
mod sample;
mod text;
mod toml_file;
mod trace;

pub use atomic::{AtomicFile, write_atomic};
pub use cluster::{Cluster, ClusterError};
pub use demand::demand;
pub use grid::{DEFAULT_STEP_SECONDS, Grid, GridError, LATEST_SECOND};
pub use period::Period;
pub use sample::{Fitted, Sample, series};
pub use text::{nearest, printable, spreadsheet_safe, unguarded};
pub use toml_file::{TomlError, from_toml, load_toml};
pub use trace::{Timeline, Trace, TraceError, Vm};
