//! Who may use the Linux program's link: its own user on a socket, and over TCP whoever has the key.

use std::fs::{self, Permissions};
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use plimsoll_bmc::seal::{Channel, Greeting, Key};
use plimsoll_core::link::{Deframer, Header, MAX_FRAME, MAX_MESSAGE, Refusal, Reply, Request, frame};
use plimsoll_tests::linux::{Daemon, key_file, program, tcp};
use plimsoll_tests::peer::Peer;
use plimsoll_tests::{Run, Sandbox, fleet, python};

const REFUSED: Reply = Reply::Refused(Refusal::BadSeal);

/// A controller that can wake its host, and its `HOST:PORT`.
fn controller(sandbox: &Sandbox) -> (Daemon, String) {
    sandbox.write("button", "");
    sandbox.write("good", "1\n");
    let daemon = Daemon::start(sandbox, &format!("{} --power-button button --power-good good", tcp(sandbox)));
    let socket = daemon.address["tcp:".len()..].split(',').next().unwrap().to_owned();
    (daemon, socket)
}

fn wake_seconds(sandbox: &Sandbox, daemon: &Daemon) -> String {
    let csv = sandbox.run(&format!("controller {} --format csv", daemon.address)).succeeds();
    csv.lines().find_map(|line| line.strip_prefix("wake_seconds,")).unwrap().into()
}

/// A host that has the key, and shows its sealed messages.
struct Host {
    peer: Peer<TcpStream>,
    channel: Channel,
    greeting: Greeting,
}

impl Host {
    fn connect(socket: &str) -> Self {
        let mut peer = Peer::over(TcpStream::connect(socket).unwrap());
        let greeting = Greeting::new([3; 16]);
        let channel = greeting.complete(&Key::new([7; 32]), &peer.round_trip(&greeting.message())).unwrap();
        Self { peer, channel, greeting }
    }

    fn seal(&mut self, request: &Request) -> Vec<u8> {
        let message = self.peer.next_message(request);
        let mut buffer = [0; MAX_MESSAGE];
        buffer[..message.len()].copy_from_slice(&message);
        self.channel.seal(&mut buffer, message.len()).unwrap().into()
    }

    fn is_obeyed(&mut self, sealed: &[u8]) -> bool {
        let reply = self.peer.round_trip(sealed);
        let reply = self.channel.open(&reply).and_then(Header::of_reply).and_then(|(_, body)| Reply::decode(body));
        matches!(reply, Some(Reply::Done | Reply::Welcome { .. }))
    }

