//! Valid requests for tests of the link. The fuzz targets use this file too, so it needs nothing but core.

use std::time::SystemTime;

use plimsoll_core::contention::{Ready, Recent};
use plimsoll_core::filter::Filter;
use plimsoll_core::link::{Measurement, Pace, Page, Request, Resident, Settings, Terms, WHOLE_HOST};
use plimsoll_core::model::{Model, Reaction, Response, Rhythm, Span};
use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::{Cores, Moment, Slot};

/// A 5-minute slot, counted from Monday 2026-01-05T00:00:00Z.
pub fn moment(step: u32) -> Moment {
    Moment::new(Slot(5_891_904 + step), 300, 0).expect("the step and offset are in range")
}

fn new_vm(index: u16, model: Model) -> Resident {
    let (cohort, filter, recent) = (Cohort::NONE, Filter::new(), Recent::new());
    Resident { key: index.into(), vcpus: 4, cohort, model, filter, recent }
}

/// Installs a new VM of 4 vCPUs, with the plain form of `model`.
pub fn install(index: u16, model: Model) -> Request {
    Request::Install { index, vm: new_vm(index, model).plain() }
}

/// Follows [`install`] with the response that `model` must have.
pub fn extend(index: u16, model: Model) -> Request {
    Request::Extend { index, extension: new_vm(index, model).extension().expect("the model has a response") }
}

/// One page of samples, in which each of these VMs has `load` and 2 % Ready.
pub fn samples(step: u32, vms: impl Iterator<Item = u16>, load: f32) -> Request {
    let (load, ready) = (Some(Cores::saturating(load)), Some(Ready::saturating(2.0)));
    let samples = Page::new(vms.map(|index| Measurement { index, demand: load, usage: load, ready }));
    Request::Samples { moment: moment(step), samples }
}

/// Ends a step, and asks for its risk.
pub fn commit(step: u32, vms: u16) -> Request {
    Request::Commit { moment: moment(step), vms: vms.into(), assess: true }
}

/// The end of a step on a host of 4 CPUs.
pub fn pace(moment: Moment) -> Pace {
    let cpus = Cores::saturating(4.0);
    Pace { moment, settings: Settings::new(cpus).with_paths(128), cpus, own_load: Cores::ZERO }
}

/// Puts an installed model of that host to use, for 2,000 steps from `moment`.
pub fn arm(moment: Moment) -> Request {
    let expires = moment.ahead(2000).slot();
    let terms = Terms { step_seconds: moment.step_seconds(), expires, excess: Cores::saturating(0.5) };
    Request::Arm { terms, correction: Default::default() }
}

/// Gives a watch a model of that host and the true time, in steps of 2 seconds.
pub fn watch_now() -> [Request; 3] {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set").as_secs();
    let now = Moment::new(Slot((seconds / 2) as u32), 2, 0).expect("the step is in range");
    [install(WHOLE_HOST, Model::cautious(Cores::saturating(3.0))), arm(now), Request::Pace(pace(now))]
}

/// A model that costs a controller as much as any: it uses every state, every move and every signal.
pub fn largest_model() -> Model {
    let mut raw = *Model::cautious(Cores::saturating(4.0)).parameters();
    raw.states = 3;
    raw.adaptive = true;
    raw.rhythm =
        Rhythm::Learned { odds: [[0.1; 3]; 3], threshold: 0.5, up: Default::default(), down: Default::default() };
    for row in &mut raw.emissions {
        for (emission, c) in row.iter_mut().zip([-0.2, 0.1, 0.4]) {
            (emission.c, emission.a, emission.b, emission.s) = (c, 0.5, 0.1, 0.1);
        }
    }
    let reaction = |emission| Reaction { emission, log_odds: -2.0, centre: [3; _], odds: [-2; _] };
    let span = Span { low: -0.5, top: 1.5, unit: 0.5, period: 13 };
    let response = Response { span, drift: 0.7, reactions: raw.emissions.map(|row| row.map(reaction)) };
    Model::try_from(raw).and_then(|plain| plain.with_response(response)).expect("the model is valid")
}
