//! Learns each VM's model from its history by MCMC, and runs core's filter and sampler on the host. Nothing here
//! uses the network or the time of day.
//!
//! [`fit_vm`] turns one [`History`] into a [`Fit`]; [`fit_trace`] does so for a fleet, and gives the [`Models`] file.
//! A [`Tracker`] follows one VM with its model.
//! [`cohorts`] finds the VMs that burst together, and [`vector`] samples from the models as fast as the CPU allows.

mod autoregressive;
mod cohort;
pub mod contention;
pub mod evaluate;
mod fitting;
mod habit;
mod history;
mod mcmc;
mod models;
pub mod office;
mod paper;
pub mod simulate;
pub mod smooth;
mod switching;
mod tracker;
pub mod vector;

pub use cohort::cohorts;
pub use fitting::{Fit, Fitted, Kind, LEAST_SAMPLES, LastFit, Outcome, fit_trace, fit_vm, refit_trace, refit_vm};
pub use habit::HABIT_SECONDS;
pub use history::History;
pub use mcmc::{Convergence, Draws, Interval};
pub use models::{Models, ModelsError};
pub use tracker::{FORECAST_SECONDS, Tracker, WARM_UP_STEPS};
