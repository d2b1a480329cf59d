//! Predicts CPU Ready.
