//! What is kept to explain contention afterwards: each VM's CPU pressure, and a crowded host's worst moments.

use std::ops::RangeInclusive;

use plimsoll_core::units::Slot;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BLOCK_SLOTS, Result, Store, StoreError, Writer};

/// Ten hosts that are full for a week.
const KEPT_SCENES: u32 = 20_000;
const ONE_SAMPLE: &str = "block = ?2 / ?3 AND vm = (SELECT key FROM vm WHERE id = ?1) AND slot = ?2";

impl Store {
    /// The percentage of a step for which any of a VM's threads waited for a core.
    pub fn pressure(&self, id: &str, slot: Slot) -> Result<Option<f32>> {
        let mut query = self.0.prepare_cached(&format!("SELECT pressure FROM sample WHERE {ONE_SAMPLE}"))?;
        Ok(query.query_row(params![id, slot.0, BLOCK_SLOTS], |row| row.get(0)).optional()?.flatten())
    }

    /// The scenes of these steps, oldest first, of one host or of all.
    pub fn scenes<T: DeserializeOwned>(&self, slots: RangeInclusive<Slot>, host: Option<&str>) -> Result<Vec<T>> {
        let query = "SELECT value FROM scene WHERE slot BETWEEN ?1 AND ?2 AND coalesce(host = ?3, 1) ORDER BY slot";
        let mut query = self.0.prepare_cached(query)?;
        let texts = query.query_map(params![slots.start().0, slots.end().0, host], |row| row.get::<_, String>(0))?;
        texts.map(|text| serde_json::from_str(&text?).map_err(StoreError::Value)).collect()
    }
}

impl Writer<'_> {
    /// Adds the pressure to a sample that is stored.
    pub fn set_pressure(&self, id: &str, slot: Slot, percent: f32) -> Result<()> {
        let mut update = self.0.prepare_cached(&format!("UPDATE sample SET pressure = ?4 WHERE {ONE_SAMPLE}"))?;
        update.execute(params![id, slot.0, BLOCK_SLOTS, percent])?;
        Ok(())
    }

    /// Replaces a host's scene of one step, and forgets the oldest scene if there are too many.
    pub fn set_scene(&self, slot: Slot, host: &str, scene: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(scene).map_err(StoreError::Value)?;
        self.0.execute("REPLACE INTO scene VALUES (?1, ?2, ?3)", params![slot.0, host, text])?;
        let expired = "SELECT slot FROM scene ORDER BY slot DESC LIMIT 1 OFFSET ?1";
        self.0.execute(&format!("DELETE FROM scene WHERE slot <= ({expired})"), [KEPT_SCENES])?;
        Ok(())
    }
}
