//! The PLDM sensor by itself, for a chip that is a terminus already; and its names and numbers, for one that is not.

use core::ffi::c_char;
use core::num::NonZeroU16;

use plimsoll_bmc::pldm::{Entity, Identity, MAX_RECORD, Record, Sensor};

use crate::{PLIMSOLL_INVALID, PLIMSOLL_NULL, PLIMSOLL_OK, PLIMSOLL_TOO_SMALL, Plimsoll, PlimsollStatus, buffers};

/// The length of the longest PLDM record.
pub const PLIMSOLL_PLDM_MAX_RECORD: usize = 81;
/// The length of what follows the completion code in a response to GetSensorReading.
pub const PLIMSOLL_PLDM_READING: usize = 8;

/// One of the platform descriptor records (PDRs) that describe the sensor.
pub type PlimsollRecord = u8;
/// Names the entity, and so the terminus. A chip that has a name leaves this out.
pub const PLIMSOLL_RECORD_TERMINUS_NAME: PlimsollRecord = 0;
/// Gives the sensor's unit, range and threshold.
pub const PLIMSOLL_RECORD_NUMERIC: PlimsollRecord = 1;
/// Names the sensor.
pub const PLIMSOLL_RECORD_SENSOR_NAME: PlimsollRecord = 2;

/// The names and numbers by which a BMC knows the PLDM sensor. A name is 1 to 16 ASCII characters, or null for the default.
#[repr(C)]
pub struct PlimsollIdentity {
    /// It must differ between the termini of one BMC. The default is "Plimsoll".
    pub terminus_name: *const c_char,
    /// The default is "Overflow_Risk".
    pub sensor_name: *const c_char,
    /// From 1 to 65534.
    pub sensor_id: u16,
    /// The handle by which the terminus's records know it.
    pub terminus_handle: u16,
    /// The type of what the sensor is part of, such as 63 for a management controller.
    pub entity_type: u16,
    /// Which one of that type it is.
    pub entity_instance: u16,
    /// What holds that. OpenBMC names a terminus only after an entity in container 0.
    pub entity_container: u16,
}

/// The state of one PLDM sensor. Only the library looks inside.
#[repr(C)]
pub struct PlimsollPldm {
    opaque: [u64; 8],
}

const _: () = assert!(crate::fits::<Sensor, PlimsollPldm>() && PLIMSOLL_PLDM_MAX_RECORD == MAX_RECORD);

/// # Safety
/// `identity` must be null, or have names that are null or end in a zero.
#[inline(never)]
pub(crate) unsafe fn identity(identity: *const PlimsollIdentity) -> Result<Identity, PlimsollStatus> {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let theirs = identity.as_ref().ok_or(PLIMSOLL_NULL)?;
        Ok(Identity {
            terminus_name: buffers::name(theirs.terminus_name, Identity::DEFAULT.terminus_name)?,
            sensor_name: buffers::name(theirs.sensor_name, Identity::DEFAULT.sensor_name)?,
            sensor_id: NonZeroU16::new(theirs.sensor_id).filter(|&id| id != NonZeroU16::MAX).ok_or(PLIMSOLL_INVALID)?,
            terminus_handle: theirs.terminus_handle,
            entity: Entity {
                kind: theirs.entity_type,
                instance: theirs.entity_instance,
                container: theirs.entity_container,
            },
        })
    }
}

/// Sets up the risk as one more sensor of your own PLDM terminus.
///
/// # Safety
/// `pldm` must be writable, and each name in `identity` null or a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_pldm_init(
    pldm: *mut PlimsollPldm,
    identity: *const PlimsollIdentity,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointers, and the value fits.
    unsafe { self::identity(identity).map_or_else(|status| status, |it| crate::place(pldm.cast(), Sensor::new(it))) }
}

/// Writes one whole record under the `handle` that it has in your repository, and stores its length in `*length`. `size`
/// must be at least `PLIMSOLL_PLDM_MAX_RECORD`.
///
/// # Safety
/// `pldm` must have been set up, `controller` must come from `plimsoll_init`, `bytes` must be `size` writable bytes, and
/// `length` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_pldm_record(
    pldm: *const PlimsollPldm,
    controller: *const Plimsoll,
    record: PlimsollRecord,
    handle: u32,
    bytes: *mut u8,
    size: usize,
    length: *mut usize,
) -> PlimsollStatus {
    let record = match record {
        _ if pldm.is_null() || controller.is_null() || bytes.is_null() || length.is_null() => return PLIMSOLL_NULL,
        _ if size < MAX_RECORD => return PLIMSOLL_TOO_SMALL,
        PLIMSOLL_RECORD_TERMINUS_NAME => Record::TerminusName,
        PLIMSOLL_RECORD_NUMERIC => Record::Numeric,
        PLIMSOLL_RECORD_SENSOR_NAME => Record::SensorName,
        _ => return PLIMSOLL_INVALID,
    };
    // SAFETY: the caller vouches for the pointers, and the buffer is filled before it is borrowed.
    unsafe {
        bytes.write_bytes(0, MAX_RECORD);
        let limit = (*controller).0.reading().limit;
        length.write((*pldm.cast::<Sensor>()).record(record, handle, limit, &mut *bytes.cast()).len());
    }
    PLIMSOLL_OK
}

/// Writes the `PLIMSOLL_PLDM_READING` bytes that follow the completion code in a response to GetSensorReading.
///
/// # Safety
/// `pldm` must have been set up, `controller` must come from `plimsoll_init`, and `bytes` must be that many writable bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_pldm_read(
    pldm: *mut PlimsollPldm,
    controller: *const Plimsoll,
    bytes: *mut u8,
) -> PlimsollStatus {
    if pldm.is_null() || controller.is_null() {
        return PLIMSOLL_NULL;
    }
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        let reading: [u8; PLIMSOLL_PLDM_READING] = (*pldm.cast::<Sensor>()).read(&(*controller).0.reading());
        crate::place(bytes.cast(), reading)
    }
}
