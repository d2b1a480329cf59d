//! Links only if neither core nor a responder can panic: its panic handler calls a function that does not exist,
//! so the optimiser must have proved every panic unreachable. It is never run.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "declares the missing function")]

use core::hint::black_box;

use defmt as _;
use plimsoll_bmc::seal::{Gate, Key};
use plimsoll_bmc::{Backend, Frames, Name, Protocol, ipmi, mctp, pldm};
use plimsoll_core::forecast::{Forecast, Forecaster, Mixture};
use plimsoll_core::link::{Controller, Deframer, Entry, MAX_FRAME, MAX_MESSAGE, Watch, frame};
use plimsoll_core::sampler::{Guest, MAX_STEPS, Overflow};
use plimsoll_core::units::{Cores, Moment};
use plimsoll_portable::Borrowed;

/// A value of which the optimiser knows only the type.
fn any<T>() -> T {
    loop {
        if let Some(value) = black_box(None) {
            return value;
        }
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    // The controller reaches the decoder, the filter, the sampler, the correction and the predictor.
    let controller: &mut Borrowed<'_> = any();
    black_box(Borrowed::new(any(), any()));
    black_box(controller.handle(any(), any::<&mut [u8; MAX_MESSAGE]>()));
    controller.work();
    controller.work_for::<true>(any());
    black_box(controller.tick(any(), any()));
    let _ = black_box(any::<&mut Deframer>().push(any()));
    let _ = black_box(frame(any(), any::<&mut [u8; MAX_FRAME]>()));

    black_box((controller.reading(), controller.wake_delay()));
    controller.restore_wake_delay(any());

    let watch: &mut Watch = any();
    watch.measure(any());
    let _ = black_box((watch.save(any()), watch.restore(any(), any())));
    let smallest: &mut Controller<[Entry; 0], &mut Overflow<MAX_STEPS>, &mut Watch, MAX_STEPS> = any();
    black_box(smallest.handle(any(), any()));
    smallest.work();
    black_box(smallest.tick(any(), any()));

    black_box(any::<&mut Gate>().before(controller).handle(any(), any()));
    black_box((Key::from_hex(any()), Name::new(any())));
    let sensor: &mut pldm::Sensor = any();
    black_box((sensor.record(any(), any(), any(), any()), sensor.read(any())));

    // Each protocol reaches its parsers and its responder.
    let protocols: [&mut dyn Protocol; 3] =
        [any::<&mut Frames>(), any::<&mut ipmi::Terminal>(), any::<&mut mctp::Serial>()];
    for protocol in black_box(protocols) {
        black_box((protocol.push(any(), controller), protocol.unsent()));
        protocol.sent(any());
    }
    black_box(any::<&mut ipmi::Responder>().respond(any(), any(), any(), controller, any()));
    black_box(any::<&mut mctp::Responder>().respond(any(), controller, any()));
    black_box(any::<&mut mctp::Endpoint>().receive(any(), controller));
    black_box(any::<&mut mctp::Endpoint>().next_packet(any()));

    let (guest, now, active): (Guest<'_>, Moment, Cores) = any();
    let mixture = Mixture::new(guest.model, guest.filter, now);
    black_box((mixture.quantile(any()), mixture.above(active)));
    any::<&mut Forecaster<2>>().forecast::<false>(guest, any(), now, active, any::<&mut [Forecast]>());

    // The budget check sets this once, to see the gate fail.
    #[cfg(planted_panic)]
    black_box(any::<&[u8]>()[any::<usize>()]);
    loop {
        cortex_m::asm::wfi();
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn plimsoll_core_can_panic() -> !;
    }
    plimsoll_core_can_panic()
}
