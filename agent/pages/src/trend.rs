//! A chart over time for pages that are read on any screen. Its curves stretch to the space that the style sheet gives
//! it, its labels keep their size, and it names classes in place of colours.

use std::fmt::Write;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, Render, html};
use plotters::coord::ranged1d::{Ranged, ValueFormatter};

use crate::axis::Scale;
use crate::{Axis, wording};

/// The side of the square in which curves are drawn before they are stretched.
const SIDE: i32 = 2000;

/// A chart is cut into so many columns, each of which tells its values to a pointer.
const PROBES: usize = 96;

type Point = (f64, f64);

struct Layer {
    name: String,
    class: &'static str,
    is_filled: bool,
    runs: Vec<Vec<Point>>,
}

/// A chart whose x is seconds since the Unix epoch, and whose y starts at zero. Later layers lie on top. A layer with
/// an empty name stays out of the legend. A NaN leaves a gap.
#[must_use]
pub struct Trend {
    caption: String,
    zone: TimeZone,
    span: Range<f64>,
    least_top: f64,
    layers: Vec<Layer>,
}

impl Trend {
    /// The rules that a page with such charts needs. It must give the colours that they name.
    pub const STYLE: &str = include_str!("trend.css");

    /// An empty chart of this span of time.
    pub fn new(caption: &str, zone: &TimeZone, span: Range<f64>) -> Self {
        Self { caption: caption.into(), zone: zone.clone(), span, least_top: 0.0, layers: Vec::new() }
    }

    /// Makes the y axis reach at least this far.
    pub fn reaching(self, least_top: f64) -> Self {
        Self { least_top, ..self }
    }

    /// Adds a line through the points.
    pub fn line(mut self, name: &str, class: &'static str, points: &[Point]) -> Self {
        let runs = points.split(|(_, y)| !y.is_finite()).map(<[Point]>::to_vec).collect();
        self.layers.push(Layer { name: name.into(), class, is_filled: false, runs });
        self
    }

    /// Adds a line that holds each value until the next point.
    pub fn steps(self, name: &str, class: &'static str, points: &[Point]) -> Self {
        let mut held = f64::NAN;
        let corners = points.iter().flat_map(|&(x, y)| [(x, std::mem::replace(&mut held, y)), (x, y)]);
        let mut corners: Vec<Point> = corners.collect();
        corners.dedup();
        self.line(name, class, &corners)
    }

    /// Shades between two curves, given as `(x, low, high)`.
    pub fn band(mut self, name: &str, class: &'static str, points: &[(f64, f64, f64)]) -> Self {
        let runs = points.split(|(_, low, high)| !(low + high).is_finite());
        let outlines = runs.map(|run| run.iter().map(|p| (p.0, p.2)).chain(run.iter().rev().map(|p| (p.0, p.1))));
        let runs = outlines.map(Iterator::collect).collect();
        self.layers.push(Layer { name: name.into(), class, is_filled: true, runs });
        self
    }

    /// Adds a line, and shades what lies under it.
    pub fn area(self, name: &str, class: &'static str, points: &[Point]) -> Self {
        let under: Vec<_> = points.iter().map(|&(x, y)| (x, 0.0, y)).collect();
        self.band("", class, &under).line(name, class, points)
    }

    /// The curves alone, with no caption, axis or legend.
    #[must_use]
    pub fn spark(&self) -> Markup {
        let (x, y) = self.scales();
        html! { svg.spark role="img" aria-label=(self.caption) { (self.curves(&x, &y)) } }
    }

    fn scales(&self) -> (Scale, Scale) {
        let x = Axis::time(self.zone.clone()).starting_at(self.span.start).ending_at(self.span.end);
        let heights = self.layers.iter().flat_map(|layer| layer.runs.iter().flatten()).map(|point| point.1);
        let y = Axis::linear("").starting_at(0.0).spanning(heights.chain([self.least_top]), 0.08);
        (x.spanning(std::iter::empty(), 0.0), y)
    }

