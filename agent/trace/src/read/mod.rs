//! Reads long and wide CSV into a trace.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Cluster, DEFAULT_STEP_SECONDS, Grid, Trace, Vm};

/// What a file does not say about itself.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions<'a> {
    /// Supplies ids, vCPUs and memory that the history lacks, and a time zone.
    pub cluster: Option<&'a Cluster>,
    /// The zone of stamps that name none, in place of the cluster's.
    pub timezone: Option<TimeZone>,
    /// The step of the grid.
    pub step_seconds: Option<u32>,
}

/// A trace, and how it was read.
#[derive(Debug)]
pub struct Reading {
    /// The samples, on the grid.
    pub trace: Trace,
}

/// History that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ReadError(String);

/// Reads the history at `path`.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Reading, ReadError> {
    let bytes = std::fs::read(path).map_err(|error| ReadError(format!("{}: {error}", path.display())))?;
    read_bytes(&path.to_string_lossy(), &bytes, options)
}

/// Reads the contents of a file called `name`.
pub fn read_bytes(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<Reading, ReadError> {
    parse(name, bytes, options).map(|trace| Reading { trace }).map_err(|error| ReadError(format!("{name}: {error}")))
}

fn parse(name: &str, bytes: &[u8], options: &ReadOptions) -> Result<Trace, Box<dyn std::error::Error>> {
    let input: Box<dyn Read> =
        if name.ends_with(".gz") { Box::new(flate2::read::MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    let mut csv = csv::Reader::from_reader(input);
    let header = csv.headers()?.clone();
    let rows: Vec<_> = csv.records().collect::<Result<_, _>>()?;
    let times: Vec<Timestamp> = rows.iter().map(|row| row[0].parse()).collect::<Result<_, _>>()?;
    let (first, last) = times.iter().min().zip(times.iter().max()).ok_or("no samples")?;
    let step = options.step_seconds.unwrap_or(DEFAULT_STEP_SECONDS);
    let grid = Grid::starting(*first, step, (last.as_second() - first.as_second()) as usize / step as usize + 1)?;
    let empty = || vec![f32::NAN; grid.len()];
    let long = header.iter().position(|name| name == "vm");
    let mut vms = BTreeMap::new();
    for (row, time) in rows.iter().zip(times) {
        let at = grid.count_before(time).min(grid.len() - 1);
        for (column, cell) in header.iter().zip(row).skip(1).filter(|(_, cell)| !cell.is_empty()) {
            let name = crate::text::unguarded(long.map_or(column, |vm| &row[vm]));
            let vm = vms.entry(name).or_insert_with(|| Vm::new(name, empty()));
            match if long.is_some() { column } else { "cores" } {
                "vm" => {}
                "id" => vm.id = cell.into(),
                "host" => vm.host.set(at, cell.into()),
                "vcpus" => vm.vcpus = Some(cell.parse()?),
                "memory_gib" => vm.memory_gib = Some(cell.parse()?),
                "cores" => vm.usage[at] = cell.parse()?,
                "ready" => vm.ready.get_or_insert_with(empty)[at] = cell.parse()?,
                other => vm.extra.entry(other.into()).or_insert_with(empty)[at] = cell.parse()?,
            }
        }
    }
    for spec in options.cluster.iter().flat_map(|cluster| &cluster.vms) {
        if let Some(vm) = vms.get_mut(spec.name.as_str()) {
            vm.vcpus = vm.vcpus.or(Some(spec.vcpus));
            vm.memory_gib = vm.memory_gib.or(spec.memory_gib);
        }
    }
    Ok(Trace::new(grid, vms.into_values().collect())?)
}
