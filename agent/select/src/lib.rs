//! The method of van Beek, Oikonomou and Iosup (section III) for choosing a CPU Ready predictor: [`correlate`] each
//! candidate with Ready, score every subset of the survivors with every [`Model`] in a [`Search`], then [`choose`].
//!
//! It is a crate of its own so that the agent's other parts build without its regression libraries.

mod choice;
mod correlation;
mod folds;
mod models;
mod search;

pub use choice::{Choice, Rule, choose};
pub use correlation::{Coefficient, Correlation, correlate};
pub use models::Model;
pub use search::{MOST_CANDIDATES, Score, Search, SearchError, Trial};
