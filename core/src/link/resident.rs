//! A VM as a controller keeps it, and a reader of its bytes that fits a small stack.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Refusal;
use super::envelope::take;
use super::extension::Parts;
use crate::contention::Recent;
use crate::filter::{Filter, Memory};
use crate::model::{Emission, Factors, Model, Noise, Parameters, Reaction, Response, Rhythm, Trail};
use crate::sampler::Cohort;
use crate::units::Cores;

/// All that a controller keeps of one VM. It is its own snapshot, together with its [extension](Resident::extension).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resident {
    /// The [`vm_key`](crate::sampler::vm_key) of its id.
    pub key: u64,
    /// Its number of vCPUs.
    pub vcpus: u32,
    /// The VMs that it bursts with.
    pub cohort: Cohort,
    /// Its model.
    pub model: Model,
    /// Its filter.
    pub filter: Filter,
    /// Its recent usage and Ready.
    pub recent: Recent,
}

/// A place to read a model into. It is all zeros, which take no room in flash.
const NO_PARAMETERS: Parameters = Parameters {
    states: 0,
    offset: 0.0,
    cap: Cores::ZERO,
    level_rate: 0.0,
    noise: Noise::Normal,
    adaptive: false,
    emissions: [[Emission { c: 0.0, a: 0.0, b: 0.0, s: 0.0 }; _]; _],
    rhythm: Rhythm::Constant([[0.0; _]; _]),
};

impl Resident {
    /// A place to read a VM into. Its model is not valid.
    // As a constant it would be copied whole out of flash.
    #[inline(always)]
    pub(super) const fn blank() -> Self {
        let model = Model { parameters: NO_PARAMETERS, response: None };
        Self { key: 0, vcpus: 0, cohort: Cohort::NONE, model, filter: Filter::new(), recent: Recent::new() }
    }

    /// Writes what `Deserialize` would give into a `blank` VM, which is only asked for once the bytes are known to be
    /// good. Serde copies the model at each level of nesting, for many KiB of stack.
    #[inline(always)]
    pub(super) fn read<'a>(bytes: &[u8], blank: impl FnOnce() -> &'a mut Self) -> Result<(), Refusal> {
        let mut input = Input(bytes);
        let (key, vcpus, cohort) = input.next()?;
        let mut raw = NO_PARAMETERS;
        input.parameters(&mut raw)?;
        let memory = Some(input.next::<Memory>()?).filter(Memory::is_valid).ok_or(Refusal::OutOfRange)?;
        let recent = input.next()?;
        if !input.0.is_empty() {
            return Err(Refusal::Malformed);
        }
        Model::check(&raw).map_err(|_| Refusal::OutOfRange)?;
        let vm = blank();
        (vm.key, vm.vcpus, vm.cohort, vm.recent) = (key, vcpus, cohort, recent);
        vm.model.parameters = raw;
        vm.filter.memory = memory;
        Ok(())
    }

    /// Takes the extension in `bytes`, or stays as it is.
    #[inline(never)]
    pub(super) fn read_extension(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let mut input = Input(bytes);
        let response = Response { span: input.next()?, drift: input.next()?, reactions: [[Reaction::UNUSED; _]; _] };
        let mut parts = Parts { response, trail: None };
        for Reaction { emission, log_odds, centre, odds } in parts.response.reactions.as_flattened_mut() {
            (*emission, *log_odds) = (input.next()?, input.next()?);
            input.fill(centre)?;
            input.fill(odds)?;
        }
        if input.next()? {
            let Trail { samples, hourly, lately } = parts.trail.insert(Trail::new(0.0));
            input.fill(samples.as_flattened_mut())?;
            input.fill(hourly)?;
            *lately = input.next()?;
        }
        if !input.0.is_empty() {
            return Err(Refusal::Malformed);
        }
        parts.is_valid().then(|| parts.add_to(self)).ok_or(Refusal::OutOfRange)
    }
}

/// The bytes that are still to be read.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    #[inline(never)]
    fn next<T: DeserializeOwned>(&mut self) -> Result<T, Refusal> {
        let value;
        (value, self.0) = take(self.0)?;
        Ok(value)
    }

    // Inlined, each use would be unrolled.
    #[inline(never)]
    fn fill<T: DeserializeOwned>(&mut self, places: &mut [T]) -> Result<(), Refusal> {
        places.iter_mut().try_for_each(|place| self.next().map(|value| *place = value))
    }

    #[inline(never)]
    fn parameters(&mut self, raw: &mut Parameters) -> Result<(), Refusal> {
        (raw.states, raw.offset, raw.cap, raw.level_rate, raw.noise, raw.adaptive) = self.next()?;
        self.fill(raw.emissions.as_flattened_mut())?;
        raw.rhythm = match self.next::<u32>()? {
            0 => Rhythm::Constant(Default::default()),
            1 => Rhythm::Quadratic(Default::default()),
            2 => Rhythm::Learned {
                odds: Default::default(),
                threshold: 0.0,
                up: Factors::default(),
                down: Factors::default(),
            },
            _ => return Err(Refusal::OutOfRange),
        };
        match &mut raw.rhythm {
            Rhythm::Constant(odds) => self.fill(odds.as_flattened_mut()),
            Rhythm::Quadratic(gamma) => self.fill(gamma.as_flattened_mut()),
            Rhythm::Learned { odds, threshold, up, down } => {
                self.fill(odds.as_flattened_mut())?;
                *threshold = self.next()?;
                [up, down].into_iter().flat_map(Factors::tables_mut).try_for_each(|table| self.fill(table))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::MAX_MESSAGE;

    fn both_readers_agree(bytes: &[u8]) -> Option<Resident> {
        let mut read = None;
        let outcome = Resident::read(bytes, || read.insert(Resident::blank()));
        let plain = take(bytes).ok().and_then(|(vm, rest)| rest.is_empty().then_some(vm));
        assert_eq!((read, outcome.is_ok()), (plain, plain.is_some()));
        read
    }

    #[test]
    fn the_reader_equals_serde_on_whole_cut_and_spoilt_bytes() {
        let odds = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]];
        let mut factors = [Factors::default(); 2];
        let cells = factors.iter_mut().flat_map(Factors::tables_mut).flatten();
        cells.zip((-100..=100).cycle()).for_each(|(cell, value)| *cell = value);
        let learned = Rhythm::Learned { odds, threshold: 0.5, up: factors[0], down: factors[1] };
        for rhythm in [Rhythm::Constant(odds), Rhythm::Quadratic([odds[0], odds[1]]), learned] {
            let model = Parameters { rhythm, ..*Model::cautious(Cores::MAX).parameters() }.try_into().unwrap();
            let (cohort, filter, recent) = (Cohort::new(300, 0.5), Filter::new(), Recent::new());
            let vm = Resident { key: u64::MAX, vcpus: 4, cohort, model, filter, recent };
            let mut buffer = [0; MAX_MESSAGE];
            let length = postcard::to_slice(&vm, &mut buffer).unwrap().len();
            for at in 0..length + 2 {
                assert_eq!(both_readers_agree(&buffer[..at]), (at == length).then_some(vm));
                for flip in [0x01, 0x7f, 0x80] {
                    let mut spoilt = buffer;
                    spoilt[at] ^= flip;
                    both_readers_agree(&spoilt[..length]);
                }
            }
        }
    }
}
