//! An agent's or a pilot's history in SQLite: every VM's samples and model, and what it has learned of its hosts.
//! A write is on the disk when it returns, and a stored sample is never overwritten.

mod hours;
mod journal;
mod open;
pub mod refit;
mod scenes;
#[cfg(test)]
mod tests;
mod transfer;

use std::ops::RangeInclusive;

use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::{Fitted, Sample};
use rusqlite::{Connection, OptionalExtension, Row, Transaction, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::hours::Hour;
pub use self::journal::{Journal, Unsaved};
pub use self::open::{Lock, OpenError};
pub use self::transfer::Seeded;

/// The name of the setting in which a pilot keeps its own record.
pub const TALLY: &str = "pilot";

/// By id, each guest's hosts, each with the first step there.
pub type Stays = std::collections::BTreeMap<String, Vec<(Slot, String)>>;

const BLOCK_SLOTS: u32 = 32;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    // Not a source, because SQLite's errors repeat their message in theirs.
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error("a stored value is damaged: {0}")]
    Value(serde_json::Error),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl StoreError {
    /// Whether the file is harmed.
    pub fn is_damage(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        matches!(self, Self::Sqlite(error) if matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)))
    }
}

type Result<T> = std::result::Result<T, StoreError>;

/// Who a VM is.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub id: String,
    pub name: String,
    pub vcpus: Option<u32>,
    pub memory_gib: Option<f64>,
}

/// Where a sample was measured. Only this host's own Ready says anything about this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Here,
    Elsewhere,
}

/// One connection. Each thread has its own.
pub struct Store(Connection, open::Place);

/// Changes that reach the disk together or not at all.
pub struct Writer<'a>(Transaction<'a>);

