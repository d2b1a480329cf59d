//! The experiment's 60 users: our office worker, with the day shifted and stretched and the load scaled.

use anyhow::bail;
use plimsoll_core::model::{Model, Rhythm};
use plimsoll_core::units::Moment;
use plimsoll_model::simulate::office_worker;
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus as Random;

/// A user whose day is up to 3 hours early or late and 20 % shorter or longer, and whose active load is 1 to 2 times
/// the office worker's.
pub(crate) fn user(random: &mut Random) -> anyhow::Result<Model> {
    let mut parameters = *office_worker().parameters();
    let shift = random.random_range(-3.0..3.0f32) / 12.0;
    let stretch = random.random_range(0.8..1.2f32);
    let Rhythm::Quadratic(gamma) = &mut parameters.rhythm else { bail!("the office worker is not the paper's model") };
    for [constant, linear, square] in gamma {
        // The same parabola, in (t − shift) / stretch.
        let slope = *linear / stretch;
        let curve = *square / stretch.powi(2);
        (*constant, *linear, *square) =
            (*constant - slope * shift + curve * shift.powi(2), slope - 2.0 * curve * shift, curve);
    }
    let lift = random.random_range(1.0..2.0f32).ln();
    for from in &mut parameters.emissions[..2] {
        from[1].c += lift * (1.0 - from[1].a);
    }
    Ok(parameters.try_into()?)
}

/// The probability of being active at `moment` after an idle sample, and after an active one: equation 3.
fn activation(model: &Model, moment: Moment) -> [f32; 2] {
    let Rhythm::Quadratic(gamma) = model.parameters().rhythm else { unreachable!("`user` makes the paper's model") };
    let t = moment.second_of_day() as f32 / 43_200.0 - 1.0;
    let [stays_idle, stays_active] = gamma.map(|[g0, g1, g2]| 1.0 / (1.0 + (-(g0 + t * (g1 + t * g2))).exp()));
    [1.0 - stays_idle, stays_active]
}

/// One day from midnight: whether the user is active at each moment, and the load in cores. Core's sampler does not
/// give out the hidden state, which the experiment counts.
pub(crate) fn day(model: &Model, moments: &[Moment], random: &mut Random) -> (Vec<bool>, Vec<f32>) {
    let parameters = model.parameters();
    let mut state = 0;
    let mut y = parameters.emissions[1][0].c;
    let step = |&moment: &Moment| {
        let next = usize::from(random.random::<f32>() < activation(model, moment)[state]);
        let emission = parameters.emissions[state][next];
        y = emission.c + emission.a * y + emission.s * random.sample::<f32, _>(StandardNormal);
        state = next;
        (state == 1, (y.exp() - parameters.offset).clamp(0.001, parameters.cap.get()))
    };
    moments.iter().map(step).unzip()
}

/// The probability of being active at the last of `coming`, from that of being active now.
pub(crate) fn activity(model: &Model, now: f32, coming: impl Iterator<Item = Moment>) -> f32 {
    coming.fold(now, |active, moment| {
        let [from_idle, from_active] = activation(model, moment);
        (1.0 - active) * from_idle + active * from_active
    })
}
