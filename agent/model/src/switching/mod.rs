//! The default model. Stochastic EM from several starts chooses the number of states, the mode and the factors on the
//! odds of switching. It then learns the weights of the response along with those factors, and Gibbs chains sample every
//! other parameter within that mode.

mod chains;
mod lanes;
mod odds;
mod point;
mod record;
mod relax;
mod response;
mod search;
mod signals;
mod sweep;
mod tables;
mod weights;

use plimsoll_core::model::{Model, Noise, Parameters, Response, Rhythm};

use self::record::Record;
use self::search::Mode;
use crate::History;
use crate::fitting::Posterior;
use crate::mcmc::{Convergence, Random};

/// Cores added before the logarithm. Below about this load, changes count by their size and not by their ratio.
const OFFSET: f32 = 0.5;
const LEVEL_RATE: f32 = 0.1;

/// The fit counts no error in `y` as smaller than this, so that it spends no state on the jitter of an idle VM. The
/// filter then narrows a quiet state's scale by itself.
const RESOLUTION: f32 = 0.01;

/// Fits from the VM's `last` model, if that still suits the history and its chains then converge; else afresh.
pub(crate) fn fit(history: &History, last: Option<&Model>, random: &mut Random) -> Posterior {
    let record = Record::of(history);
    if let Some(last) = last
        && let Some(mode) = search::from_last(&record, history, last, random)
    {
        let posterior = sample(&record, history, mode, last.response(), random);
        if posterior.convergence.is_reached() {
            return posterior;
        }
    }
    let mode = search::afresh(&record, random);
    sample(&record, history, mode, None, random)
}

/// The posterior within `mode`. The weights of the response start from those of the `last`.
fn sample(
    record: &Record,
    history: &History,
    mut mode: Mode,
    last: Option<&Response>,
    random: &mut Random,
) -> Posterior {
    let (sampled, response) = response::sample(record, &mut mode, last, random);
    // With a response, these are its laws where the signals are at their means. They hold until a filter has a trail.
    let (emissions, odds) = mode.point.for_core(&sampled.means, true);
    let [up, down] = mode.factors;
    let learned = Rhythm::Learned { odds, threshold: record.threshold(), up, down };
    let parameters = Parameters {
        states: mode.point.states as u8,
        offset: OFFSET,
        cap: history.cap(),
        level_rate: LEVEL_RATE,
        noise: Noise::Heavy,
        adaptive: true,
        emissions,
        rhythm: if mode.point.states > 1 { learned } else { Rhythm::Constant(odds) },
    };
    let convergence = Convergence { starts_disagree: mode.starts_disagree, ..sampled.convergence };
    Posterior { parameters, response, draws: sampled.draws, convergence }
}
