//! Load history and the cluster file, and the readers that produce them.
//!
//! [`read()`] turns what operators have into a [`Trace`]: every VM's usage on one [`Grid`]. [`Cluster`] is the operator's
//! description of hosts, VMs and rules. Everything above this crate works on those two types.

mod atomic;
pub mod cluster;
mod demand;
mod grid;
pub mod limits;
mod period;
pub mod read;
mod text;
mod toml_file;
mod trace;
mod write;

pub use atomic::{AtomicFile, write_atomic};
pub use cluster::{Cluster, ClusterError};
pub use demand::demand;
pub use grid::{DEFAULT_STEP_SECONDS, Grid, GridError};
pub use period::Period;
pub use read::{ReadError, ReadOptions, Reading, read, read_bytes};
pub use text::{nearest, printable, spreadsheet_safe};
pub use toml_file::{TomlError, from_toml, load_toml};
pub use trace::{Timeline, Trace, TraceError, Vm};