    fn tell(&mut self, request: &Request) -> Vec<u8> {
        let sealed = self.seal(request);
        assert!(self.is_obeyed(&sealed));
        sealed
    }
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_wrong_key_or_none_is_refused_and_the_right_one_then_works() {
    let sandbox = Sandbox::new();
    let (daemon, socket) = controller(&sandbox);
    let wrong = key_file(&sandbox, 8);
    sandbox.run(&format!("controller tcp:{socket},key={wrong}")).fails_with("the controller has another key");
    sandbox.run(&format!("controller tcp:{socket}")).fails_with("needs the controller's key");
    let mut keyless = Peer::over(TcpStream::connect(&socket).unwrap());
    for request in [Request::Hello, Request::Wake(Some(600)), Request::Status] {
        assert_eq!(keyless.ask(&request), REFUSED);
    }
    assert_eq!(wake_seconds(&sandbox, &daemon), "none");
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_replayed_message_is_refused_on_its_own_connection_and_on_any_other() {
    let sandbox = Sandbox::new();
    let (daemon, socket) = controller(&sandbox);
    let mut host = Host::connect(&socket);
    let recorded = [host.tell(&Request::Hello), host.tell(&Request::Wake(Some(600)))];
    assert_ne!(wake_seconds(&sandbox, &daemon), "none");
    assert_eq!(host.peer.exchange(&recorded[1]), REFUSED);
    host.tell(&Request::Wake(None));

    // With the host's session out of the way, the recording would be obeyed if only its seal held.
    host.peer.header.epoch += 1;
    host.tell(&Request::Hello);
    let mut other = Peer::over(TcpStream::connect(&socket).unwrap());
    other.round_trip(&host.greeting.message());
    for sealed in &recorded {
        assert_eq!([host.peer.exchange(sealed), other.exchange(sealed)], [REFUSED; 2]);
    }
    assert_eq!(wake_seconds(&sandbox, &daemon), "none");
    host.tell(&Request::Wake(Some(600)));
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_changed_byte_is_refused_wherever_it_is() {
    let sandbox = Sandbox::new();
    let (daemon, socket) = controller(&sandbox);
    let mut host = Host::connect(&socket);
    host.tell(&Request::Hello);
    let sealed = host.seal(&Request::Wake(Some(600)));
    for at in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed[at] ^= 2;
        assert_eq!(host.peer.exchange(&changed), REFUSED, "byte {at}");
    }
    assert_eq!(wake_seconds(&sandbox, &daemon), "none");
    assert!(host.is_obeyed(&sealed));
}

/// Passes messages on in new frames, so that no checksum shows that every `nth` was changed, or followed by an old one.
fn meddle(from: &TcpStream, mut to: &TcpStream, nth: usize) {
    let mut deframer = Deframer::new();
    let mut seen: Vec<Vec<u8>> = Vec::new();
    for byte in BufReader::new(from).bytes().map_while(Result::ok) {
        let Some(Ok(message)) = deframer.push(byte) else { continue };
        seen.push(message.into());
        let mut passed = vec![message.to_vec()];
        match seen.len() % (2 * nth) {
            0 => passed[0][10] ^= 1,
            rest if rest == nth => passed.push(seen[seen.len() - 2].clone()),
            _ => {}
        }
        for message in passed {
            let _ = to.write_all(frame(&message, &mut [0; MAX_FRAME]).unwrap());
        }
    }
    let _ = to.shutdown(std::net::Shutdown::Both);
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn through_a_relay_that_changes_and_repeats_messages_the_rows_are_still_right() {
    let sandbox = fleet::sandbox();
    let (daemon, socket) = controller(&sandbox);
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = daemon.address.replace(&socket, &relay.local_addr().unwrap().to_string());
    thread::spawn(move || {
        let ends = [relay.accept().unwrap().0, TcpStream::connect(socket).unwrap()];
        ends.iter().for_each(|end| end.set_nodelay(true).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| meddle(&ends[0], &ends[1], 13));
            meddle(&ends[1], &ends[0], 17);
        });
    });
    let command = format!("risk {} --from {} --host tight --format csv", fleet::FILES, fleet::UNSEEN);
    let rows = sandbox.run(&format!("{command} --timeout 60s --controller {address}")).succeeds();
    assert_eq!(rows, sandbox.run(&command).succeeds());
    let status = sandbox.run(&format!("controller {} --format csv", daemon.address)).succeeds();
    assert!(status.contains("bad_frames,") && !status.contains("bad_frames,0\n"), "{status}");
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_host_written_from_the_docs_is_let_in() {
    let sandbox = Sandbox::new();
    let (daemon, socket) = controller(&sandbox);
    Run::of(python("sealed.py").args([&socket, &key_file(&sandbox, 7)])).succeeds();
    assert_ne!(wake_seconds(&sandbox, &daemon), "none");
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn tcp_is_served_only_with_a_key_that_is_private() {
    let sandbox = Sandbox::new();
    let listen = |address: &str| Run::of(&mut program(&sandbox, address));
    listen("tcp:127.0.0.1:0").fails_with("needs a shared key");
    listen("ipmi+tcp:127.0.0.1:0").fails_with("needs a shared key");
    let key = key_file(&sandbox, 7);
    fs::write(&key, "hunter2").unwrap();
    listen(&format!("tcp:127.0.0.1:0,key={key}")).fails_with("not 64 hexadecimal digits");
    fs::set_permissions(key_file(&sandbox, 7), Permissions::from_mode(0o644)).unwrap();
    listen(&format!("tcp:127.0.0.1:0,key={key}")).fails_with("chmod 600");
    sandbox.write("agent.toml", format!("controller = 'tcp:127.0.0.1:1,key={key}'"));
    sandbox.run("agent --check --config agent.toml").fails_with("chmod 600");
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_socket_is_its_users_alone_unless_the_group_is_let_in() {
    let sandbox = Sandbox::new();
    for (arguments, mode) in [("unix:link", 0o600), ("ipmi+unix:link --group-access", 0o660)] {
        let _daemon = Daemon::start(&sandbox, arguments);
        assert_eq!(fs::metadata(sandbox.path("link")).unwrap().permissions().mode() & 0o777, mode);
    }
}
