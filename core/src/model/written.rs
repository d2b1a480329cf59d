//! How a model is written down. Text, such as JSON, has one more field for a response, which a reader that knows none
//! skips. Bytes have no room for it, so there it travels as an [`Extension`](crate::link::Extension).

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Emission, Model, Noise, Parameters, PerPair, Response, Rhythm};
use crate::units::Cores;

/// The fields of [`Parameters`], and one more. Serde cannot flatten without an allocator.
#[derive(Serialize, Deserialize)]
struct Text {
    states: u8,
    offset: f32,
    cap: Cores,
    level_rate: f32,
    noise: Noise,
    adaptive: bool,
    emissions: PerPair<Emission>,
    rhythm: Rhythm,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    response: Option<Response>,
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.parameters.serialize(serializer);
        }
        let Self { parameters, response } = *self;
        let Parameters { states, offset, cap, level_rate, noise, adaptive, emissions, rhythm } = parameters;
        Text { states, offset, cap, level_rate, noise, adaptive, emissions, rhythm, response }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Parameters::deserialize(deserializer)?.try_into().map_err(Error::custom);
        }
        let Text { states, offset, cap, level_rate, noise, adaptive, emissions, rhythm, response } =
            Text::deserialize(deserializer)?;
        let model = Self::try_from(Parameters { states, offset, cap, level_rate, noise, adaptive, emissions, rhythm });
        response.map_or(model, |response| model?.with_response(response)).map_err(Error::custom)
    }
}
