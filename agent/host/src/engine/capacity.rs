//! Turns a survey into samples: takes the host's own load off its capacity, and derives each VM's demand.

use std::collections::VecDeque;

use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::Sample;

use crate::collect::{Load, Survey};
use crate::config::Config;

/// The host's own load is its mean over this many steps, so that one busy moment does not swing the risk.
const STEPS_AVERAGED: usize = 3;

/// One step of the host, in cores.
pub(super) struct Measured {
    pub(super) own_load: Option<Cores>,
    pub(super) capacity: Cores,
    /// In the order of the survey's guests.
    pub(super) samples: Vec<Option<Sample>>,
    /// The VMs' sums. Unknown unless every VM was seen and measured.
    pub(super) usage: Option<Cores>,
    pub(super) demand: Option<Cores>,
}

#[derive(Default)]
pub(super) struct Gauge {
    own_loads: VecDeque<f32>,
}

impl Gauge {
    pub(super) fn measure(&mut self, config: &Config, slot: Slot, survey: &Survey) -> Measured {
        self.own_loads.extend(survey.own_load);
        if self.own_loads.len() > STEPS_AVERAGED {
            self.own_loads.pop_front();
        }
        let mean = || Cores::saturating(self.own_loads.iter().sum::<f32>() / self.own_loads.len() as f32);
        let own_load = config.own_load.or_else(|| (!self.own_loads.is_empty()).then(mean));
        let left = survey.cpus as f32 - own_load.map_or(0.0, Cores::get);
        let capacity = Cores::saturating(config.cores.map_or(left, |cores| cores.get().min(left)));

        let used = survey.guests.iter().filter_map(|(_, load)| Some(load.as_ref()?.usage)).sum();
        let samples = survey.guests.iter().map(|(guest, load)| {
            let Load { usage, ready, memory_gib } = (*load)?;
            let demand = plimsoll_data::demand(usage, ready.unwrap_or(f32::NAN), guest.vcpus, used, capacity.get());
            let (usage, demand) = (Cores::saturating(usage), Cores::saturating(demand));
            Some(Sample { slot, usage, demand, ready: ready.map(Ready::saturating), memory_gib })
        });
        let samples: Vec<_> = samples.collect();
        let sum = |load: fn(&Sample) -> Cores| {
            let sum: Option<f32> = samples.iter().map(|sample| Some(load(sample.as_ref()?).get())).sum();
            sum.filter(|_| survey.blind_spots.is_empty()).map(Cores::saturating)
        };
        Measured { own_load, capacity, usage: sum(|sample| sample.usage), demand: sum(|sample| sample.demand), samples }
    }
}
