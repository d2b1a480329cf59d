//! The method of van Beek, Oikonomou and Iosup (section III) for choosing a CPU Ready predictor: [`correlate`] each
//! candidate with Ready, score every subset of the survivors with every [`Regression`] in a [`Search`], then [`choose`].

mod boosting;
mod choice;
mod correlation;
mod folds;
mod linear;
mod regression;
mod search;

pub use choice::{Choice, Rule, choose};
pub use correlation::{Coefficient, Correlation, correlate};
pub use regression::Regression;
pub use search::{Attempt, MOST_CANDIDATES, Score, Search, SearchError};
