//! The largest input that the readers accept. Each limit is far above real use, and is there so that one wrong row or
//! the wrong file gets a quick refusal and does not exhaust memory.

/// Bytes in one row of a CSV file. A wide header of [`VMS`] names of 150 bytes fits.
pub const ROW_BYTES: usize = 16 << 20;
/// Bytes in a cluster file or a JSON history file, which are read whole.
pub const DOCUMENT_BYTES: usize = 64 << 20;
/// Bytes in a sheet of a workbook, unpacked. RVTools takes that for some 30,000 VMs.
pub const SHEET_BYTES: usize = 128 << 20;
/// Objects in a JSON history file. No export that fits [`DOCUMENT_BYTES`] has as many.
pub const JSON_OBJECTS: usize = 1 << 21;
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
/// Values in a trace of which under a hundredth are samples, as when thousands of VMs each live for minutes.
pub const SPARSE_VALUES: usize = 1 << 27;
/// vCPUs of one VM.
pub const VCPUS: u32 = 4096;
/// Values read from all sources together, before they are put on the grid, at 12 bytes each.
pub const SAMPLES: usize = 1 << 28;
/// Rows above the header of a CSV file.
pub const PREAMBLE_ROWS: usize = 100;
