//! Flags and loading that commands share.
