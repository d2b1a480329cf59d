//! Plimsoll firmware.
