//! One scrape's metrics. A page is built anew from the present state, so a value that is unknown, or a VM that has
//! left, has no series.

use std::fmt;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

/// A page of metrics. Every name gets the prefix `plimsoll_`, and a counter's the suffix `_total`.
#[derive(Debug, Default)]
pub struct Metrics {
    common: Labels,
    families: Vec<Family>,
}

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    series: Vec<(Labels, f64)>,
}

impl Metrics {
    /// A page on which every series has this label.
    pub fn labelled(label: &'static str, value: &str) -> Self {
        Self { common: vec![(label, value.to_owned())], families: Vec::new() }
    }

    /// Adds the series of another page, each with this label.
    pub fn join(&mut self, other: Self, label: &(&'static str, String)) {
        for mut family in other.families {
            family.series.iter_mut().for_each(|(labels, _)| labels.insert(0, label.clone()));
            match self.families.iter_mut().find(|ours| ours.name == family.name) {
                Some(ours) => ours.series.append(&mut family.series),
                None => self.families.push(family),
            }
        }
    }

    /// One gauge, unless its value is unknown.
    pub fn gauge(&mut self, name: &'static str, help: &'static str, value: Option<f64>) {
        self.gauges(name, help, value.map(|value| (Vec::new(), value)));
    }

    /// A gauge for each set of labels.
    pub fn gauges(&mut self, name: &'static str, help: &'static str, series: impl IntoIterator<Item = (Labels, f64)>) {
        self.families.push(Family { name, help, kind: MetricType::Gauge, series: series.into_iter().collect() });
    }

    /// One counter.
    pub fn counter(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.counters(name, help, [(Vec::new(), value)]);
    }

    /// A counter for each set of labels.
    pub fn counters(
        &mut self,
        name: &'static str,
        help: &'static str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.families.push(Family { name, help, kind: MetricType::Counter, series: series.into_iter().collect() });
    }

    /// The page in Prometheus's text format.
    pub fn encode(mut self) -> String {
        let common = std::mem::take(&mut self.common).into_iter().map(|(label, value)| (label.into(), value.into()));
        let mut registry = Registry::with_prefix_and_labels("plimsoll", common);
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("a String takes any text");
        text
    }
}

impl Collector for Metrics {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        for family in self.families.iter().filter(|family| !family.series.is_empty()) {
            let mut encoder = page.encode_descriptor(family.name, family.help, None, family.kind)?;
            for (labels, value) in &family.series {
                let mut series = encoder.encode_family(labels)?;
                match family.kind {
                    MetricType::Counter => series.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    _ => series.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}

impl IntoResponse for Metrics {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], self.encode()).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_escaped_and_unknown_values_left_out() {
        let mut page = Metrics::labelled("host", "h\"1");
        page.gauge("risk", "Risk.", None);
        page.gauges("vm_vcpus", "vCPUs.", [(vec![("vm", "a\"} 1\nb\\".to_owned())], 2.0)]);
        page.counter("fits", "Fits.", 3.0);
        let text = page.encode();
        let series: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(
            series,
            [r#"plimsoll_vm_vcpus{host="h\"1",vm="a\"} 1\nb\\"} 2.0"#, r#"plimsoll_fits_total{host="h\"1"} 3.0"#]
        );
    }
}
