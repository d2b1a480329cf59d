//! One VM: its load with its hidden states (the paper's figure 1), its transition curves (figure 6) and simulated days
//! (figure 9).

use std::ops::Range;

use maud::{Markup, html};
use plimsoll_core::filter::Filter;
use plimsoll_core::model::{DRIFT, Model, PerState};
use plimsoll_core::units::Moment;
use plimsoll_fit::simulate::simulate_vm;
use plimsoll_fit::smooth::Smoother;
use plimsoll_fit::{History, fit_vm};
use plimsoll_report::{Axis, Chart, Ink, grid, section};

use super::day::{self, Profile};
use super::{Fleet, posterior};
use crate::cli::models::states::state_name;
use crate::cli::titled::label;

const STATE_INKS: PerState<Ink> = [Ink::Sky, Ink::Orange, Ink::Red, Ink::Purple];

/// A week and two days, at five-minute steps.
const LOAD_SAMPLES: usize = 2016;
const STATE_SAMPLES: usize = 576;

const SAMPLED_PATHS: u64 = 3;

/// As many as the paper averages.
const SIMULATED_DAYS: usize = 15;
const DAYS_SHOWN: [Ink; 3] = [Ink::Blue, Ink::Orange, Ink::Green];

pub(super) fn sections(fleet: Fleet, at: usize, seed: u64) -> Markup {
    let vm = &fleet.trace.vms()[at];
    let history = History::of(vm, fleet.moments, 0..fleet.moments.len());
    let fit = fit_vm(&vm.id, &history, fleet.models.kind, seed);
    let model = &fit.fitted.model;
    let smoother = Smoother::new(model, &history);
    let subject = Subject {
        fleet,
        history,
        model,
        lifetime: vm.lifetime().unwrap_or_default(),
        probabilities: smoother.probabilities(),
        path: smoother.most_likely_path(),
    };
    let states = subject.states().count();
    let body = html! {
        (subject.load_chart())
        @if states > 1 {
            (subject.probability_chart())
            (subject.path_chart(&smoother, seed))
            (grid(subject.transition_charts().map(|chart| html! { (chart) })))
        }
        (grid(subject.simulation_charts(seed).map(|chart| html! { (chart) })))
        @if fit.fitted.convergence.is_some() { (posterior::figures(&fit)) }
    };
    let mut note = format!("{} samples; {}.", fit.fitted.samples, fit.fitted.outcome.name().replace('_', " "));
    if fit.fitted.convergence.is_some_and(|chains| chains.starts_disagree) {
        note += " The starts ended in different modes, and the chains sample the most probable one.";
    }
    if states > 1 {
        note += " The states are inferred with hindsight, from earlier and later samples alike.";
    }
    section(label(fleet.trace, at), &note, &body)
}

struct Subject<'a> {
    fleet: Fleet<'a>,
    history: History<'a>,
    model: &'a Model,
    lifetime: Range<usize>,
    probabilities: Vec<Option<PerState<f64>>>,
    path: Vec<Option<usize>>,
}

