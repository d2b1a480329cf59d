//! Collects a file's stamps, and turns them into seconds once the whole file has shown the order of day and month,
//! and on which side of a clock change each sample lies.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::layout::words;
use super::perfmon;
use super::stamp::{Order, Stamp};
use crate::read::part::Sample;
use crate::read::summary::Cases;
use crate::read::{DateOrder, Part, ReadOptions, Summary, quoted};
use plimsoll_data::LATEST_SECOND;

const NO_OFFSET: i16 = i16::MIN;

/// A stamp in eight bytes: a file that is ordered by VM has one for each row.
#[derive(Clone, Copy)]
struct Packed {
    wall: u32,
    offset_minutes: i16,
    is_open: bool,
}

pub(super) struct Clock {
    stamps: Vec<Packed>,
    last_text: String,
    /// The seconds east of UTC that the header states.
    offset: Option<i32>,
    /// The order that the format has, unless the dates or the flag say otherwise.
    usual_order: Option<DateOrder>,
    order: Option<DateOrder>,
    /// The first stamp that needs the order, and its line.
    open: Option<(String, usize)>,
}

impl Clock {
    /// A clock for the column under `header`.
    pub(super) fn new(options: &ReadOptions, header: &str) -> Self {
        let is_perfmon = perfmon::is_time_header(header);
        // Performance Monitor states the offset of its first row, which a zone knows for all.
        let offset = if is_perfmon {
            perfmon::offset(header).filter(|_| options.timezone.is_none())
        } else {
            words(header).contains("utc").then_some(0)
        };
        Self {
            stamps: Vec::new(),
            last_text: String::new(),
            offset,
            usual_order: is_perfmon.then_some(DateOrder::MonthFirst),
            order: options.date_order,
            open: None,
        }
    }

    /// A number that stands for the stamp until [`Clock::resolve`]; none if the text is no stamp that a trace can hold.
    pub(super) fn read(&mut self, text: &str, line: usize) -> Result<Option<u32>, String> {
        if self.stamps.is_empty() || text != self.last_text {
            let Some(stamp) = Stamp::parse(text).filter(|stamp| (0..=LATEST_SECOND).contains(&stamp.wall)) else {
                return Ok(None);
            };
            self.note_order(stamp.order, text, line)?;
            let offset = stamp.offset.or(self.offset);
            self.stamps.push(Packed {
                wall: stamp.wall as u32,
                offset_minutes: offset.map_or(NO_OFFSET, |seconds| (seconds / 60) as i16),
                is_open: stamp.order == Order::Open,
            });
            text.clone_into(&mut self.last_text);
        }
        Ok(Some(self.stamps.len() as u32 - 1))
    }

    fn note_order(&mut self, order: Order, text: &str, line: usize) -> Result<(), String> {
        match order {
            Order::Open if self.open.is_none() => self.open = Some((text.into(), line)),
            Order::Proves(order) if *self.order.get_or_insert(order) != order => {
                return Err(format!(
                    "{} has day and month in another order than earlier dates or --date-order",
                    quoted(text)
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// The seconds on the clock for what [`Clock::read`] gave.
    pub(super) fn wall(&self, time: u32) -> u32 {
        self.stamps[time as usize].wall
    }

    /// Gives every sample its time in seconds.
    pub(super) fn resolve(
        self,
        parts: &mut [Part],
        options: &ReadOptions,
        summary: &mut Summary,
    ) -> Result<(), String> {
        let order = self.order.or(self.usual_order);
        if let (Some((text, line)), None) = (&self.open, order) {
            let text = quoted(text);
            return Err(format!(
                "line {line}: {text} may have its day or its month first; give --date-order dmy or mdy"
            ));
        }
        let (zone, reason) = options.zone();
        if self.stamps.iter().any(|stamp| stamp.offset_minutes == NO_OFFSET) {
            summary.zone = Some(format!("{} ({reason})", zone_name(&zone)));
        }
        let is_month_first = order == Some(DateOrder::MonthFirst);
        let times: Vec<[u32; 2]> =
            self.stamps.into_iter().map(|stamp| stamp.times(is_month_first, &zone)).collect::<Result<_, _>>()?;
        let has_repeated_hour = times.iter().any(|[earlier, later]| earlier != later);
        for part in parts {
            if !has_repeated_hour {
                part.series_mut().flatten().for_each(|sample| sample.time = times[sample.time as usize][0]);
                continue;
            }
            let mut twice = Cases::default();
            let repeated =
                part.usage.iter().filter(|sample| times[sample.time as usize][0] != times[sample.time as usize][1]);
            repeated.take(1).for_each(|_| twice.add(|| part.name.clone()));
            summary.remark("VMs with stamps in the hour that the clocks repeat, told apart by their order", twice);
            part.series_mut().for_each(|series| unfold(series, &times));
        }
        Ok(())
    }
}

fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("the given zone")
}

impl Packed {
    /// The earlier and the later second at which clocks show this. They differ in the hour after clocks go back.
    fn times(self, is_month_first: bool, zone: &TimeZone) -> Result<[u32; 2], String> {
        let civil = |wall| Offset::UTC.to_datetime(Timestamp::from_second(wall).unwrap_or_default());
        let mut wall = i64::from(self.wall);
        if self.is_open && is_month_first {
            let time: DateTime = civil(wall);
            let date = Date::new(time.year(), time.day(), time.month()).unwrap_or(time.date());
            wall += date.duration_since(time.date()).as_secs();
        }
        let offsets = match self.offset_minutes {
            NO_OFFSET => match zone.to_ambiguous_timestamp(civil(wall)).offset() {
                AmbiguousOffset::Unambiguous { offset } => [offset.seconds(); 2],
                AmbiguousOffset::Fold { before, after } => [before.seconds(), after.seconds()],
                AmbiguousOffset::Gap { .. } => {
                    let time = civil(wall);
                    let zone = zone_name(zone);
                    return Err(format!("clocks in {zone} skipped {time}; give the stamps' own zone with --timezone"));
                }
            },
            minutes => [i32::from(minutes) * 60; 2],
        };
        Ok(offsets.map(|offset| (wall - i64::from(offset)).clamp(0, LATEST_SECOND) as u32))
    }
}

/// Going forward in time, a stamp in the repeated hour is its later reading once the clock has been that far before.
fn unfold(series: &mut [Sample], times: &[[u32; 2]]) {
    let earlier = |sample: Option<&Sample>| sample.map(|sample| times[sample.time as usize][0]);
    if earlier(series.first()) > earlier(series.last()) {
        series.reverse();
    }
    let (mut furthest, mut went_back) = (0, false);
    for sample in series {
        let [earlier, later] = times[sample.time as usize];
        if earlier == later {
            (furthest, went_back) = (0, false);
        }
        went_back |= earlier < furthest;
        sample.time = if went_back || earlier == furthest { later } else { earlier };
        furthest = if earlier == later { 0 } else { furthest.max(earlier) };
    }
}
