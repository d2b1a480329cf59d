//! A watch as bytes that outlive a reset. `docs/link.md` gives the layout; any other needs a new version.

use serde::Serialize;

use super::{Pace, Terms, Watch};
use crate::correction::Correction;
use crate::link::envelope::take;
use crate::link::{Refusal, checksum, table};
use crate::units::Slot;

const VERSION: u8 = 1;

/// The length of the longest saved watch.
pub const MAX_SAVED: usize = 2048;

/// Why a saved watch was not taken up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum RestoreError {
    #[error("it is damaged")]
    Damaged,
    #[error("it is of version {0}, which a later release wrote")]
    Version(u8),
    #[error("its model is too old")]
    Expired,
    #[error("it was saved later than now, so the clock has not been set")]
    Early,
}

impl From<Refusal> for RestoreError {
    fn from(_: Refusal) -> Self {
        Self::Damaged
    }
}

/// Writes `value` at `at`, and returns where it ends.
#[inline(never)]
fn put(buffer: &mut [u8], at: usize, value: &impl Serialize) -> Option<usize> {
    at.checked_add(postcard::to_slice(value, buffer.get_mut(at..)?).ok()?.len())
}

impl Watch {
    /// Writes the model, its filter and its correction, and returns those bytes. None if there is no model.
    #[inline(never)]
    pub fn save<'a>(&self, buffer: &'a mut [u8; MAX_SAVED]) -> Option<&'a [u8]> {
        let vm = self.resident()?;
        let length_at = put(buffer, 0, &(VERSION, self.pace?, self.terms?, &self.ledger.correction))?;
        let vm_at = length_at.checked_add(size_of::<u16>())?;
        let mut end = put(buffer, vm_at, vm)?;
        let length = u16::try_from(end.checked_sub(vm_at)?).ok()?;
        *buffer.get_mut(length_at..)?.first_chunk_mut()? = length.to_le_bytes();
        if let Some(response) = &vm.model.response {
            end = put(buffer, end, &(response, &vm.filter.trail))?;
        }
        checksum::append(buffer, end)
    }

    /// Takes up what [`Watch::save`] wrote, `unix_seconds` after the Unix epoch. The time between is a gap, and the risk
    /// is known again when the next step ends.
    ///
    /// # Errors
    /// If the bytes are damaged, or the time does not suit them. Try [`RestoreError::Early`] again once the clock is set.
    #[inline(never)]
    pub fn restore(&mut self, saved: &[u8], unix_seconds: u32) -> Result<(), RestoreError> {
        let body = match checksum::verified(saved) {
            Some([VERSION, body @ ..]) => body,
            Some(&[version, ..]) => return Err(RestoreError::Version(version)),
            _ => return Err(RestoreError::Damaged),
        };
        let (pace, body) = take::<Pace>(body)?;
        let (terms, body) = take::<Terms>(body)?;
        let (correction, body) = take::<Correction>(body)?;
        let (length, body) = body.split_first_chunk().ok_or(RestoreError::Damaged)?;
        let (vm, extension) = body.split_at_checked(u16::from_le_bytes(*length).into()).ok_or(RestoreError::Damaged)?;

        let step_seconds = pace.moment.step_seconds().max(1);
        let now = Slot(unix_seconds / step_seconds);
        let steps = now.0.checked_sub(pace.moment.slot().0).ok_or(RestoreError::Early)?;
        if terms.expires <= now {
            return Err(RestoreError::Expired);
        }
        table::room(&mut self.whole, 0)?.read(vm)?;
        self.disarm();
        if !extension.is_empty() {
            table::resident(&mut self.whole, 0)?.read_extension(extension)?;
        }
        self.pace = Some(Pace { moment: pace.moment.ahead(steps), ..pace });
        self.into_step_ms = (unix_seconds % step_seconds).saturating_mul(1000);
        Ok(self.arm(terms, &correction)?)
    }
}
