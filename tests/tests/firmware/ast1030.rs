//! The AST1030 image under QEMU: the same answers as in process, its pins, and its faults.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

use plimsoll_core::link::{Answer, Header, Reason, Refusal, Reply, Request, Settings};
use plimsoll_core::model::Model;
use plimsoll_core::units::Cores;
use plimsoll_tests::board::Board;
use plimsoll_tests::peer::Peer;
use plimsoll_tests::requests::{commit, install, samples};
use plimsoll_tests::{fleet, wait_for};

use crate::{column, last_hours, shown};

fn model() -> Model {
    Model::cautious(Cores::saturating(4.0))
}

/// A session with a host of 5 cores and two VMs that may each take 4.
fn two_vms(board: &Board) -> Peer {
    let mut peer = Peer::connect(&board.socket());
    peer.hello();
    peer.tell(&Request::Configure(Settings::new(Cores::saturating(5.0))));
    (0..2).for_each(|index| peer.tell(&install(index, model())));
    peer
}

#[test]
#[ignore = "needs QEMU"]
fn risk_and_ready_are_those_computed_in_process_and_the_pins_follow() {
    let (sandbox, board) = (fleet::sandbox(), Board::start());
    assert!(!board.valid() && !board.alert());
    for (host, alert) in [("tight", "yes"), ("roomy", "no")] {
        let command = format!("{} --host {host} --limit 0.02", last_hours());
        let printed = sandbox.run(&format!("{command} --controller {}", board.address())).succeeds();
        assert_eq!(printed, sandbox.run(&command).succeeds());
        assert!(column(&printed, "ready").iter().all(|ready| ready.parse::<f32>().is_ok()));
        assert_eq!(column(&printed, "alert").last(), Some(&alert));
        assert_eq!((board.valid(), board.alert()), (true, alert == "yes"));
        assert_eq!(Some(&&*shown(&board.address(), "risk")), column(&printed, "risk").last());
    }
    assert_eq!(shown(&board.address(), "steps"), "44");
}

#[test]
#[ignore = "needs QEMU"]
fn a_serial_port_serves_as_well_as_a_socket() {
    let (sandbox, board) = (fleet::sandbox(), Board::start());
    let printed = sandbox.run(&format!("{} --controller {}", last_hours(), board.serial_address())).succeeds();
    assert_eq!(printed, sandbox.run(&last_hours()).succeeds());
}

/// Runs `risk` through a relay that passes each byte for the board, with its number, through `meddle`.
fn risk_is_unchanged_by(board: &Board, mut meddle: impl FnMut(usize, u8) -> Vec<u8> + Send) {
    let sandbox = fleet::sandbox();
    let listener = UnixListener::bind(sandbox.path("relay")).unwrap();
    let command = format!("{} --host tight", last_hours());
    let run = thread::scope(|scope| {
        scope.spawn(|| {
            let (host, controller) = (listener.accept().unwrap().0, UnixStream::connect(board.socket()).unwrap());
            thread::scope(|scope| {
                scope.spawn(|| std::io::copy(&mut &controller, &mut &host));
                for (at, byte) in std::io::BufReader::new(&host).bytes().map_while(Result::ok).enumerate() {
                    (&controller).write_all(&meddle(at, byte)).unwrap();
                }
                controller.shutdown(Shutdown::Both).unwrap();
            });
        });
        let run = sandbox.run(&format!("{command} --controller unix:relay --timeout 60s"));
        // Frees the relay if the command never connected.
        let _ = UnixStream::connect(sandbox.path("relay"));
        run
    });
    assert_eq!(run.succeeds(), sandbox.run(&command).succeeds());
}

#[test]
#[ignore = "needs QEMU"]
fn flipped_dropped_and_repeated_bytes_change_nothing() {
    let board = Board::start();
    risk_is_unchanged_by(&board, |at, byte| match at {
        200 => vec![byte ^ 0x10],
        2500 => vec![],
        3500 => vec![byte, byte, 1],
        _ => vec![byte],
    });
    assert_ne!(shown(&board.address(), "bad_frames"), "0");
    assert_eq!((&*shown(&board.address(), "sessions"), &*shown(&board.address(), "steps")), ("1", "22"));
}

