//! Hourly means and peaks, which outlast the samples by a year, so that growth and monthly jobs show.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use plimsoll_core::units::Slot;
use rusqlite::{Row, params};

use crate::{BLOCK_SLOTS, Result, Store, Writer};

/// Thirteen months.
const KEPT_HOURS: u32 = 397 * 24;

/// One hour of a VM, or of all VMs together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hour {
    pub start: Timestamp,
    /// The mean demand, in cores.
    pub mean: f32,
    /// That of its highest step.
    pub peak: f32,
    /// The most memory that was used.
    pub memory_gib: Option<f32>,
}

fn hour(row: &Row) -> rusqlite::Result<Hour> {
    let start = Timestamp::from_second(row.get::<_, i64>(0)? * 3600).unwrap_or_default();
    Ok(Hour { start, mean: row.get(1)?, peak: row.get(2)?, memory_gib: row.get(3)? })
}

impl Store {
    /// A VM's hours, oldest first.
    pub fn hours(&self, id: &str) -> Result<Vec<Hour>> {
        let query =
            "SELECT hour, mean, peak, hour.memory_gib FROM vm JOIN hour ON vm = key WHERE id = ?1 ORDER BY hour";
        Ok(self.0.prepare_cached(query)?.query_map([id], hour)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Those of all VMs together.
    pub fn fleet_hours(&self) -> Result<Vec<Hour>> {
        let mut query = self.0.prepare("SELECT * FROM fleet_hour ORDER BY hour")?;
        Ok(query.query_map([], hour)?.collect::<rusqlite::Result<_>>()?)
    }
}

impl Writer<'_> {
    /// Works out anew each hour that has any of these steps, from all the samples that it has.
    pub fn sum_hours(&self, slots: RangeInclusive<Slot>, step_seconds: u32) -> Result<()> {
        let steps = (3600 / step_seconds).max(1);
        let [first, last] = [slots.start(), slots.end()].map(|slot| slot.0.saturating_sub(1) / steps);
        let bounds = params![first * steps + 1, (last + 1) * steps, BLOCK_SLOTS, steps];
        let samples = "FROM sample WHERE block BETWEEN ?1 / ?3 AND ?2 / ?3 AND slot BETWEEN ?1 AND ?2";
        let load = "coalesce(demand, usage)";
        let memory = "memory_gib";
        let each =
            format!("SELECT vm, (slot - 1) / ?4, avg({load}), max({load}), max({memory}) {samples} GROUP BY 1, 2");
        let sums = format!("SELECT slot, sum({load}) AS load, sum({memory}) AS used {samples} GROUP BY slot");
        let all = format!("SELECT (slot - 1) / ?4, avg(load), max(load), max(used) FROM ({sums}) GROUP BY 1");
        self.0.execute(&format!("REPLACE INTO hour {each}"), bounds)?;
        self.0.execute(&format!("REPLACE INTO fleet_hour {all}"), bounds)?;
        Ok(())
    }

    /// Keeps the newest thirteen months. Like [`Self::prune`], it counts what is stored and does not ask the time.
    pub fn prune_hours(&self) -> Result<()> {
        let expired = format!("(SELECT hour FROM fleet_hour ORDER BY hour DESC LIMIT 1 OFFSET {KEPT_HOURS})");
        Ok(self.0.execute_batch(&format!(
            "DELETE FROM hour WHERE vm IN (SELECT key FROM vm) AND hour <= {expired};
             DELETE FROM fleet_hour WHERE hour <= {expired}"
        ))?)
    }
}
