//! Turns readings at any times into one sample for each step, weighting each by the time that it speaks for.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::Sample;

use crate::board::{Guest, STEP, slot_at};

/// A guest that was measured for less of a step has no sample in it.
const LEAST_SECONDS: f32 = STEP as f32 / 2.0;

/// Each quantity times the seconds for which it held.
struct Sums {
    latest: Guest,
    seconds: f32,
    usage: f32,
    demand: f32,
    ready_seconds: f32,
    ready: f32,
}

#[derive(Default)]
pub(super) struct Averages {
    /// The step that is under way.
    slot: Option<Slot>,
    sums: BTreeMap<String, Sums>,
}

impl Averages {
    /// Takes in a reading that speaks for `span`, which is shorter than a step. Returns the step that it ends, if any.
    pub(super) fn add(&mut self, guests: &[Guest], span: Range<Timestamp>) -> Option<(Slot, Vec<(Guest, Sample)>)> {
        let seconds = |time: Timestamp| time.as_millisecond() as f64 / 1000.0;
        let (from, until) = (seconds(span.start), seconds(span.end));
        let under_way = Slot(slot_at(span.end).0 + 1);
        let ended = self.slot.replace(under_way).filter(|slot| *slot != under_way).map(|slot| {
            self.weigh(guests, (f64::from(slot.0) * f64::from(STEP)).min(until) - from);
            (slot, std::mem::take(&mut self.sums).into_values().filter_map(|sums| sums.sample(slot)).collect())
        });
        self.weigh(guests, until - from.max(f64::from(under_way.0 - 1) * f64::from(STEP)));
        // A clock that is set back cuts a step short of its end.
        ended.filter(|(slot, _)| *slot < under_way)
    }

    fn weigh(&mut self, guests: &[Guest], seconds: f64) {
        let seconds = seconds.max(0.0) as f32;
        for guest in guests {
            let (Some(usage), Some(demand)) = (guest.load.cores, guest.demand) else { continue };
            let sums = self.sums.entry(guest.load.id.clone()).or_insert_with(|| Sums {
                latest: guest.clone(),
                seconds: 0.0,
                usage: 0.0,
                demand: 0.0,
                ready_seconds: 0.0,
                ready: 0.0,
            });
            sums.latest.clone_from(guest);
            sums.seconds += seconds;
            sums.usage += usage * seconds;
            sums.demand += demand * seconds;
            if let Some(ready) = guest.load.ready {
                sums.ready_seconds += seconds;
                sums.ready += ready * seconds;
            }
        }
    }
}

impl Sums {
    fn sample(self, slot: Slot) -> Option<(Guest, Sample)> {
        let sample = Sample {
            slot,
            usage: Cores::saturating(self.usage / self.seconds),
            demand: Cores::saturating(self.demand / self.seconds),
            ready: (self.ready_seconds >= LEAST_SECONDS).then(|| Ready::saturating(self.ready / self.ready_seconds)),
            memory_gib: self.latest.load.used_gib,
        };
        (self.seconds >= LEAST_SECONDS).then_some((self.latest, sample))
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_site::meter::GuestLoad;

    use super::*;

    /// The samples that come of readings given as `(until, cores)`, the first of which starts at second 3,000.
    fn samples(readings: &[(i64, Option<f32>)]) -> Vec<(u32, f32)> {
        let (mut averages, mut from, mut samples) = (Averages::default(), 3000, Vec::new());
        for &(until, cores) in readings {
            let guest =
                Guest { load: GuestLoad { cores, ..GuestLoad::default() }, demand: cores, minute: cores, usual: None };
            let [start, end] = [from.min(until), until].map(|second| Timestamp::from_second(second).unwrap());
            let ended = averages.add(&[guest], start..end).into_iter().flat_map(|(_, ended)| ended);
            samples.extend(ended.map(|(_, sample)| (sample.slot.0, sample.usage.get())));
            from = until;
        }
        samples
    }

    #[test]
    fn a_reading_across_two_steps_is_shared_by_time() {
        let readings = [(3200, Some(1.0)), (3400, Some(4.0)), (3600, Some(1.0))];
        assert_eq!(samples(&readings), [(11, 2.0), (12, 2.0)]);
    }

    #[test]
    fn what_was_not_measured_is_not_idle() {
        assert_eq!(samples(&[(3200, Some(3.0)), (3300, None)]), [(11, 3.0)]);
        assert_eq!(samples(&[(3100, Some(3.0)), (3300, None)]), []);
    }

    #[test]
    fn a_clock_set_back_stores_nothing_in_the_future() {
        assert_eq!(samples(&[(3200, Some(3.0)), (100, Some(3.0))]), []);
    }
}
