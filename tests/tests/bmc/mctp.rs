//! MCTP and PLDM: the frozen bytes of discovery, packets out of place, and pymctp against the AST1030 image.

use std::process::Command;

use plimsoll_bmc::EXAMPLE_ENTERPRISE;
use plimsoll_bmc::mctp::{Endpoint, Responder, Serial};
use plimsoll_core::link::{MAX_MESSAGE, State};
use plimsoll_tests::board::{Board, Image};
use plimsoll_tests::responders::{self, Echo, converse, packets, response, wrapped};
use plimsoll_tests::{Run, Sandbox, root};

use crate::{Agent, bytes, python, reading, scripts};

fn responder() -> Responder {
    Responder::new(EXAMPLE_ENTERPRISE, [0; 16])
}

/// The published frames of the BMC, and those of the controller.
pub(crate) fn vectors() -> [Vec<u8>; 2] {
    let text = std::fs::read_to_string(root().join("docs/mctp-vectors-1.txt")).unwrap();
    ['>', '<'].map(|side| text.lines().filter_map(|line| line.strip_prefix(side)).flat_map(bytes).collect())
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn the_image_answers_discovery_with_the_published_bytes() {
    let (board, [requests, responses]) = (Board::running(Image::Mctp), vectors());
    let mut peer = board.peer();
    peer.write(&requests);
    assert!(responses.len() > 700);
    for (at, &expected) in responses.iter().enumerate() {
        assert_eq!(peer.read_until(Some), expected, "byte {at}");
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_known_reading_keeps_its_bytes() {
    let (mut port, mut echo) = (Serial::new(responder()), Echo::default());
    converse(&mut port, &mut echo, &bytes("7e 01 09 01 00 08 c9 00 81 01 00 09 a7 6d 7e"));
    echo.reading = reading(State::Normal, 0.0332);
    assert_eq!(
        converse(&mut port, &mut echo, &bytes("7e 01 0b 01 09 08 c8 01 81 02 11 01 00 00 59 53 7e")),
        bytes("7e 01 11 01 08 09 c0 01 01 02 11 00 02 00 00 01 01 01 4c 01 ea 62 7e")
    );
    for (state, states_and_value) in [(State::Alert, "08 01 08 10 27"), (State::Normal, "01 08 01 10 27")] {
        echo.reading = reading(state, 1.0);
        let response =
            port.responder().respond(&bytes("01 81 02 11 01 00 00"), &mut echo, &mut [0; _]).unwrap().to_vec();
        assert_eq!(response[8..], bytes(states_and_value));
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_lost_repeated_reordered_or_oversized_packet_drops_its_message_and_the_next_arrives() {
    let (message, longest): (Vec<u8>, _) = ((0..400).map(|at| (at % 251) as u8).collect(), vec![8; MAX_MESSAGE]);
    let whole = packets(8, &wrapped(&message));
    let of = |order: &[usize]| order.iter().map(|&at| whole[at].clone()).collect::<Vec<_>>();
    let mut too_wide = whole.clone();
    too_wide[2].push(0);
    for faulty in [
        of(&[1, 2, 3, 4, 5, 6]),
        of(&[0, 1, 3, 4, 5, 6]),
        of(&[0, 1, 1, 2, 3, 4, 5, 6]),
        of(&[0, 2, 1, 3, 4, 5, 6]),
        // Two bits of sequence cannot see these two, which are left to the checksum.
        of(&[0, 5, 6]),
        of(&[0, 5, 2, 3, 4, 1, 6]),
        too_wide,
        packets(8, &[&wrapped(&longest)[..], &[0]].concat()),
    ] {
        let (mut endpoint, mut echo) = (Endpoint::new(responder()), Echo::default());
        let mut send = |packets: Vec<Vec<u8>>| {
            packets.iter().for_each(|packet| _ = endpoint.receive(packet, &mut echo));
            response(&mut endpoint)
        };
        assert_eq!([send(faulty), send(packets(8, &wrapped(&longest)))], [None, Some(wrapped(&longest))]);
        assert!(echo.messages.len() == 1 && echo.bad_frames > 0);
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn the_sensor_is_read_in_the_middle_of_a_long_message() {
    let (mut endpoint, mut echo, message) = (Endpoint::new(responder()), Echo::default(), wrapped(&[7; 200]));
    for packet in packets(8, &message) {
        endpoint.receive(&packets(10, &bytes("01 81 02 11 01 00 00"))[0], &mut echo);
        assert_eq!(response(&mut endpoint), Some(bytes("01 01 02 11 00 02 02 00 00 00 00 00 00")));
        endpoint.receive(&packet, &mut echo);
    }
    assert_eq!(response(&mut endpoint), Some(message));
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn what_is_not_a_request_for_this_endpoint_gets_no_response() {
    // For endpoint 33; a response; without the request bit; a datagram; another vendor; another type; version 2.
    let strangers = ["01 21 08 c8 00 81 02", "01 00 08 c0 00 81 02", "01 00 08 c8 00 01 02", "01 00 08 c8 00 c1 02"];
    for packet in
        strangers.into_iter().chain(["01 00 08 c8 7f 00 00 01 57 01", "01 00 08 c8 04 00", "02 00 08 c8 00 81 02"])
    {
        let mut endpoint = Endpoint::new(responder());
        endpoint.receive(&bytes(packet), &mut Echo::default());
        assert_eq!(response(&mut endpoint), None, "{packet}");
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn any_packets_and_any_noise_are_recovered_from() {
    assert!(scripts().map(|script| responders::mctp(&script)).sum::<usize>() > 1000);
    for (count, noise) in (0..=255).cycle().zip(scripts()) {
        responders::mctp_serial(&[&[0x7E, 0x01, count], &noise[..]].concat());
    }
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn pymctp_reads_the_risk_and_then_that_the_host_is_silent() {
    let board = Board::running(Image::Mctp);
    // A frame of no bytes, and then noise.
    board.peer().write(&[&[0x7E, 0x01, 0x00][..], &[0x55; 600]].concat());
    let address = board.serial_address();
    let read = || Run::of(python("pldm_peer.py").arg(address.split_once(':').unwrap().1)).succeeds();

    let percent = Agent::new(&address).overload();
    let discovered = "eid 9\nuuid deadbeef-504c-8000-8000-10300badcafe\ntypes [0, 1, 127]\nenterprise 32473\n";
    assert_eq!(read(), format!("{discovered}sensor ENABLED UPPERWARNING {}\n", (100.0 * percent).round()));
    assert!(board.valid() && board.alert());

    let mut agent = Agent::new(&format!("{address},eid=9"));
    agent.calm();
    agent.fall_silent();
    drop(agent);
    assert_eq!(read(), format!("{discovered}sensor UNAVAILABLE UNKNOWN 0\n"));
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn each_image_tells_the_boot_rom_its_size_and_runs_from_that_many_bytes() {
    for image in [Image::Frames, Image::Mctp] {
        let sandbox = Sandbox::new();
        let mut objcopy = Command::new("arm-linux-gnueabihf-objcopy");
        Run::of(objcopy.args(["-O", "binary"]).arg(image.path()).arg(sandbox.path("flash"))).succeeds();
        let flash = std::fs::read(sandbox.path("flash")).unwrap();
        let size = u32::try_from(flash.len()).unwrap();
        assert_eq!(flash[0x400..0x420], [0, 0, size, 0, 0, 0, 0, 0].map(u32::to_le_bytes).concat());
        assert_eq!(Board::flashed(image, &sandbox.path("flash")).peer().hello(), 256);
    }
}
