//! The trace that an earlier import wrote, as one more source of the next. It fills the steps that the others lack or
//! know less finely, and the flags that describe those do not apply to it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::summary::Cases;
use super::{Basis, History, Part, ReadError, ReadOptions, Unit, layers, source};
use crate::write::FIRST_COLUMNS;
use plimsoll_data::DEFAULT_STEP_SECONDS;

impl History<'_> {
    /// Adds the trace at `path`, unless there is no such file or it is empty. Call it before any other source is added.
    pub fn add_earlier(&mut self, path: &Path) -> Result<(), ReadError> {
        if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(());
        }
        let refused = |problem| ReadError(format!("{problem}; write the trace elsewhere, or give --replace"));
        let mut start = Vec::new();
        File::open(path)
            .and_then(source::decoded)
            .and_then(|text| text.take(FIRST_COLUMNS.len() as u64).read_to_end(&mut start))
            .map_err(|error| refused(ReadError::at(path.display(), error)))?;
        if start != FIRST_COLUMNS.as_bytes() {
            return Err(refused(ReadError::at(path.display(), "this is no trace that an import could add to")));
        }
        let options = ReadOptions { timezone: Some(self.options.zone().0), ..ReadOptions::default() };
        let mut earlier = History::new(&options);
        earlier.add_file(path).map_err(refused)?;
        self.summary.notes.extend(earlier.summary.notes.into_iter().filter(|note| note.is_warning));

        let mut steps: Vec<u32> = earlier.parts.iter().filter_map(layers::finest).collect();
        steps.sort_unstable();
        self.earlier_step = steps.get(steps.len() / 2).copied().filter(|&step| step < DEFAULT_STEP_SECONDS);
        for mut part in earlier.parts {
            // A VM without an id has its name in that column.
            part.id.take_if(|id| *id == part.name);
            for setting in &mut part.settings {
                setting.unit = (Unit::Cores, Basis::Format);
                setting.is_earlier = true;
            }
            self.infer_intervals(&mut part);
            self.keep(part)?;
        }
        let what = "added to the trace that was there, which --replace would discard";
        self.summary.remark(what, Cases::one(path.to_string_lossy()));
        Ok(())
    }
}

impl Part {
    /// Whether it comes from the earlier trace. Only a part that has not been joined with others can say.
    pub(super) fn is_earlier(&self) -> bool {
        self.settings[0].is_earlier
    }
}
