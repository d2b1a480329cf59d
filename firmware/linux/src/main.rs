//! The controller as a small Linux program, for OpenBMC and SmartNICs.
//! One thread owns the state machine; each connection has a thread that hands it whole messages.

mod listen;
#[cfg(feature = "openbmc")]
mod openbmc;
mod options;
mod pins;
mod wake;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use plimsoll_core::link::{Entry, MAX_MESSAGE};
use plimsoll_core::sampler::Overflow;
use signal_hook::consts::TERM_SIGNALS;

use crate::listen::Arrival;
use crate::options::Options;
use crate::wake::WakeKeeper;

type Controller = plimsoll_core::link::Controller<Vec<Entry>, Box<Overflow>>;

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
    let Some(options) = Options::parse()? else { return Ok(()) };
    if options.only_lower_pins {
        return options.pins.lower();
    }
    let (sender, arrivals) = mpsc::sync_channel(0);
    let listen = |address: &String| {
        listen::start(address, options.standards, sender.clone()).with_context(|| format!("cannot listen on {address}"))
    };
    let bound = options.addresses.iter().map(listen).collect::<Result<Vec<_>>>()?;
    serve(options, &bound, &arrivals)
}

fn serve(options: Options, bound: &[String], arrivals: &Receiver<Arrival>) -> Result<()> {
    let Options { vms, mut pins, state_dir, .. } = options;
    let stop = Arc::new(AtomicBool::new(false));
    for &signal in TERM_SIGNALS {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let mut keeper = state_dir.as_deref().map(WakeKeeper::open).transpose()?;
    #[cfg(feature = "openbmc")]
    let openbmc =
        options.chassis.zip(state_dir).map(|(chassis, folder)| openbmc::start(&chassis, &folder)).transpose()?;
    // Only now, so that a second copy, which cannot listen, leaves the first one's pins alone.
    pins.open()?;
    bound.iter().for_each(|address| println!("listening on {address}"));

    let mut controller = Controller::new(vec![Entry::VACANT; vms.into()], Box::default());
    let micros_since = |start: Instant| start.elapsed().as_micros().try_into().unwrap_or(u32::MAX);
    let mut ticked_at = Instant::now();
    while !stop.load(Ordering::Relaxed) {
        let arrival = arrivals.recv_timeout(if controller.has_work() { Duration::ZERO } else { TICK });
        let power = pins.power();
        #[cfg(feature = "openbmc")]
        let power = openbmc.as_ref().map_or(power, openbmc::OpenBmc::power);
        // Time passes first, so that a new wake delay is not charged for the wait before it.
        let elapsed_ms = ticked_at.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        ticked_at += Duration::from_millis(elapsed_ms.into());
        let levels = controller.tick(elapsed_ms, power);
        pins.set(levels);
        if let Some(keeper) = &mut keeper {
            keeper.follow(&mut controller, power);
        }
        #[cfg(feature = "openbmc")]
        if let (Some(openbmc), Some(keeper)) = (&openbmc, &keeper) {
            openbmc.show(controller.reading(), keeper.wake_time(), levels.power_button())?;
        }

        let start = Instant::now();
        // The connection may have closed before it is answered.
        match arrival {
            Ok(Arrival::Request(request, reply_to)) => {
                let before = controller.wake_delay();
                let reply = controller.handle(&request, &mut [0; MAX_MESSAGE]).map(<[u8]>::to_vec);
                controller.time_request(micros_since(start));
                if let Some(keeper) = keeper.as_mut().filter(|_| controller.wake_delay() != before) {
                    keeper.replace(controller.wake_delay());
                }
                let _ = reply_to.send(reply);
            }
            Ok(Arrival::Reading(reply_to)) => _ = reply_to.send(controller.reading()),
            Ok(Arrival::BadFrame) => controller.count_bad_frame(),
            Ok(Arrival::Closed(address)) => bail!("the serial port has closed: {address}"),
            Err(_) => {}
        }
        if controller.has_work() {
            let start = Instant::now();
            controller.work();
            controller.time_slice(micros_since(start));
        }
    }
    Ok(())
}
