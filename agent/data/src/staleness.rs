//! How old a measurement may be. Every part of Plimsoll takes these spans from here.

/// After this long without a sample a VM is stale: its load is unknown, and it may have gone.
pub const STALE_SECONDS: u32 = 2 * 3600;

/// The days of history that a plan reads. Two weeks show each day of the week twice.
pub const HISTORY_DAYS: usize = 14;

/// A sample stands for the present for this long: one horizon, and the step that is being measured.
const RECENT_SECONDS: u32 = 20 * 60;
/// An agent on a very short step may take this long to answer for it.
const LEAST_PATIENCE_SECONDS: u32 = 120;
/// One late sample and one lost one are no outage.
const PATIENCE_STEPS: u32 = 3;

/// The steps without a sample after which a VM is stale.
pub fn stale_steps(step_seconds: u32) -> usize {
    STALE_SECONDS.div_ceil(step_seconds) as usize
}

/// The age up to which a VM's latest sample may justify a move or a shutdown.
pub fn recent_seconds(step_seconds: u32) -> u32 {
    RECENT_SECONDS.max(PATIENCE_STEPS * step_seconds)
}

/// How far an agent's last step may lie from our own clock, either way.
pub fn patience_seconds(step_seconds: u32) -> u32 {
    LEAST_PATIENCE_SECONDS.max(PATIENCE_STEPS.saturating_mul(step_seconds))
}
