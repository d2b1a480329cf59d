//! The largest input that the readers accept. Each limit is far above real use, and is there so that one wrong row or
//! the wrong file gets a quick refusal and does not exhaust memory.

/// Bytes in one row of a CSV file. A wide header of [`VMS`] names of 150 bytes fits.
pub const ROW_BYTES: usize = 16 << 20;
/// Bytes in a cluster file or a JSON history file, which are read whole.
pub const DOCUMENT_BYTES: usize = 64 << 20;
/// Bytes in the name or id of a VM or host.
pub const NAME_BYTES: usize = 1024;
/// VMs in a trace or a cluster file.
pub const VMS: usize = 100_000;
/// Numeric columns of a long trace beyond the known ones.
pub const EXTRA_COLUMNS: usize = 256;
/// Days from the first sample of a trace to its last.
pub const SPAN_DAYS: i64 = 3660;
/// Values in a trace: steps × VMs × columns, at 4 bytes each.
pub const VALUES: usize = 1 << 30;
/// vCPUs of one VM.
pub const VCPUS: u32 = 4096;
/// Values read from all sources together, before they are put on the grid, at 12 bytes each.
pub const SAMPLES: usize = 1 << 28;
/// Rows above the header of a CSV file.
pub const PREAMBLE_ROWS: usize = 100;
