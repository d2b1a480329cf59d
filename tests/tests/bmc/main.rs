//! The controller in the stacks that BMCs have, read by programs that share none of its code.

mod c;
mod client;
mod guest;
mod ipmi;
mod linux;
mod mctp;
mod openbmc;

use std::process::Child;
use std::time::Duration;

use plimsoll_core::filter::Filter;
use plimsoll_core::link::{Reading, State};
use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::{Cores, Probability};
use plimsoll_host::link::{Answer, Host, Link, Reason, Sample, Settings, Vm};
use plimsoll_tests::requests::{largest_model, moment};
use plimsoll_tests::{python, wait_for};
use tokio::runtime::Runtime;

/// A host's agent, with two VMs on 5 cores. Like any other, it holds a serial line until it is dropped.
struct Agent {
    link: Link,
    runtime: Runtime,
    step: u32,
}

impl Agent {
    fn new(address: &str) -> Self {
        let mut host = Host::new(Self::settings());
        for id in ["a", "b"] {
            host.install(id, Vm { model: largest_model(), filter: Filter::new(), cohort: Cohort::NONE, vcpus: 4 })
                .unwrap();
        }
        let link = Link::new(host, Some(address.parse().unwrap())).with_patience(Duration::from_secs(120));
        Self { link, runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(), step: 0 }
    }

    fn settings() -> Settings {
        Settings::new(Cores::saturating(5.0)).with_limit(Probability::saturating(0.1))
    }

    /// Gives both VMs this load, and returns the controller's risk in percent.
    fn step(&mut self, load: f32) -> f64 {
        self.step += 1;
        let samples =
            ["a", "b"].map(|id| Sample { id, demand: Some(Cores::saturating(load)), usage: None, ready: None });
        let step = self.runtime.block_on(self.link.step(moment(self.step), &samples)).unwrap();
        assert!(step.fault.is_none() && self.link.counters().disagreements == 0, "{step:?}");
        let Answer::Known(risk) = step.outlook.answer else { panic!("{step:?}") };
        100.0 * f64::from(risk.corrected().get())
    }

    /// A step whose risk is above the limit of 10 %.
    fn overload(&mut self) -> f64 {
        Some(self.step(3.9)).filter(|&percent| percent > 10.0).expect("the risk is high")
    }

    /// A step whose risk is below it.
    fn calm(&mut self) -> f64 {
        Some(self.step(0.3)).filter(|&percent| percent < 10.0).expect("the risk is low")
    }

    /// Has the controller give up on it after one second, and says nothing more until it has.
    fn fall_silent(&mut self) {
        self.link.host_mut().configure(Self::settings().with_silence_seconds(1));
        self.step += 1;
        assert!(self.runtime.block_on(self.link.observe(moment(self.step), &[])).unwrap().is_none());
        let silent = Answer::Unknown(Reason::HostSilent);
        wait_for("silence", || (self.status().answer == silent).then_some(()));
    }

    fn status(&mut self) -> plimsoll_host::link::Status {
        self.runtime.block_on(self.link.status()).unwrap()
    }

    fn set_wake(&mut self, seconds: Option<u64>) {
        self.runtime.block_on(self.link.set_wake(seconds.map(Duration::from_secs))).unwrap();
    }
}

fn reading(state: State, risk: f32) -> Reading {
    let mut reading = Reading::default();
    (reading.state, reading.risk) = (state, Some(Probability::saturating(risk)));
    reading
}

fn bytes(hex: &str) -> Vec<u8> {
    hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

/// A program that is killed when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Scripts for the fuzz targets' checks: parts of a message in order, with some lost, repeated, strange or noise.
fn scripts() -> impl Iterator<Item = Vec<u8>> {
    use rand::{RngExt, SeedableRng};
    (0..300).map(rand::rngs::Xoshiro256PlusPlus::seed_from_u64).map(|mut random| {
        let (mut script, mut client) = (Vec::new(), 64);
        for part in 0..60_u8 {
            match random.random_range(0..40) {
                0 => {}
                1 => script.extend([client, part, client, part]),
                2 => script.extend([random.random_range(0..0x80), random.random()]),
                3 => client = random.random_range(64..68),
                4 => script.extend([0x80, 12].into_iter().chain((0..12).map(|_| random.random()))),
                _ => script.extend([client, part]),
            }
        }
        script
    })
}