#[test]
#[ignore = "needs QEMU"]
fn resets_in_mid_frame_and_a_watchdog_reboot_change_nothing() {
    let (board, mut faults) = (Board::start(), 0);
    risk_is_unchanged_by(&board, |at, byte| {
        match at {
            300 | 2500 => board.reset(),
            6500 => board.crash(),
            _ => return vec![byte],
        }
        faults += 1;
        vec![byte]
    });
    assert_eq!(faults, 3);
}

#[test]
#[ignore = "needs QEMU"]
fn the_watchdog_lowers_the_pins_of_a_crashed_controller() {
    let board = Board::start();
    let mut peer = two_vms(&board);
    peer.step(0, 2, 3.9);
    assert!(board.valid() && board.alert());
    let logged = board.log().len();
    board.crash();
    wait_for("the watchdog", || (board.log().len() > logged).then_some(()));
    assert!(!board.valid() && !board.alert());
    assert_eq!(peer.ask(&commit(1, 2)), Reply::Refused(Refusal::NoSession));
}

#[test]
#[ignore = "needs QEMU"]
fn a_silent_host_becomes_unknown() {
    let board = Board::start();
    let mut peer = two_vms(&board);
    peer.step(0, 2, 3.9);
    assert!(board.valid() && board.alert());
    peer.tell(&Request::Configure(Settings::new(Cores::saturating(5.0)).with_silence_seconds(1)));
    wait_for("the valid pin to fall", || (!board.valid()).then_some(()));
    assert_eq!((peer.status().answer, board.alert()), (Answer::Unknown(Reason::HostSilent), false));
}

#[test]
#[ignore = "needs QEMU"]
fn the_wake_delay_presses_the_button_only_of_a_host_that_is_off() {
    let board = Board::start();
    let mut peer = two_vms(&board);
    peer.tell(&Request::Wake(Some(1)));
    wait_for("the delay to be dropped", || (peer.status().counters.dropped_wakes == 1).then_some(()));
    assert!(peer.status().counters.wakes == 0 && !board.power_button());

    board.set_power_good(false);
    // A press is short, so ask for another until one is seen.
    wait_for("a press", || {
        if peer.status().wake_seconds.is_none() {
            peer.tell(&Request::Wake(Some(1)));
        }
        board.power_button().then_some(())
    });
    wait_for("the release", || (!board.power_button()).then_some(()));

    peer.tell(&Request::Wake(Some(3600)));
    board.reset();
    assert_eq!(peer.status().wake_seconds, None, "as documented, a reset loses the delay");
}

#[test]
#[ignore = "needs QEMU"]
fn bad_requests_get_error_codes_and_leave_the_state_whole() {
    let (board, expected) = (Board::start(), two_vms(&Board::start()).step(0, 2, 1.0));
    let mut peer = two_vms(&board);

    let emission = model().parameters().emissions[0][0];
    let replace = |message: &mut Vec<u8>, old: f32, new: f32| {
        let whole: Vec<u8> =
            [emission.a, emission.b, emission.s].iter().flat_map(|number| number.to_le_bytes()).collect();
        let start = message.windows(whole.len()).position(|bytes| bytes == whole).unwrap();
        let at = start + whole.chunks(4).position(|bytes| bytes == old.to_le_bytes()).unwrap() * 4;
        message[at..at + 4].copy_from_slice(&new.to_le_bytes());
    };
    for (old, new) in [(emission.s, f32::NAN), (emission.s, 0.0), (emission.a, 1.5)] {
        let mut message = peer.next_message(&install(0, model()));
        replace(&mut message, old, new);
        assert_eq!(peer.exchange(&message), Reply::Refused(Refusal::OutOfRange));
    }
    for version in [0, 2] {
        let hello = Request::Hello.encode(Header { version, epoch: 99, sequence: 0 }, &mut [0; _]).to_vec();
        assert_eq!(peer.exchange(&hello), Reply::WrongVersion { oldest: 1, newest: 1 });
    }
    peer.write(&[0x55; 3000]);
    let twice = peer.next_message(&samples(0, 0..2, 1.0));
    assert_eq!([peer.exchange(&twice), peer.exchange(&twice)], [Reply::Done, Reply::Done]);
    assert_eq!(peer.step(0, 2, 1.0), expected);

    (2..256).for_each(|index| peer.tell(&install(index, model())));
    assert_eq!(peer.ask(&install(256, model())), Reply::Refused(Refusal::TableFull));
    peer.tell(&commit(1, 257));
    assert_eq!((peer.status().answer, board.valid()), (Answer::Incomplete, false));
}
