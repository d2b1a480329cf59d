//! What must hold for any bytes that reach a BMC's responders. The fuzz targets call these for minutes, and the `bmc`
//! suite for a moment. So that the fuzz targets can use this file, it needs nothing but core and the responders.

use std::sync::LazyLock;

use plimsoll_bmc::ipmi::chunk::{self, Place};
use plimsoll_bmc::ipmi::{MIN_RESPONSE, Terminal, completion, terminal};
use plimsoll_bmc::mctp::packet::{self, Assembler, Packet, Route};
use plimsoll_bmc::mctp::{Endpoint, Serial, serial, vendor};
use plimsoll_bmc::seal::{self, Channel, Gate, Greeting, Key};
use plimsoll_bmc::{Backend, EXAMPLE_ENTERPRISE, Protocol, checksum, ipmi, mctp};
use plimsoll_core::link::{MAX_MESSAGE, Reading};

/// Stands in for a controller: it keeps every message, and replies with the same bytes.
#[derive(Default)]
pub struct Echo {
    pub reading: Reading,
    pub messages: Vec<Vec<u8>>,
    pub bad_frames: usize,
}

impl Backend for Echo {
    fn handle<'a>(&mut self, message: &[u8], reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        self.messages.push(message.into());
        let reply = reply.get_mut(..message.len())?;
        reply.copy_from_slice(message);
        Some(reply)
    }

    fn reading(&mut self) -> Reading {
        self.reading
    }

    fn count_bad_frame(&mut self) {
        self.bad_frames += 1;
    }
}

/// What a protocol sends in answer to these bytes.
pub fn converse(protocol: &mut dyn Protocol, backend: &mut dyn Backend, bytes: &[u8]) -> Vec<u8> {
    let mut sent = Vec::new();
    for &byte in bytes {
        protocol.push(byte, backend);
        while let [byte, ..] = *protocol.unsent() {
            sent.push(byte);
            protocol.sent(1);
        }
    }
    sent
}

/// Two clients' messages: one just longer than a chunk or packet, and one in which a packet's number comes round again.
static MESSAGES: LazyLock<[Vec<u8>; 2]> =
    LazyLock::new(|| [(0..70).collect(), (0..400).map(|at| (at * 7 / 3) as u8).collect()]);

/// A script's steps. Each is a choice and a number, and if the choice's top bit is set, that many bytes.
fn steps(mut script: &[u8]) -> impl Iterator<Item = (usize, usize, Option<&[u8]>)> {
    std::iter::from_fn(move || {
        let (&[choice, number], rest) = script.split_first_chunk()?;
        let bytes;
        (bytes, script) = rest.split_at(if choice < 0x80 { 0 } else { rest.len().min(number.into()) });
        Some((usize::from(choice & 0x7F), number.into(), (choice >= 0x80).then_some(bytes)))
    })
}

const ENTERPRISE: [u8; 3] = chunk::enterprise_bytes(EXAMPLE_ENTERPRISE);

/// The data of the IPMI requests that write a message.
pub fn chunks(message: &[u8]) -> Vec<Vec<u8>> {
    let checked = [message, &checksum::of(message)].concat();
    let chunk = |(offset, bytes): (usize, &[u8])| {
        [&ENTERPRISE[..], &Place { offset, last: offset + bytes.len() == checked.len() }.bytes(), bytes].concat()
    };
    (0..).step_by(56).zip(checked.chunks(56)).map(chunk).collect()
}

