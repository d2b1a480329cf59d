//! The IPMI responder: its sensor's bytes, its chunks, and `ipmitool` over terminal mode.

use std::os::fd::AsRawFd;
use std::process::Command;

use plimsoll_bmc::EXAMPLE_ENTERPRISE;
use plimsoll_bmc::ipmi::{Responder, Terminal};
use plimsoll_core::link::{MAX_MESSAGE, State};
use plimsoll_tests::linux::{Daemon, tcp};
use plimsoll_tests::responders::{self, Echo, chunks, converse};
use plimsoll_tests::{Run, Sandbox};

use crate::{Agent, bytes, reading, scripts};

fn responder() -> Responder {
    Responder::new(EXAMPLE_ENTERPRISE, 1)
}

/// The sensor's value, status and upper non-critical threshold, in what `ipmitool sensor` has printed.
pub(crate) fn sensor_row(printed: &str) -> (Option<f64>, &str, &str) {
    let row = printed.lines().find(|line| line.starts_with("Overflow Risk")).unwrap_or_else(|| panic!("{printed}"));
    let cells: Vec<_> = row.split('|').map(str::trim).collect();
    assert_eq!(cells[2], "percent");
    (cells[1].parse().ok(), cells[3], cells[7])
}

/// Whether a value is the nearest step of 0.4 % to a risk.
pub(crate) fn shows(value: Option<f64>, percent: f64) -> bool {
    value.is_some_and(|value| (value - percent).abs() <= 0.201)
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn the_record_and_the_readings_keep_their_bytes() {
    let ask = |reading, request: &str| {
        let (request, mut echo) = (bytes(request), Echo { reading, ..Echo::default() });
        responder().respond(request[0], request[1], &request[2..], &mut echo, &mut [0; 64]).to_vec()
    };
    let record = "01 00 51 01 38 20 00 01 07 01 7f 44 0b 01 80 10 80 10 08 00 01 00 00 00 04 00 00 00 00 f0 00 00 00 00 \
                  fa 00 00 00 0c 00 00 00 00 00 00 00 00 cd";
    let whole = [&[0, 0xFF, 0xFF][..], &bytes(record), b"Overflow Risk"].concat();
    assert_eq!(ask(Default::default(), "0a 23 00 00 00 00 00 ff"), whole);
    for (reading, request, response) in [
        (Default::default(), "04 2d 01", "00 00 e0 c0"),
        (reading(State::Normal, 0.0332), "04 2d 01", "00 08 c0 c0"),
        (reading(State::Alert, 0.376), "04 2d 01", "00 5e c0 c8"),
        (reading(State::Alert, 1.0), "04 2d 01", "00 fa c0 c8"),
        (Default::default(), "04 27 01", "00 08 00 00 00 0c 00 00"),
        (Default::default(), "04 2d 02", "cb"),
        (Default::default(), "04 2d", "c7"),
        (Default::default(), "0a 23 00 00 02 00 00 ff", "cb"),
        (Default::default(), "00 02 00", "c1"),
        (Default::default(), "2e 01 57 01 00 00 80", "c1"),
    ] {
        assert_eq!(ask(reading, request), bytes(response), "{request}");
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_lost_repeated_reordered_or_oversized_chunk_is_an_error_and_the_next_message_arrives() {
    let (message, longest, oversized) = (vec![7; 200], vec![8; MAX_MESSAGE], vec![9; MAX_MESSAGE + 1]);
    let (whole, stranger) = (chunks(&message), chunks(&[6; 200]));
    let of = |order: &[usize]| order.iter().map(|&at| whole[at].clone()).collect::<Vec<_>>();
    for (faulty, code) in [
        (of(&[0, 1, 3]), 0xC9),
        (of(&[0, 1, 1]), 0xC9),
        (of(&[0, 2]), 0xC9),
        (chunks(&oversized), 0xC8),
        ([&whole[..2], &stranger[2..]].concat(), 0xCC),
    ] {
        let (mut responder, mut echo) = (responder(), Echo::default());
        let mut last_code = |chunks: &[Vec<u8>]| {
            let codes = chunks.iter().map(|chunk| responder.respond(0x2E, 1, chunk, &mut echo, &mut [0; 64])[0]);
            codes.collect::<Vec<_>>().pop().unwrap()
        };
        assert_eq!((last_code(&faulty), last_code(&chunks(&longest))), (code, 0));
        assert_eq!((&echo.messages[..], echo.bad_frames), (std::slice::from_ref(&longest), 1));
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn any_chunks_and_any_noise_are_recovered_from() {
    assert!(scripts().map(|script| responders::ipmi(&script)).sum::<usize>() > 1000);
    scripts().for_each(|noise| responders::ipmi_terminal(&noise));
    let (overlong, mut echo) = (format!("[102d{}]", "00".repeat(272)), Echo::default());
    for line in ["[10 00 2d 0]", "[10 00 2d 0g]", "[10 00]", "[14 00 2d 01]", &overlong] {
        assert_eq!(converse(&mut Terminal::new(responder(), 64), &mut echo, line.as_bytes()), [0_u8; 0], "{line}");
    }
    assert_eq!(echo.bad_frames, 5);
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn ipmitool_reads_the_risk_and_then_that_the_host_is_silent() {
    // Two terminals, joined back to back like a null-modem cable.
    let [(left, ours), (right, theirs)] = [(); 2].map(|()| serial2::SerialPort::pair().unwrap());
    for (from, to) in [(&left, &right), (&right, &left)] {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        from.set_read_timeout(std::time::Duration::from_secs(600)).unwrap();
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    }
    let [ours_path, theirs_path] =
        [&ours, &theirs].map(|port| std::fs::read_link(format!("/proc/self/fd/{}", port.as_raw_fd())).unwrap());
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &format!("{} ipmi+serial:{}", tcp(&sandbox), ours_path.display()));
    let sensors = || {
        let device = format!("{}:115200", theirs_path.display());
        Run::of(Command::new("ipmitool").args(["-I", "serial-terminal", "-D", &device, "sensor"])).succeeds()
    };
    assert_eq!(sensor_row(&sensors()).0, None);
    let mut agent = Agent::new(&daemon.address);
    for (percent, printed, status) in [(agent.overload(), sensors(), "nc"), (agent.calm(), sensors(), "ok")] {
        let row = sensor_row(&printed);
        assert!(shows(row.0, percent) && (row.1, row.2) == (status, "10.000"), "{percent}: {printed}");
    }
    agent.fall_silent();
    assert_eq!(sensor_row(&sensors()), (None, "na", "10.000"));
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_device_that_is_not_a_bmc_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("notes", "keep me");
    sandbox.run("controller ipmi:absent").fails_with("load ipmi_si and ipmi_devintf");
    sandbox.run("controller ipmi:notes").fails_with("not an IPMI device");
    let daemon = Daemon::start(&sandbox, "ipmi+unix:link --enterprise 49871");
    sandbox.run(&format!("controller {} --timeout 2s", daemon.address)).fails_with("another `enterprise=` number");
    assert_eq!(sandbox.read("notes"), "keep me");
}