    /// The time of a column, and the highest value that each line has in it.
    fn probe(&self, column: usize) -> Option<String> {
        let edge = |column: usize| self.span.start + (self.span.end - self.span.start) * column as f64 / PROBES as f64;
        let span = edge(column)..edge(column + 1);
        let mut time = None;
        let mut values = String::new();
        for layer in self.layers.iter().filter(|layer| !layer.is_filled) {
            let within = layer.runs.iter().flatten().filter(|point| span.contains(&point.0));
            let Some(&(x, y)) = within.max_by(|a, b| a.1.total_cmp(&b.1)) else { continue };
            let name = if layer.name.is_empty() { &self.caption } else { &layer.name };
            write!(values, "\n{name}: {}", (100.0 * y).round() / 100.0).expect("a String takes any text");
            time.get_or_insert(x);
        }
        Some(wording::moment(Timestamp::from_second(time? as i64).ok()?, &self.zone) + &values)
    }

    fn curves(&self, x: &Scale, y: &Scale) -> Markup {
        let path = |layer: &Layer| {
            let mut path = String::new();
            for run in layer.runs.iter().filter(|run| !run.is_empty()) {
                path.push('M');
                // A line of one point is drawn as a dot only if it goes somewhere.
                for point in run.iter().chain(run.first().filter(|_| run.len() == 1)) {
                    let across = x.map(&point.0, (0, SIDE));
                    let down = y.map(&point.1, (SIDE, 0));
                    write!(path, "{across} {down} ").expect("a String takes any text");
                }
            }
            path
        };
        html! {
            svg viewBox=(format!("0 0 {SIDE} {SIDE}")) preserveAspectRatio="none" {
                @for layer in &self.layers { path.(layer.class).(layer.shape()) d=(path(layer)) {} }
            }
        }
    }
}

impl Layer {
    fn shape(&self) -> &'static str {
        if self.is_filled { "fill" } else { "stroke" }
    }
}

impl Render for Trend {
    fn render(&self) -> Markup {
        let (x, y) = self.scales();
        let percent = |at: i32| format!("{}%", f64::from(at) * 100.0 / f64::from(SIDE));
        let shown = self.layers.iter().filter(|layer| layer.runs.iter().any(|run| !run.is_empty()));
        html! {
            figure.trend {
                figcaption {
                    strong { (self.caption) }
                    @for layer in shown.filter(|layer| !layer.name.is_empty()) {
                        span { i.(layer.class).(layer.shape()) {} (layer.name) }
                    }
                }
                div {
                    svg role="img" aria-label=(self.caption) {
                        @for tick in y.key_points(5) {
                            @let down = percent(y.map(&tick, (SIDE, 0)));
                            line.rule x1="0" x2="100%" y1=(down) y2=(down) {}
                            text.y x="-8" y=(down) dy="4" { (y.format_ext(&tick)) }
                        }
                        @for (at, tick) in x.key_points(9).into_iter().enumerate() {
                            text.x.second[at % 2 == 0].fourth[at % 4 == 3] x=(percent(x.map(&tick, (0, SIDE)))) y="100%" dy="18" { (x.format_ext(&tick)) }
                        }
                        (self.curves(&x, &y))
                        @for (column, values) in (0..PROBES).filter_map(|column| Some((column, self.probe(column)?))) {
                            @let share = |columns: usize| format!("{:.2}%", 100.0 * columns as f64 / PROBES as f64);
                            rect.probe x=(share(column)) width=(share(1)) height="100%" { title { (values) } }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_value_leaves_a_gap_and_a_name_stays_text() {
        let points = [(0.0, 0.0), (25.0, 0.0), (50.0, f64::NAN), (100.0, 0.0)];
        let chart = Trend::new("<b>", &TimeZone::UTC, 0.0..100.0).line("<b>", "load", &points).render().into_string();
        assert!(chart.contains(r#"d="M0 2000 500 2000 M2000 2000 2000 2000 ""#), "{chart}");
        assert!(!chart.contains("<b>") && chart.contains("1970 at 00:00\n&lt;b&gt;: 0</title>"), "{chart}");
    }
}
