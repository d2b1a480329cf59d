//! The controller as a small Linux program, for OpenBMC and SmartNICs.
//! One thread owns the state machine; each connection has a thread that hands it whole messages.

mod listen;
mod pins;

use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use plimsoll_core::link::{Controller, Entry, MAX_MESSAGE};
use plimsoll_core::sampler::Overflow;

use crate::listen::Arrival;
use crate::pins::PinFiles;

const USAGE: &str = "\
usage: plimsoll-linux [ADDRESS] [OPTIONS]

  ADDRESS              unix:PATH, tcp:HOST:PORT or serial:DEVICE[@BAUD] [default: tcp:127.0.0.1:7430]
  --vms N              how many VMs to have room for [default: 256]
  --alert FILE         gets 1 while risk is above the limit, else 0
  --valid FILE         gets 1 while the risk is known
  --power-button FILE  gets 1 while the host's power button is pressed
  --power-good FILE    reads 0 while the host is off

Each FILE must exist, as /sys/class/gpio/gpioN/value does. The link has no authentication.";

const TICK: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let (mut address, mut vms, mut pins) = (None, 256_u16, PinFiles::default());
    let mut arguments = lexopt::Parser::from_env();
    while let Some(argument) = arguments.next()? {
        match argument {
            Value(value) if address.is_none() => address = Some(value.string()?),
            Long("vms") => vms = arguments.value()?.parse().ok().context("--vms takes a number up to 65535")?,
            Long("alert") => pins.alert = Some(arguments.value()?.into()),
            Long("valid") => pins.valid = Some(arguments.value()?.into()),
            Long("power-button") => pins.power_button = Some(arguments.value()?.into()),
            Long("power-good") => pins.power_good = Some(arguments.value()?.into()),
            Short('h') | Long("help") => {
                println!("{USAGE}");
                return Ok(());
            }
            Short('V') | Long("version") => {
                println!("plimsoll-linux {}", env!("CARGO_PKG_VERSION"));
                return Ok(());
            }
            _ => bail!("{}\n\n{USAGE}", argument.unexpected()),
        }
    }
    ensure!(pins.power_button.is_some() == pins.power_good.is_some(), "--power-button and --power-good go together");
    let address = address.as_deref().unwrap_or("tcp:127.0.0.1:7430");
    let (sender, arrivals) = mpsc::sync_channel(0);
    let bound = listen::start(address, sender).with_context(|| format!("cannot listen on {address}"))?;
    // Only now, so that a second copy, which cannot listen, leaves the first one's pins alone.
    pins.open()?;
    println!("listening on {bound}");
    serve(vms, &arrivals, pins)
}

fn serve(vms: u16, arrivals: &Receiver<Arrival>, mut pins: PinFiles) -> Result<()> {
    let mut controller = Controller::new(vec![Entry::VACANT; vms.into()], Box::<Overflow>::default());
    let micros_since = |start: Instant| start.elapsed().as_micros().try_into().unwrap_or(u32::MAX);
    let mut ticked_at = Instant::now();
    loop {
        let arrival = arrivals.recv_timeout(if controller.has_work() { Duration::ZERO } else { TICK });
        // Time passes first, so that a new wake delay is not charged for the wait before it.
        let elapsed_ms = ticked_at.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        ticked_at += Duration::from_millis(elapsed_ms.into());
        pins.set(controller.tick(elapsed_ms, pins.power()));

        let start = Instant::now();
        match arrival {
            Ok(Arrival::Request(request, reply_to)) => {
                let reply = controller.handle(&request, &mut [0; MAX_MESSAGE]).map(<[u8]>::to_vec);
                controller.time_request(micros_since(start));
                // The connection may have closed meanwhile.
                let _ = reply_to.send(reply);
            }
            Ok(Arrival::BadFrame) => controller.count_bad_frame(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                pins.set(Default::default());
                bail!("the serial port has closed");
            }
        }
        if controller.has_work() {
            let start = Instant::now();
            controller.work();
            controller.time_slice(micros_since(start));
        }
    }
}