impl Subject<'_> {
    /// The states that the model has, each with its name and ink.
    fn states(&self) -> impl Iterator<Item = (usize, &'static str, Ink)> + Clone {
        (0..=DRIFT).filter_map(|state| Some((state, state_name(self.model, state)?, STATE_INKS[state])))
    }

    /// The VM's last `samples`, each with its place on the axis of time.
    fn latest(&self, samples: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let first = self.lifetime.end.saturating_sub(samples).max(self.lifetime.start);
        (first..self.lifetime.end).map(|index| (index, self.fleet.second(index)))
    }

    fn over_time(&self, caption: &str, y: Axis) -> Chart {
        Chart::new(caption, Axis::time(self.fleet.models.timezone.clone()), y)
    }

    /// The periods of the last `samples` in which `path` is in `state`. A sample stands for the step that it ends.
    fn periods(&self, path: &[Option<usize>], state: usize, samples: usize) -> Vec<(f64, f64)> {
        let (step, window) =
            (f64::from(self.fleet.trace.grid().step_seconds()), self.latest(samples).collect::<Vec<_>>());
        let runs = window.chunk_by(|a, b| path[a.0] == path[b.0]).filter(|run| path[run[0].0] == Some(state));
        runs.map(|run| (run[0].1 - step, run[run.len() - 1].1)).collect()
    }

    fn load_chart(&self) -> Chart {
        let loads = self.latest(LOAD_SAMPLES).map(|(index, at)| (at, f64::from(self.history.samples[index])));
        let top = 1.05 * loads.clone().fold(0.01, |top, (_, load)| load.max(top));
        let caption = if self.states().count() > 1 { "Load, shaded by its most likely state" } else { "Load" };
        let mut chart = self.over_time(caption, Axis::linear("cores").starting_at(0.0).ending_at(top));
        for (state, name, ink) in self.states().skip(1) {
            chart = chart.spans(name, ink, self.periods(&self.path, state, LOAD_SAMPLES), 0.0..top);
        }
        chart.line("", Ink::Blue, loads)
    }

    fn probability_chart(&self) -> Chart {
        let y = Axis::linear("probability").starting_at(0.0).ending_at(1.0);
        let mut chart = self.over_time("The probability of each state, in the last days", y).low();
        for (state, name, ink) in self.states() {
            let stacked = self.latest(STATE_SAMPLES).map(|(index, at)| {
                let each = self.probabilities[index].unwrap_or([f64::NAN; DRIFT + 1]);
                (at, each[..state].iter().sum(), each[..=state].iter().sum())
            });
            chart = chart.band(name, ink, stacked);
        }
        chart
    }

    fn path_chart(&self, smoother: &Smoother, seed: u64) -> Chart {
        let sampled = (0..SAMPLED_PATHS).map(|path| smoother.sampled_path(seed.wrapping_add(path)));
        let caption = format!("The most likely path (top), and {SAMPLED_PATHS} paths sampled from the posterior");
        let mut chart =
            self.over_time(&caption, Axis::unlabelled().starting_at(0.0).ending_at(SAMPLED_PATHS as f64 + 1.0)).low();
        for (row, path) in sampled.chain([self.path.clone()]).enumerate() {
            for (state, _, ink) in self.states() {
                chart =
                    chart.spans("", ink, self.periods(&path, state, STATE_SAMPLES), row as f64 + 0.1..row as f64 + 0.9);
            }
        }
        chart
    }

    /// The odds may depend on the recent load, so each curve is a mean over the days, weighted by being in the state.
    fn transition_charts(&self) -> impl Iterator<Item = Chart> {
        let mut profiles: [PerState<Profile>; 2] = Default::default();
        let (mut filter, mut before) = (Filter::new(), None::<PerState<f64>>);
        for (index, &moment) in self.history.moments.iter().enumerate() {
            if let Some(before) = before {
                let rows = filter.transitions(self.model, moment);
                for (state, profile) in profiles[usize::from(moment.is_weekend())].iter_mut().enumerate() {
                    profile.add(moment, rows[state][state].into(), before[state] + 1e-3);
                }
            }
            filter.step(self.model, moment, self.history.samples[index].try_into().ok());
            before = self.probabilities[index];
        }
        let seen = ["weekdays", "weekends"].into_iter().zip(profiles).filter(|(_, states)| !states[0].is_empty());
        seen.map(|(days, profiles)| {
            let y = Axis::linear("probability").starting_at(0.0).ending_at(1.0);
            let chart =
                Chart::new(&format!("Staying in a state for another step, on {days}"), Axis::hours(), y).small();
            self.states().fold(chart, |chart, (state, name, ink)| chart.line(name, ink, profiles[state].points()))
        })
    }

    fn simulation_charts(&self, seed: u64) -> [Chart; 2] {
        let (grid, zone) = (self.fleet.trace.grid(), &self.fleet.models.timezone);
        // Two more days let the simulation forget its start, and reach a midnight.
        let steps = ((SIMULATED_DAYS + 2) * 86_400).div_ceil(grid.step_seconds() as usize);
        let moments: Vec<Moment> = (0..steps).map(|index| grid.moment(index, zone)).collect();
        let loads = simulate_vm(self.model, &moments, seed);
        let samples: Vec<_> = moments.into_iter().zip(loads).collect();
        let days = || samples.chunk_by(|a, b| day::hour(b.0) + 2.0 > day::hour(a.0)).skip(2).take(SIMULATED_DAYS);
        let profile = |samples: &[(Moment, f32)]| {
            let (moments, loads): (Vec<_>, Vec<_>) = samples.iter().copied().unzip();
            Profile::of(&moments, loads)
        };
        let chart = |caption| Chart::new(caption, Axis::hours(), Axis::linear("cores").starting_at(0.0)).small();
        let single = days().zip(DAYS_SHOWN).fold(chart("Three simulated days"), |chart, (day, ink)| {
            chart.line(if day[0].0.is_weekend() { "weekend" } else { "weekday" }, ink, profile(day).points())
        });
        let means = chart("The mean day")
            .line(
                "measured",
                Ink::Black,
                Profile::of(self.history.moments, self.history.samples.iter().copied()).points(),
            )
            .line(
                &format!("{SIMULATED_DAYS} simulated days"),
                Ink::Orange,
                profile(&days().collect::<Vec<_>>().concat()).points(),
            );
        [single, means]
    }
}
