//! One VM's MCMC draws: traces of the chains (the paper's figure 5), histograms (figures 7 and 8) and intervals.

use maud::{Markup, html};
use plimsoll_model::Fit;

use super::number;
use crate::{Axis, Chart, Ink, fold, strip, table};

const TRACED: usize = 4;
const FIRST_HISTOGRAMS: usize = 16;
const MOST_POINTS: usize = 250;
const BINS: usize = 24;
const CHAIN_INKS: [Ink; 4] = [Ink::Blue, Ink::Orange, Ink::Green, Ink::Purple];

pub(super) fn figures(fit: &Fit) -> Markup {
    let sizes = fit.draws.effective_sizes();
    let mut slowest: Vec<_> = fit.draws.parameters().zip(&sizes).collect();
    slowest.sort_by(|a, b| a.1.total_cmp(b.1));
    let traces = slowest.into_iter().take(TRACED).map(|((name, chains), _)| trace(name, chains));
    let mut histograms: Vec<_> = fit.draws.parameters().map(|(name, chains)| histogram(name, chains)).collect();
    let more = histograms.split_off(FIRST_HISTOGRAMS.min(histograms.len()));
    let rows = fit.fitted.intervals.iter().zip(&sizes).map(|(interval, &size)| {
        let numbers = [interval.low, interval.mean, interval.high].map(|value| number(value, 3));
        [interval.name.clone()].into_iter().chain(numbers).chain([number(size, 0)]).collect::<Vec<_>>()
    });
    html! {
        h3 { "Chain traces" }
        p.note { "The parameters that mix worst, after warm-up, with a colour for each chain. The chains should overlap." }
        (strip(traces))
        h3 { "Posterior histograms" }
        (strip(histograms))
        @if !more.is_empty() { (fold(&format!("The other {} histograms", more.len()), &strip(more))) }
        (fold("Means and 90 % intervals", &table(&["Parameter", "5 %", "Mean", "95 %", "Effective size"], rows)))
    }
}

fn trace(name: &str, chains: &[Vec<f64>]) -> Markup {
    let mut chart = Chart::new(name, Axis::linear(""), Axis::linear("")).tiny();
    for (chain, ink) in chains.iter().zip(CHAIN_INKS.into_iter().cycle()) {
        let thinned = chain.iter().enumerate().step_by(chain.len().div_ceil(MOST_POINTS).max(1));
        chart = chart.line("", ink, thinned.map(|(draw, &value)| (draw as f64, value)));
    }
    html! { (chart) }
}

fn histogram(name: &str, chains: &[Vec<f64>]) -> Markup {
    let chart = Chart::new(name, Axis::linear(""), Axis::unlabelled().starting_at(0.0)).tiny();
    html! { (chart.histogram("", Ink::Blue, chains.concat(), BINS)) }
}
