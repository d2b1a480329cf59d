//! Fits and selects CPU Ready predictors.
