//! RVTools' list of a vCenter: the sheets `vHost` and `vInfo`, from its workbook or its CSV files. They hold sizes, rules
//! and the present placement, and no history. `sheet` reads rows, `exports` keeps each vCenter's latest, and `estate`
//! makes one inventory of those.

mod estate;
mod exports;
mod sheet;

pub(super) use exports::Exports;
pub(super) use sheet::Header;

use super::History;
use super::csv::{wall_seconds, words};
use super::source::Source;
use super::workbook::Workbook;
use plimsoll_data::cluster::{HostSpec, VmSpec};

const EXPECTED: &str = "the only workbook that is read is RVTools' .xlsx, with its sheets vInfo and vHost; save or \
                        unpack any other workbook or archive as CSV";

/// Where a host or a VM is. What the sheet does not say is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// The vCenter's address, in lower case.
    vcenter: String,
    datacenter: String,
    cluster: String,
}

#[derive(Debug)]
struct Host {
    spec: HostSpec,
    place: Place,
}

#[derive(Debug)]
struct Vm {
    spec: VmSpec,
    place: Place,
    row: usize,
    /// Its id within its vCenter, such as `vm-12`.
    number: String,
    uuid: String,
    is_running: bool,
    rules: Vec<Rule>,
}

/// A DRS rule that a VM is part of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rule {
    name: String,
    kind: RuleKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RuleKind {
    Together,
    Apart,
    /// One about hosts, which the sheet does not name.
    Other,
}

pub(super) fn read_workbook(history: &mut History, source: &Source, bytes: &[u8]) -> Result<(), String> {
    let workbook = Workbook::open(bytes).map_err(|error| format!("{error}; {EXPECTED}"))?;
    let is_wanted = |(name, _): &&(String, String)| ["vhost", "vinfo", "tabvhost", "tabvinfo"].contains(&&*words(name));
    let sheets: Vec<_> = workbook.sheets.iter().filter(is_wanted).collect();
    if sheets.is_empty() {
        return Err(EXPECTED.into());
    }
    let created = created(&workbook);
    for (name, path) in sheets {
        let in_sheet = |problem| format!("sheet {name}: {problem}");
        let lines = workbook.lines(path).map_err(in_sheet)?;
        let mut headers = lines.iter().map(|(_, cells)| Header::of(cells.iter().map(String::as_str))).enumerate();
        let (at, header) = headers.find_map(|(at, header)| Some((at, header?))).ok_or_else(|| {
            in_sheet("no header has VM, Powerstate, CPUs and Memory, or Host, # Cores and # Memory".into())
        })?;
        header.read(history, source, created, &lines[at + 1..]).map_err(in_sheet)?;
    }
    Ok(())
}

/// When the sheet `vMetaData` says that the workbook was made.
fn created(workbook: &Workbook) -> Option<i64> {
    let (_, path) = workbook.sheets.iter().find(|(name, _)| words(name) == "vmetadata")?;
    let [(_, header), (_, first), ..] = &workbook.lines(path).ok()?[..] else { return None };
    wall_seconds(first.get(header.iter().position(|cell| words(cell) == "xlsxcreationdatetime")?)?)
}
