//! Charts as inline SVG: layers of lines, steps, dots, bands and bars over two axes, under a caption and a legend.

use std::error::Error;
use std::ops::Range;

use maud::{Markup, PreEscaped, Render, html};
use plotters::prelude::*;

use crate::Axis;

type Point = (f64, f64);

/// The palette, which stays distinct under the common kinds of colour blindness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    /// The subject of the chart.
    Blue,
    /// Its closest rival.
    Orange,
    /// A further series.
    Green,
    /// A further series.
    Purple,
    /// A further series.
    Sky,
    /// Trouble.
    Red,
    /// Context.
    Grey,
    /// A reference.
    Black,
}

impl Ink {
    fn colour(self) -> RGBColor {
        match self {
            Self::Blue => RGBColor(22, 101, 179),
            Self::Orange => RGBColor(230, 159, 0),
            Self::Green => RGBColor(0, 158, 115),
            Self::Purple => RGBColor(190, 105, 160),
            Self::Sky => RGBColor(86, 180, 233),
            Self::Red => RGBColor(205, 65, 20),
            Self::Grey => RGBColor(140, 151, 163),
            Self::Black => RGBColor(27, 39, 51),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mark {
    Line,
    Dots,
    Area { opacity: f64 },
}

#[derive(Clone, Debug)]
struct Layer {
    name: String,
    ink: Ink,
    mark: Mark,
    /// Unbroken runs of finite points.
    runs: Vec<Vec<Point>>,
}

/// A chart, drawn by splicing it into `html!`. Later layers lie on top. A layer with an empty name stays out of the
/// legend. A NaN is a missing value: it leaves a gap.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chart {
    caption: String,
    x: Axis,
    y: Axis,
    /// Twice the size on screen, because coordinates are whole numbers.
    size: (u32, u32),
    layers: Vec<Layer>,
}

impl Chart {
    /// An empty chart, as wide as the page.
    pub fn new(caption: &str, x: Axis, y: Axis) -> Self {
        Self { caption: caption.to_owned(), x, y, size: (2080, 460), layers: Vec::new() }
    }

    /// Sizes the chart for one cell of a [`grid`](crate::grid).
    pub fn small(self) -> Self {
        Self { size: (1020, 620), ..self }
    }

    /// Sizes the chart for one cell of a [`strip`](crate::strip).
    pub fn tiny(self) -> Self {
        Self { size: (560, 300), ..self }
    }

    /// Keeps the width of the page, at about half the height.
    pub fn low(self) -> Self {
        Self { size: (self.size.0, 260), ..self }
    }

    /// Adds a line through the points.
    pub fn line(self, name: &str, ink: Ink, points: impl IntoIterator<Item = Point>) -> Self {
        self.layer(name, ink, Mark::Line, finite_runs(points))
    }

    /// Adds a line that holds each value until the next point.
    pub fn steps(self, name: &str, ink: Ink, points: impl IntoIterator<Item = Point>) -> Self {
        let mut held = f64::NAN;
        let corners = points.into_iter().flat_map(|(x, y)| [(x, std::mem::replace(&mut held, y)), (x, y)]);
        let mut runs = finite_runs(corners);
        runs.iter_mut().for_each(Vec::dedup);
        self.layer(name, ink, Mark::Line, runs)
    }

    /// Adds a dot at each point.
    pub fn scatter(self, name: &str, ink: Ink, points: impl IntoIterator<Item = Point>) -> Self {
        self.layer(name, ink, Mark::Dots, finite_runs(points))
    }

    /// Shades between two curves, given as `(x, low, high)`.
    pub fn band(self, name: &str, ink: Ink, points: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        let points: Vec<_> = points.into_iter().collect();
        let runs = points.split(|(x, low, high)| !(x + low + high).is_finite()).filter(|run| !run.is_empty());
        let outlines =
            runs.map(|run| run.iter().map(|p| (p.0, p.2)).chain(run.iter().rev().map(|p| (p.0, p.1))).collect());
        self.layer(name, ink, Mark::Area { opacity: 0.3 }, outlines.collect())
    }

    /// Shades periods, given as `(left, right)`, between two heights.
    pub fn spans(self, name: &str, ink: Ink, periods: impl IntoIterator<Item = Point>, heights: Range<f64>) -> Self {
        let Range { start: low, end: high } = heights;
        let outlines =
            periods.into_iter().map(|(left, right)| vec![(left, low), (left, high), (right, high), (right, low)]);
        self.layer(name, ink, Mark::Area { opacity: 0.3 }, outlines.collect())
    }

    /// Adds bars, given as `(left, right, height)`.
    pub fn bars(self, name: &str, ink: Ink, bars: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        let bars = bars.into_iter().filter(|(left, right, height)| (left + right + height).is_finite());
        let outlines = bars.map(|(left, right, top)| vec![(left, 0.0), (left, top), (right, top), (right, 0.0)]);
        self.layer(name, ink, Mark::Area { opacity: 0.7 }, outlines.collect())
    }

    /// Adds the counts of the finite `values` in `bins` bins of equal width.
    pub fn histogram(self, name: &str, ink: Ink, values: impl IntoIterator<Item = f64>, bins: usize) -> Self {
        let values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        let least = values.iter().copied().fold(f64::INFINITY, f64::min);
        let most = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let bins = bins.max(1);
        let width = if most > least { (most - least) / bins as f64 } else { 1.0 };
        let mut counts = vec![0.0; bins];
        for value in values {
            counts[(((value - least) / width) as usize).min(bins - 1)] += 1.0;
        }
        let edge = |bin: usize| least + bin as f64 * width;
        self.bars(name, ink, counts.into_iter().enumerate().map(|(bin, count)| (edge(bin), edge(bin + 1), count)))
    }

    fn layer(mut self, name: &str, ink: Ink, mark: Mark, runs: Vec<Vec<Point>>) -> Self {
        self.layers.push(Layer { name: name.to_owned(), ink, mark, runs });
        self
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn Error>> {
        let points = || self.layers.iter().flat_map(|layer| layer.runs.iter().flatten());
        let has_dots = self.layers.iter().any(|layer| layer.mark == Mark::Dots);
        let x = self.x.spanning(points().map(|point| point.0), if has_dots { 0.05 } else { 0.0 });
        let y = self.y.spanning(points().map(|point| point.1), 0.06);
        let is_tiny = self.size.0 < 1000;
        let y_is_labelled = self.y.is_labelled();
        let root = SVGBackend::with_string(svg, self.size).into_drawing_area();
        let mut chart = ChartBuilder::on(&root)
            .margin_top(20)
            .margin_right(if self.size.0 > 2000 { 80 } else { 40 })
            .x_label_area_size(if self.x.title.is_empty() { 50 } else { 90 })
            .y_label_area_size(if !is_tiny {
                130
            } else if y_is_labelled {
                100
            } else {
                40
            })
            .build_cartesian_2d(x, y)?;
        let text = ("sans-serif", 29).into_font().color(&RGBColor(91, 104, 118));
        chart
            .configure_mesh()
            .x_labels(if is_tiny { 4 } else { self.size.0 as usize / 260 + 4 })
            .y_labels(if self.size.1 < 400 { 4 } else { 7 })
            .max_light_lines(0)
            .bold_line_style(RGBColor(233, 237, 241).stroke_width(2))
            .axis_style(RGBColor(190, 198, 207).stroke_width(2))
            .label_style(text.clone())
            .axis_desc_style(text)
            .x_desc(&self.x.title)
            .y_desc(&self.y.title)
            .draw()?;
        for layer in &self.layers {
            let colour = layer.ink.colour();
            let runs = layer.runs.iter().cloned();
            match layer.mark {
                Mark::Line => chart.draw_series(runs.map(|run| PathElement::new(run, colour.stroke_width(3)))),
                Mark::Dots => chart.draw_series(runs.flatten().map(|point| Circle::new(point, 8, colour.filled()))),
                Mark::Area { opacity } => chart.draw_series(runs.map(|run| Polygon::new(run, colour.mix(opacity)))),
            }?;
        }
        Ok(root.present()?)
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let mut svg = String::new();
        let drawn = self.draw(&mut svg);
        html! {
            figure.broad[self.size.0 > 2000] {
                figcaption { (self.caption) }
                ul.legend {
                    @for layer in self.layers.iter().filter(|layer| !layer.name.is_empty()) {
                        @let RGBColor(red, green, blue) = layer.ink.colour();
                        @let opacity = if let Mark::Area { opacity } = layer.mark { opacity } else { 1.0 };
                        li { i style=(format!("background:rgba({red},{green},{blue},{opacity})")) {} (layer.name) }
                    }
                }
                @match drawn {
                    Ok(()) => (PreEscaped(svg)),
                    Err(error) => p.note { "This chart could not be drawn: " (error) },
                }
            }
        }
    }
}

fn finite_runs(points: impl IntoIterator<Item = Point>) -> Vec<Vec<Point>> {
    let points: Vec<Point> = points.into_iter().collect();
    points.split(|(x, y)| !(x + y).is_finite()).filter(|run| !run.is_empty()).map(<[Point]>::to_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blank() -> Chart {
        Chart::new("", Axis::linear("x"), Axis::linear("y"))
    }

    #[test]
    fn a_missing_value_leaves_a_gap() {
        let chart = blank().steps("", Ink::Blue, [(0.0, 1.0), (1.0, 2.0), (2.0, f64::NAN), (3.0, 1.0), (4.0, 1.0)]);
        let before = vec![(0.0, 1.0), (1.0, 1.0), (1.0, 2.0), (2.0, 2.0)];
        assert_eq!(chart.layers[0].runs, [before, vec![(3.0, 1.0), (4.0, 1.0)]]);
    }

    #[test]
    fn a_histogram_counts_every_finite_value() {
        let chart = blank().histogram("", Ink::Blue, [0.0, 0.5, 0.9, 2.0, f64::NAN], 2);
        assert_eq!(chart.layers[0].runs.iter().map(|bar| bar[1].1).collect::<Vec<_>>(), [3.0, 1.0]);
    }

    #[test]
    fn empty_and_constant_data_still_draw() {
        let empty = blank().histogram("", Ink::Red, [], 5).band("", Ink::Grey, []);
        for chart in [empty, blank().scatter("", Ink::Blue, [(3.0, 3.0)])] {
            assert!(chart.render().into_string().contains("</svg>"));
        }
    }
}