/// However two clients' chunks are lost, repeated and mixed, the controller sees only their whole messages. After any
/// requests at all, a message still makes the round trip. Returns how many messages the script got through.
pub fn ipmi(script: &[u8]) -> usize {
    static CHUNKS: LazyLock<[Vec<Vec<u8>>; 2]> = LazyLock::new(|| MESSAGES.each_ref().map(|message| chunks(message)));
    let (mut responder, mut echo) = (ipmi::Responder::new(EXAMPLE_ENTERPRISE, 1), Echo::default());
    let (messages, chunks, mut is_forged) = (&*MESSAGES, &*CHUNKS, false);
    for (choice, number, bytes) in steps(script) {
        let (netfn, command, data) = match bytes {
            None => (chunk::NETFN, chunk::WRITE, &chunks[choice % 2][number % chunks[choice % 2].len()][..]),
            Some([netfn, command, data @ ..]) => (*netfn, *command, data),
            Some(_) => continue,
        };
        is_forged |= bytes.is_some() && netfn == chunk::NETFN;
        let mut room = vec![0; 2 * choice];
        let response = responder.respond(netfn, command, data, &mut echo, &mut room);
        assert!(matches!(response, [completion::OK, ..] | [_]) || choice == 0);
    }
    assert!(is_forged || echo.messages.iter().all(|message| messages.contains(message)));
    let through = echo.messages.len();

    let mut ask = |command, data: &[u8]| {
        let response = responder.respond(chunk::NETFN, command, data, &mut echo, &mut [0; MIN_RESPONSE]).to_vec();
        assert_eq!((response[0], &response[1..4]), (completion::OK, &ENTERPRISE[..]));
        Place::split(&response[4..]).map(|(place, bytes)| (place.last, bytes.to_vec()))
    };
    let first = chunks[0].iter().filter_map(|chunk| ask(chunk::WRITE, chunk)).collect::<Vec<_>>().pop();
    let (mut is_last, mut reply) = first.expect("the last chunk is answered");
    while !is_last {
        let place = Place { offset: reply.len(), last: false }.bytes();
        let next = ask(chunk::READ, &[&ENTERPRISE[..], &place].concat()).expect("there is a chunk");
        is_last = next.0;
        reply.extend(next.1);
    }
    assert_eq!(checksum::verified(&reply), Some(&messages[0][..]));
    through
}

/// Whatever noise came before, terminal mode answers the next line, and all that it sends is whole lines.
pub fn ipmi_terminal(noise: &[u8]) {
    let mut terminal = Terminal::new(ipmi::Responder::new(EXAMPLE_ENTERPRISE, 1), noise.len());
    let sent = converse(&mut terminal, &mut Echo::default(), &[noise, b"[10 fc 2d 01]\r\n"].concat());
    assert!(sent.ends_with(b"[14FC2D0000E0C0]\r\n"));
    let mut reader = terminal::LineReader::new();
    assert!(sent.iter().all(|&byte| reader.push(byte).is_none_or(|line| line.is_ok_and(|line| line.len() > 3))));
}

/// The packets that carry an MCTP message from endpoint `source`.
pub fn packets(source: u8, message: &[u8]) -> Vec<Vec<u8>> {
    let route = Route { destination: mctp::NULL_EID, source, is_request: true, tag: 1 };
    (0..).map_while(|index| packet::write(route, message, index, &mut [0; _]).map(<[u8]>::to_vec)).collect()
}

/// A message of the link as a vendor message.
pub fn wrapped(message: &[u8]) -> Vec<u8> {
    vendor::wrap(EXAMPLE_ENTERPRISE, message, &mut [0; _]).expect("it fits").to_vec()
}

/// The whole response, if any, that an endpoint has to send.
pub fn response(endpoint: &mut Endpoint) -> Option<Vec<u8>> {
    let (mut assembler, mut whole) = (Assembler::new(), None);
    while let Some(bytes) = endpoint.next_packet(&mut [0; _]) {
        assert_eq!(whole, None, "nothing follows the last packet");
        let joined = assembler.push(Packet::read(bytes).expect("it is a packet"));
        whole = joined.map(|message| message.expect("the packets are in order").to_vec());
    }
    whole
}

/// As [`ipmi()`], for the packets of MCTP, and its control and PLDM messages.
pub fn mctp(script: &[u8]) -> usize {
    // Either client may use the other's id and tag.
    static PACKETS: LazyLock<[Vec<Vec<u8>>; 4]> =
        LazyLock::new(|| [(8, 0), (8, 1), (9, 0), (9, 1)].map(|(source, at)| packets(source, &wrapped(&MESSAGES[at]))));
    let mut endpoint = Endpoint::new(mctp::Responder::new(EXAMPLE_ENTERPRISE, [7; 16]));
    let (messages, mut echo, mut is_forged) = (&*MESSAGES, Echo::default(), false);
    for (choice, number, bytes) in steps(script) {
        let packets = &PACKETS[choice % 4];
        is_forged |= bytes.is_some_and(|bytes| matches!(bytes.get(4), Some(0x7F | 0xFF)));
        endpoint.receive(bytes.unwrap_or(&packets[number % packets.len()]), &mut echo);
        response(&mut endpoint);
    }
    assert!(is_forged || echo.messages.iter().all(|message| messages.contains(message)));
    let through = echo.messages.len();

    for packet in &PACKETS[0] {
        endpoint.receive(packet, &mut echo);
    }
    let response = response(&mut endpoint).expect("the message is answered");
    assert_eq!(vendor::unwrap(EXAMPLE_ENTERPRISE, &response), Some(&messages[0][..]));
    through
}