impl Store {
    pub fn write(&mut self) -> Result<Writer<'_>> {
        Ok(Writer(self.0.transaction_with_behavior(TransactionBehavior::Immediate)?))
    }

    /// Moves the write-ahead log into the database, so that a copy of that one file is whole.
    pub fn checkpoint(&self) -> Result<()> {
        Ok(self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// Every VM that has history here, in order of id.
    pub fn vms(&self) -> Result<Vec<Identity>> {
        let mut query = self.0.prepare("SELECT id, name, vcpus, memory_gib FROM vm ORDER BY id")?;
        Ok(query.query_map([], identity)?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn vm(&self, id: &str) -> Result<Option<Identity>> {
        Ok(self.0.query_row("SELECT id, name, vcpus, memory_gib FROM vm WHERE id = ?1", [id], identity).optional()?)
    }

    pub fn model(&self, id: &str) -> Result<Option<Fitted>> {
        self.json("SELECT fitted FROM model JOIN vm ON key = vm WHERE id = ?1", id)
    }

    /// Where each guest has run, as far as a pilot has seen.
    pub fn stays(&self) -> Result<Stays> {
        #[derive(serde::Deserialize)]
        struct Tally {
            stays: Stays,
        }
        Ok(self.setting::<Tally>(TALLY)?.map(|tally| tally.stays).unwrap_or_default())
    }

    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.json("SELECT value FROM setting WHERE name = ?1", name)
    }

    fn json<T: DeserializeOwned>(&self, query: &str, key: &str) -> Result<Option<T>> {
        let text: Option<String> = self.0.prepare_cached(query)?.query_row([key], |row| row.get(0)).optional()?;
        text.map(|text| serde_json::from_str(&text).map_err(StoreError::Value)).transpose()
    }

    /// A VM's samples, oldest first.
    pub fn samples(&self, id: &str, slots: RangeInclusive<Slot>) -> Result<Vec<Sample>> {
        Ok(self.samples_with_origin(id, slots)?.into_iter().map(|(sample, _)| sample).collect())
    }

    pub fn samples_with_origin(&self, id: &str, slots: RangeInclusive<Slot>) -> Result<Vec<(Sample, Origin)>> {
        let mut query = self.0.prepare_cached(
            "SELECT slot, usage, coalesce(demand, usage), ready, here, memory_gib
             FROM block CROSS JOIN sample USING (block)
             WHERE block.block BETWEEN ?2 / ?4 AND ?3 / ?4 AND vm = (SELECT key FROM vm WHERE id = ?1)
               AND slot BETWEEN ?2 AND ?3
             ORDER BY block.block, slot",
        )?;
        let rows = query.query_map(params![id, slots.start().0, slots.end().0, BLOCK_SLOTS], |row| {
            let sample = Sample {
                slot: Slot(row.get(0)?),
                usage: Cores::saturating(row.get(1)?),
                demand: Cores::saturating(row.get(2)?),
                ready: row.get::<_, Option<f32>>(3)?.map(Ready::saturating),
                memory_gib: row.get(5)?,
            };
            Ok((sample, if row.get(4)? { Origin::Here } else { Origin::Elsewhere }))
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    /// From the first sample of any VM to the last.
    pub fn span(&self) -> Result<Option<RangeInclusive<Slot>>> {
        let query = "SELECT (SELECT min(slot) FROM sample WHERE block = (SELECT min(block) FROM sample)),
                            (SELECT max(slot) FROM sample WHERE block = (SELECT max(block) FROM sample))";
        let (first, last): (Option<u32>, Option<u32>) = self.0.query_row(query, [], |row| row.try_into())?;
        Ok(first.zip(last).map(|(first, last)| Slot(first)..=Slot(last)))
    }
}

impl Writer<'_> {
    /// Notes that a VM is known at `now`, and adds those of its samples that are new. Returns their number.
    pub fn add(&self, vm: &Identity, now: Slot, samples: &[Sample], origin: Origin) -> Result<usize> {
        let last_block = samples.iter().map(|sample| sample.slot).fold(now, Slot::max).0 / BLOCK_SLOTS;
        let key: i64 = self
            .0
            .prepare_cached(
                "INSERT INTO vm (id, name, vcpus, memory_gib, last_block) VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT (id) DO UPDATE SET name = ?2, vcpus = coalesce(?3, vcpus),
                     memory_gib = coalesce(?4, memory_gib), last_block = max(?5, last_block)
                 RETURNING key",
            )?
            .query_row(params![vm.id, vm.name, vm.vcpus, vm.memory_gib, last_block], |row| row.get(0))?;
        let mut list = self.0.prepare_cached("INSERT OR IGNORE INTO block VALUES (?1)")?;
        let mut insert =
            self.0.prepare_cached("INSERT OR IGNORE INTO sample VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL)")?;
        let mut added = 0;
        for run in samples.chunk_by(|a, b| a.slot.0 / BLOCK_SLOTS == b.slot.0 / BLOCK_SLOTS) {
            let block = run[0].slot.0 / BLOCK_SLOTS;
            list.execute([block])?;
            for sample in run {
                let demand = (sample.demand != sample.usage).then_some(sample.demand.get());
                let usage = sample.usage.get();
                let ready = sample.ready.map(Ready::get);
                let here = origin == Origin::Here;
                let memory = sample.memory_gib;
                added += insert.execute(params![block, key, sample.slot.0, usage, demand, ready, here, memory])?;
            }
        }
        Ok(added)
    }

    /// Keeps a VM's record under another id, since its own has gone to a new VM.
    pub fn retire(&self, id: &str, new_id: &str) -> Result<()> {
        self.0.execute("UPDATE vm SET id = ?2 WHERE id = ?1", [id, new_id])?;
        Ok(())
    }

    /// Does nothing for a VM that was never added.
    pub fn set_model(&self, id: &str, fitted: &Fitted) -> Result<()> {
        let text = serde_json::to_string(fitted).map_err(StoreError::Value)?;
        self.0.execute("REPLACE INTO model SELECT key, ?2 FROM vm WHERE id = ?1", [id, &text])?;
        Ok(())
    }

    pub fn set(&self, name: &str, value: &impl Serialize) -> Result<()> {
        set(&self.0, name, value)
    }

    /// Moves the samples at `slots` by so many `steps`. Where that step is stored already, the sample is dropped.
    fn restamp(&self, slots: RangeInclusive<Slot>, steps: i64) -> Result<()> {
        let (first, last) = (slots.start().0, slots.end().0);
        Ok(self.0.execute_batch(&format!(
            "CREATE TEMP TABLE moved AS SELECT * FROM sample WHERE slot BETWEEN {first} AND {last};
             DELETE FROM sample WHERE slot BETWEEN {first} AND {last};
             UPDATE moved SET block = (slot + {steps}) / {BLOCK_SLOTS}, slot = slot + {steps};
             INSERT OR IGNORE INTO sample SELECT * FROM moved;
             DROP TABLE moved;
             DELETE FROM block;
             INSERT INTO block SELECT DISTINCT block FROM sample;
             UPDATE vm SET last_block = newest
             FROM (SELECT vm AS owner, max(block) AS newest FROM sample GROUP BY vm) WHERE owner = key"
        ))?)
    }

    /// Keeps at least the newest `steps` steps of history, and forgets the VMs that have none left.
    ///
    /// It counts what is stored and does not ask the time, so that a clock set years ahead erases nothing.
    pub fn prune(&self, steps: u32) -> Result<()> {
        let query = "SELECT block FROM block ORDER BY block DESC LIMIT 1 OFFSET ?1";
        let kept = steps.div_ceil(BLOCK_SLOTS) + 1;
        if let Some(expired) = self.0.query_row(query, [kept], |row| row.get::<_, u32>(0)).optional()? {
            self.0.execute("DELETE FROM sample WHERE block <= ?1", [expired])?;
            self.0.execute("DELETE FROM block WHERE block <= ?1", [expired])?;
            self.0.execute(
                "DELETE FROM vm WHERE last_block <= ?1 AND NOT EXISTS (SELECT 1 FROM hour WHERE vm = key)",
                [expired],
            )?;
        }
        Ok(())
    }

    pub fn commit(self) -> Result<()> {
        Ok(self.0.commit()?)
    }
}

fn set(connection: &Connection, name: &str, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(value).map_err(StoreError::Value)?;
    connection.execute("REPLACE INTO setting VALUES (?1, ?2)", [name, &text])?;
    Ok(())
}

fn identity(row: &Row) -> rusqlite::Result<Identity> {
    Ok(Identity { id: row.get(0)?, name: row.get(1)?, vcpus: row.get(2)?, memory_gib: row.get(3)? })
}
