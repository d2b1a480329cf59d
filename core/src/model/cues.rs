//! What a VM's own past and the local time say about its next switch, and the tables of factors that weigh them.
//! Cues come from samples, never from hidden states, so the forward filter stays exact.

use serde::{Deserialize, Serialize};

use crate::units::Moment;

/// The number of tables in [`Factors`].
pub const TABLES: usize = 7;

/// A table's entry is this many times the logarithm of its factor.
pub const FACTOR_SCALE: f32 = 16.0;

/// Factors on the odds of switching in one direction, each as 16 times its logarithm. One entry of each table applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Factors {
    /// By five minutes of the hour.
    minute: [i8; 12],
    /// By hour, on weekdays and at the weekend.
    hour: [[i8; 24]; 2],
    /// By hour and its quarter.
    quarter: [[i8; 4]; 24],
    since_rise: [i8; 32],
    since_fall: [i8; 12],
    /// By how far the present cycle or burst is from lasting as long as the one before.
    echo: [i8; 7],
    unrest: [i8; 10],
}

impl Factors {
    /// The tables, in the order of [`Cues::cells`].
    #[doc(hidden)]
    pub fn tables_mut(&mut self) -> [&mut [i8]; TABLES] {
        let Self { minute, hour, quarter, since_rise, since_fall, echo, unrest } = self;
        [minute, hour.as_flattened_mut(), quarter.as_flattened_mut(), since_rise, since_fall, echo, unrest]
    }

    /// The logarithm of the product of the factors in `cells`.
    pub(super) fn log_product(&self, cells: [u8; TABLES]) -> f32 {
        let Self { minute, hour, quarter, since_rise, since_fall, echo, unrest } = self;
        let tables: [&[i8]; TABLES] =
            [minute, hour.as_flattened(), quarter.as_flattened(), since_rise, since_fall, echo, unrest];
        let entries = tables.into_iter().zip(cells).filter_map(|(table, cell)| table.get(usize::from(cell)));
        f32::from(entries.fold(0_i16, |sum, &entry| sum.wrapping_add(entry.into()))) / FACTOR_SCALE
    }
}

/// The cells of the three tables that depend on local time alone.
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    pub(super) second_of_day: u32,
    cells: [u8; 3],
}

impl From<Moment> for Calendar {
    fn from(moment: Moment) -> Self {
        let second = moment.second_of_day();
        let cells = [second / 300 % 12, second / 3600 + 24 * u32::from(moment.is_weekend()), second / 900];
        Self { second_of_day: second, cells: cells.map(|cell| cell as u8) }
    }
}

impl Calendar {
    /// Which five minutes of the hour it is.
    pub(super) fn minute_cell(self) -> usize {
        self.cells[0].into()
    }
}

/// The share of the way that unrest moves toward the latest change.
const UNREST_RATE: f32 = 0.15;

/// A longer cycle or burst counts as overdue throughout. Such rhythms are left to the calendar, which knows that a
/// daily cycle skips the weekend.
const LONGEST_ECHO: u16 = 72;

/// Where each cell after the first begins. A rise has a cell for each of its first 24 steps, and then these.
const RISE_EDGES: [u16; 7] = [34, 48, 68, 96, 136, 192, 272];
const FALL_EDGES: [u16; 11] = [2, 3, 4, 7, 11, 16, 26, 41, 64, 102, 162];
const UNREST_EDGES: [f32; 9] = [0.0028, 0.0076, 0.016, 0.03, 0.054, 0.094, 0.16, 0.28, 0.48];

/// A summary of a VM's past. A rise or fall is a crossing of the model's threshold, and times are in steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cues {
    since_rise: u16,
    since_fall: u16,
    /// From the rise before the last to the last.
    cycle: u16,
    /// From the last fall back to the rise before it.
    burst: u16,
    /// A moving average of the size of the change from sample to sample.
    pub unrest: f32,
}

impl Cues {
    /// Nothing has happened for a long time.
    pub const NONE: Self = Self { since_rise: u16::MAX, since_fall: u16::MAX, cycle: 0, burst: 0, unrest: 0.0 };

    /// The cues after the load has gone from `last` to `y` in `elapsed` steps.
    #[must_use]
    pub fn after(mut self, threshold: f32, last: f32, y: f32, elapsed: u16) -> Self {
        self.since_rise = self.since_rise.saturating_add(elapsed);
        self.since_fall = self.since_fall.saturating_add(elapsed);
        match (last > threshold, y > threshold) {
            (false, true) => (self.cycle, self.since_rise) = (self.since_rise, 0),
            (true, false) => (self.burst, self.since_fall) = (self.since_rise, 0),
            _ => {}
        }
        self.unrest += UNREST_RATE * ((y - last).abs() - self.unrest);
        self
    }

    /// The cell of each table, for a switch up and for a switch down, `elapsed` steps on.
    #[must_use]
    pub fn cells(&self, calendar: Calendar, elapsed: u16) -> [[u8; TABLES]; 2] {
        let rise = self.since_rise.saturating_add(elapsed);
        let fall = self.since_fall.saturating_add(elapsed);
        let [minute, hour, quarter] = calendar.cells;
        let since_rise = (rise.saturating_sub(1).min(24) as u8).wrapping_add(passed(&RISE_EDGES, rise));
        let since_fall = passed(&FALL_EDGES, fall);
        let unrest = passed(&UNREST_EDGES, self.unrest);
        [self.cycle, self.burst].map(|before| {
            let echo = if before > LONGEST_ECHO { 6 } else { (i32::from(rise) - i32::from(before)).clamp(-3, 3) + 3 };
            [minute, hour, quarter, since_rise, since_fall, echo as u8, unrest]
        })
    }
}

fn passed<T: PartialOrd>(edges: &[T], value: T) -> u8 {
    edges.iter().take_while(|edge| **edge <= value).count() as u8
}
