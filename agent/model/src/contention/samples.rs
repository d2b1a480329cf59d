//! A trace as rows for regression: each measured Ready beside core's regressors and the trace's extra columns.

use std::collections::BTreeMap;

use plimsoll_core::contention::Regressor;
use plimsoll_data::{Cluster, Trace};

use crate::contention::hosts::Hosts;
use crate::contention::learner::window_steps;
use crate::contention::{Learner, Selection};

/// Something that might explain Ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Its name in tables.
    pub name: String,
    /// What it is in core; none for a column of the trace, which an agent or controller cannot measure.
    pub regressor: Option<Regressor>,
}

/// One VM's samples on one host, in order of time.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Each sample's index in the trace.
    pub indices: Vec<usize>,
    /// Each sample's Ready.
    pub ready: Vec<f32>,
    /// Per candidate, each sample's value; NaN where it is missing.
    pub columns: Vec<Vec<f32>>,
}

/// Every sample of a trace that has both a Ready and regressors.
#[derive(Clone, Debug)]
pub struct Samples {
    /// Core's regressors, then the trace's extra columns.
    pub candidates: Vec<Candidate>,
    /// Per host, a series for each VM that ran on it.
    pub hosts: Vec<Vec<Series>>,
    /// The length of the sliding window, in steps.
    pub window_steps: usize,
}

impl Samples {
    /// Walks the whole trace, which must hold usage.
    pub fn gather(trace: &Trace, cluster: Option<&Cluster>) -> Self {
        let grid = trace.grid();
        let extras = trace.extra_columns();
        let own = Regressor::ALL.iter().map(|&known| Candidate { name: known.name().into(), regressor: Some(known) });
        let mut candidates: Vec<_> = own.collect();
        for &extra in &extras {
            let taken = candidates.iter().any(|candidate| candidate.name == extra);
            candidates.push(Candidate {
                name: if taken { format!("column:{extra}") } else { extra.into() },
                regressor: None,
            });
        }

        let mut hosts = Hosts::new(trace, cluster);
        let learner = Learner::new(grid.step_seconds(), &Selection::default());
        let mut found = vec![(learner, BTreeMap::<usize, Series>::new()); hosts.names().len()];
        for index in 0..grid.len() {
            hosts.advance(index);
            for ((learner, by_vm), vms) in found.iter_mut().zip(hosts.members()) {
                for (&(vm, reading), regressors) in vms.iter().zip(learner.learn(grid.slot(index), vms)) {
                    let (Some(regressors), Some(ready)) = (regressors, reading.ready()) else { continue };
                    let series = by_vm.entry(vm).or_default();
                    series.indices.push(index);
                    series.ready.push(ready.get());
                    series.columns.resize(candidates.len(), Vec::new());
                    let extra = |name: &&str| trace.vms()[vm].extra.get(*name).map_or(f32::NAN, |column| column[index]);
                    let values =
                        Regressor::ALL.iter().map(|&known| regressors.get(known)).chain(extras.iter().map(extra));
                    series.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
                }
            }
        }
        let hosts = found.into_iter().map(|(_, by_vm)| by_vm.into_values().collect()).collect();
        Self { candidates, hosts, window_steps: window_steps(grid.step_seconds()) as usize }
    }
}