/// Whatever noise came before, MCTP serial answers a request that is sent twice. Any packet survives its frame.
pub fn mctp_serial(noise: &[u8]) {
    let frame = |packet: &[u8]| serial::frame(packet, &mut [0; _]).expect("it fits").to_vec();
    let mut port = Serial::new(mctp::Responder::new(EXAMPLE_ENTERPRISE, [7; 16]));
    let get_types = frame(&[0x01, 0x00, 0x08, 0xCD, 0x00, 0x81, 0x05]);
    let sent = converse(&mut port, &mut Echo::default(), &[noise, &get_types, &get_types].concat());
    let mut deframer = serial::Deframer::new();
    let mut unframe = |bytes: &[u8]| {
        let packets = bytes.iter().filter_map(|&byte| Some(deframer.push(byte)?.expect("it is whole").to_vec()));
        packets.collect::<Vec<_>>().pop()
    };
    assert!(unframe(&sent).is_some_and(|packet| packet.ends_with(&[0x05, 0x00, 0x03, 0x00, 0x01, 0x7F])));
    if let packet @ [_, ..] = &noise[..noise.len().min(packet::MAX_PACKET)] {
        assert_eq!(unframe(&frame(packet)).as_deref(), Some(packet));
    }
}

/// The host's end of a new session with `gate`.
fn greet(gate: &mut Gate, key: &Key, nonce: u8) -> Channel {
    let greeting = Greeting::new([nonce; 16]);
    let mut reply = [0; MAX_MESSAGE];
    let answer = gate.before(&mut Echo::default()).handle(&greeting.message(), &mut reply).expect("it is answered");
    greeting.complete(key, answer).expect("the key is the same")
}

/// However the host's sealed messages are held back, repeated, changed or made up, the controller sees only those that
/// the host sealed, each at most once and in order, and no reply but its own is opened. A new greeting always works.
/// Returns how many messages the script got through.
pub fn sealed(script: &[u8]) -> usize {
    let key = Key::new([7; 32]);
    let mut gate = Gate::new(key.clone(), [0; 16]);
    let mut channel = greet(&mut gate, &key, 0);
    let mut echo = Echo::default();
    let mut recorded = vec![Greeting::new([0; 16]).message().to_vec()];
    let seal = |channel: &mut Channel, number: usize| {
        let mut buffer = [1; MAX_MESSAGE];
        buffer[1..5].copy_from_slice(&(number as u32).to_be_bytes());
        channel.seal(&mut buffer, 10).expect("it fits").to_vec()
    };
    for (choice, number, bytes) in steps(script) {
        let mut message = match choice % 8 {
            0 => recorded[number % recorded.len()].clone(),
            1 => {
                channel = greet(&mut gate, &key, number as u8);
                continue;
            }
            2 => Vec::new(),
            _ => seal(&mut channel, recorded.len()),
        };
        recorded.push(message.clone());
        if let Some(bytes) = bytes {
            let _ = (Key::from_hex(bytes), Greeting::new([0; 16]).complete(&key, bytes));
            assert_eq!(channel.open(bytes), None);
            message.splice(..bytes.len().min(message.len()), bytes.iter().copied());
        }
        let reply = gate.before(&mut echo).handle(&message, &mut [0; MAX_MESSAGE]).map(Vec::from);
        if let Some(reply) = reply {
            assert!(channel.open(&reply).is_none_or(|opened| Some(opened) == echo.messages.last().map(Vec::as_slice)));
            recorded.push(reply);
        }
    }
    let is_the_hosts = |message: &Vec<u8>| {
        recorded.iter().any(|sealed| sealed.len() == message.len() + seal::OVERHEAD && sealed.starts_with(message))
    };
    assert!(echo.messages.iter().all(is_the_hosts) && echo.messages.is_sorted_by(|earlier, later| earlier < later));
    let through = echo.messages.len();

    let mut channel = greet(&mut gate, &key, 0);
    let mut reply = [0; MAX_MESSAGE];
    let reply = gate.before(&mut echo).handle(&seal(&mut channel, 0), &mut reply).expect("it is answered");
    assert_eq!(channel.open(reply), Some(&[1, 0, 0, 0, 0, 1, 1, 1, 1, 1][..]));
    through
}
