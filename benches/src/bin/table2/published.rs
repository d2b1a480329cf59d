//! The means in Table 2 of Hammer, Yazidi and Begnum, "An Inhomogeneous Hidden Markov Model for Efficient Virtual
//! Machine Placement in Cloud Computing Environments": hosts, moves and moves of active VMs for each update.

pub(crate) const STRATEGY_1: [f64; 3] = [18.7, 9.75, 2.57];

/// By strategy from 2, then by k from 1.
#[rustfmt::skip]
pub(crate) const STRATEGIES: [[[f64; 3]; 6]; 4] = [
    [[12.2, 1.35, 0.84], [12.1, 1.34, 0.88], [11.7, 1.29, 0.78], [11.5, 1.33, 0.78], [11.9, 1.33, 0.79], [12.2, 1.30, 0.75]],
    [[11.8, 2.35, 0.40], [11.7, 2.16, 0.29], [11.6, 2.00, 0.32], [12.0, 1.89, 0.29], [12.0, 1.64, 0.29], [11.9, 1.87, 0.26]],
    [[11.7, 1.37, 0.91], [11.9, 1.46, 0.97], [11.7, 1.30, 0.85], [11.9, 1.30, 0.82], [11.5, 1.35, 0.86], [11.9, 1.31, 0.82]],
    [[11.8, 2.24, 0.24], [12.3, 2.08, 0.20], [12.3, 1.82, 0.18], [11.4, 1.74, 0.16], [12.0, 1.72, 0.15], [11.7, 1.66, 0.16]],
];
