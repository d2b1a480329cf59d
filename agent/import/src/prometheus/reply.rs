//! What Prometheus's HTTP API answers, from a server or in a file.

use serde::Deserialize;

use crate::prometheus::series::Labels;
use plimsoll_data::printable;

#[derive(Deserialize)]
pub(crate) struct Reply<T> {
    pub(crate) data: Option<T>,
    pub(crate) error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

impl<T> Reply<T> {
    /// Why samples are missing. With a store down, Thanos and remote storage warn, and VictoriaMetrics sets a flag.
    pub(crate) fn why_partial(&self) -> Option<String> {
        let is_warned = self.warnings.iter().any(|text| !text.starts_with("PromQL"));
        let warned = is_warned.then(|| excerpt(&self.warnings.join("; ")));
        warned.or_else(|| self.is_partial.then(|| "isPartial is set".into()))
    }
}

#[derive(Deserialize)]
pub(crate) struct Range {
    pub(crate) result: Vec<Series>,
}

#[derive(Deserialize)]
pub(crate) struct Series {
    pub(crate) metric: Labels,
    #[serde(default)]
    pub(crate) values: Vec<(f64, Box<str>)>,
}

/// A sample's value; NaN unless it is finite.
pub(crate) fn number(text: &str) -> f64 {
    text.parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(f64::NAN)
}

/// The start of a server's words, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    printable(&text.chars().take(300).collect::<String>()).into_owned()
}
