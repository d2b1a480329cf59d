//! sysstat's `sadf -d`, from inside a guest: a table for each activity, of which the CPU's is read. Its column `CPU`
//! holds the number of a processor, or -1 for all of them.

use super::layout::{Layout, time_columns, words};
use super::long::Roster;
use super::sheet::Sheet;
use super::table::{Heading, Row};
use super::{Opened, Rows};
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Unit};
use plimsoll_data::limits;

const IDLE: &str = "percentidle";

/// The columns of a table of CPU time.
#[derive(Clone, Copy)]
struct Columns {
    processor: usize,
    idle: usize,
    /// The time for which the guest waited for its host.
    steal: Option<usize>,
}

impl Columns {
    fn of(header: &Row) -> Option<Self> {
        let find = |name: &str| header.cells().position(|cell| words(cell) == name);
        Some(Self { processor: find("cpu")?, idle: find(IDLE)?, steal: find("percentsteal") })
    }
}

struct Sadf {
    roster: Roster,
    /// None while the rows are of another activity.
    columns: Option<Columns>,
    others: Cases,
}

pub(super) fn open(layout: &Layout, heading: &Heading, _: &mut Sheet) -> Opened {
    let columns = Columns::of(&heading.header);
    let name = layout.find("hostname");
    let is_other_activity = heading.header.cell(0).starts_with('#') && name.and(layout.find("interval")).is_some();
    let is_numbered = |columns: Columns| {
        let cell = heading.first.cell(columns.processor);
        name.is_some() && layout.find("interval").is_some() || is_all(cell) || cell == "0"
    };
    if !columns.map_or(is_other_activity, is_numbered) {
        return Ok(None);
    }
    let roster = Roster::new(Layout { name: layout.name.or(name), ..layout.blank() });
    Ok(Some(Box::new(Sadf { roster, columns, others: Cases::default() })))
}

fn is_all(processor: &str) -> bool {
    processor.eq_ignore_ascii_case("all") || processor.replace(',', ".").parse() == Ok(-1.0)
}

impl Rows for Sadf {
    fn takes_as_heading(&mut self, row: &Row, sheet: &mut Sheet) -> bool {
        if let Some(time) = time_columns(row) {
            self.columns = Columns::of(row);
            sheet.head(row, time);
            return true;
        }
        // Restarts and comments have an interval of -1, and no figures.
        let is_other = self.columns.is_none() || row.cell(1) == "-1" && row.filled() <= 4;
        if is_other {
            self.others.add(|| format!("{}, line {}", sheet.source.origin, row.line));
        }
        is_other
    }

    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String> {
        let Some(columns) = self.columns else { return Ok(()) };
        let Some(at) = self.roster.find(row, sheet)? else { return Ok(()) };
        let part = &mut self.roster.parts[at];
        let processor = row.cell(columns.processor);
        if !is_all(processor) {
            let number = processor.parse::<u32>().ok().filter(|&number| number < limits::VCPUS);
            part.vcpus = part.vcpus.max(number.map(|number| number + 1));
            return Ok(());
        }
        part.set(Setting { unit: (Unit::Percent, Basis::Format), ..Setting::default() });
        part.push_usage(time, 100.0 - sheet.number(row, Some(columns.idle))?);
        if columns.steal.is_some() {
            part.push_ready(time, sheet.number(row, columns.steal)?);
        }
        sheet.stored(2);
        Ok(())
    }

    fn finish(self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String> {
        if !self.roster.parts.iter().any(Part::has_usage) {
            return Err("no row has the idle time of all processors; export with `sadf -d -- -u -P ALL`".into());
        }
        sheet.summary.remark("skipped restarts, and activities other than the CPU's", self.others);
        Ok(self.roster.parts)
    }
}
