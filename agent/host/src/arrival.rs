//! Takes over the history and model of a VM that has come from another host.

use std::ops::RangeInclusive;

use plimsoll_core::units::Slot;
use plimsoll_data::limits::{NAME_BYTES, VCPUS};
use plimsoll_store::{Identity, Origin, Store, StoreError};

use crate::api::{Accepted, VmRecord};
use crate::config::Config;

/// Checks what the record's types have not.
pub(crate) fn check(id: &str, record: &VmRecord, config: &Config) -> Result<(), String> {
    let used = record.samples.iter().filter_map(|sample| sample.memory_gib.map(f64::from));
    let problem = if record.id != id {
        "the record's id is not the one in the path".to_owned()
    } else if record.id.len().max(record.name.len()) > NAME_BYTES {
        format!("an id or name may have at most {NAME_BYTES} bytes")
    } else if record.step_seconds != config.step_seconds {
        format!("the record has a step of {} s, and this agent one of {} s", record.step_seconds, config.step_seconds)
    } else if record.vcpus.is_some_and(|vcpus| !(1..=VCPUS).contains(&vcpus)) {
        format!("`vcpus` must be between 1 and {VCPUS}")
    } else if record.memory_gib.into_iter().chain(used).any(|memory| !(0.0..f64::INFINITY).contains(&memory)) {
        "`memory_gib` must be finite, and not negative".to_owned()
    } else {
        return Ok(());
    };
    Err(problem)
}

/// The slots that history from elsewhere may fill: those within the retention period, and none still to be measured.
pub(crate) fn open_slots(now: Slot, config: &Config) -> RangeInclusive<Slot> {
    Slot(now.0.saturating_sub(config.retention_steps - 1))..=now
}

/// Adds the samples that are missing here. The model is taken unless the one here was fitted to more samples, and
/// later: a host on which the VM has only just begun to run may have made a hasty fit of its own.
pub(crate) fn accept(
    store: &mut Store,
    mut record: VmRecord,
    now: Slot,
    config: &Config,
) -> Result<Accepted, StoreError> {
    let slots = open_slots(now, config);
    record.samples.retain(|sample| slots.contains(&sample.slot));
    let own = store.model(&record.id)?;
    let model = record.fitted.filter(|theirs| {
        let is_worse = own.is_some_and(|own| own.time > theirs.time && own.samples >= theirs.samples);
        record.timezone == config.zone_name() && !is_worse
    });
    let vm = Identity { id: record.id, name: record.name, vcpus: record.vcpus, memory_gib: record.memory_gib };
    let writer = store.write()?;
    let samples = writer.add(&vm, now, &record.samples, Origin::Elsewhere)?;
    if let Some(model) = &model {
        writer.set_model(&vm.id, model)?;
    }
    writer.commit()?;
    Ok(Accepted { samples, model: model.is_some() })
}
