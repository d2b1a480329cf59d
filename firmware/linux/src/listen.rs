//! Listens on a socket or a serial port, and speaks a protocol on each byte stream.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_bmc::seal::{Gate, Key};
use plimsoll_bmc::{Backend, Frames, Protocol};
use plimsoll_core::link::{MAX_FRAME, MAX_MESSAGE, Reading, Utilization};
use serial2::SerialPort;

use crate::options::Options;
use crate::standards::Standards;

const MAX_CONNECTIONS: usize = 32;

/// A host that loses power never hangs up. One that is only quiet connects again.
const IDLE: Duration = Duration::from_secs(3600);

/// A connection that has not shown the key by then gives its place up.
const STRANGER: Duration = Duration::from_secs(10);

pub(crate) enum Arrival {
    /// A message, and where its reply goes.
    Request(Vec<u8>, Sender<Option<Vec<u8>>>),
    Reading(Sender<Reading>),
    BadFrame,
    Measured(Utilization),
    /// The serial port at this address has closed.
    Closed(String),
}

type NewProtocol = fn(Standards) -> Box<dyn Protocol>;

/// One connection's way to the controller's thread. If that has ended, so is this program about to.
#[derive(Clone)]
struct Line {
    arrivals: SyncSender<Arrival>,
    standards: Standards,
    protocol: NewProtocol,
}

impl Line {
    fn ask<T>(&self, question: impl FnOnce(Sender<T>) -> Arrival) -> Option<T> {
        let (answer_to, answers) = mpsc::channel();
        self.arrivals.send(question(answer_to)).ok()?;
        answers.recv().ok()
    }
}

impl Backend for Line {
    fn handle<'a>(&mut self, message: &[u8], buffer: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        let reply = self.ask(|reply_to| Arrival::Request(message.into(), reply_to))??;
        let buffer = &mut buffer[..reply.len()];
        buffer.copy_from_slice(&reply);
        Some(buffer)
    }

    fn reading(&mut self) -> Reading {
        self.ask(Arrival::Reading).unwrap_or_default()
    }

    fn count_bad_frame(&mut self) {
        let _ = self.arrivals.send(Arrival::BadFrame);
    }
}

/// Starts listening, and returns the address with any port filled in.
pub(crate) fn start(address: &str, options: &Options, arrivals: SyncSender<Arrival>) -> Result<String> {
    let (prefix, protocol): (_, NewProtocol) = match address.split_at_checked(5) {
        Some((prefix @ "ipmi+", _)) => (prefix, Standards::ipmi),
        Some((prefix @ "mctp+", _)) => (prefix, Standards::mctp),
        _ => ("", |_| Box::new(Frames::new())),
    };
    let standards = options.standards;
    let mut line = Line { arrivals, standards, protocol };
    match address[prefix.len()..].split_once(':') {
        Some(("tcp", place)) => {
            let (socket, key_file) = place.split_once(",key=").context(
                "over TCP the link needs a shared key: make one with `openssl rand -hex 32`, and add ,key=FILE",
            )?;
            let key = read_key(key_file).with_context(|| format!("cannot use the key in {key_file}"))?;
            let listener = TcpListener::bind(socket)?;
            let bound = listener.local_addr()?;
            accept_from(line, move || {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(STRANGER))?;
                stream.set_write_timeout(Some(STRANGER))?;
                let mut seed = [0; _];
                getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
                Ok((stream, Some(Gate::new(key.clone(), seed))))
            });
            return Ok(format!("{prefix}tcp:{bound},key={key_file}"));
        }
        Some(("unix", path)) => {
            let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
            if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
                fs::remove_file(path)?;
            }
            // The umask keeps everyone else out from the first moment.
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, fs::Permissions::from_mode(if options.group_access { 0o660 } else { 0o600 }))?;
            accept_from(line, move || Ok((listener.accept()?.0, None)));
        }
        Some(("serial", port)) => {
            let (device, baud) = port.rsplit_once('@').unwrap_or((port, "115200"));
            let baud: u32 = baud.parse().ok().with_context(|| format!("`{baud}` is not a baud rate"))?;
            let mut port = SerialPort::open(device, baud)?;
            port.set_read_timeout(IDLE)?;
            let closed = Arrival::Closed(address.into());
            thread::spawn(move || {
                let mut protocol = protocol(standards);
                while converse(&mut port, &mut *protocol, &mut line, None)
                    .is_err_and(|e| e.kind() == ErrorKind::TimedOut)
                {}
                line.arrivals.send(closed)
            });
        }
        _ => bail!(
            "it is not unix:PATH, tcp:HOST:PORT,key=FILE or serial:DEVICE[@BAUD], with or without ipmi+ or mctp+ before it"
        ),
    }
    Ok(address.to_owned())
}

fn read_key(path: &str) -> Result<Key> {
    ensure!(fs::metadata(path)?.permissions().mode() & 0o007 == 0, "any user may read or change it: use chmod 600");
    Key::from_hex(&fs::read(path)?).context("it is not 64 hexadecimal digits, as `openssl rand -hex 32` prints")
}

fn accept_from<S: Read + Write + Send + 'static>(
    line: Line,
    accept: impl Fn() -> io::Result<(S, Option<Gate>)> + Send + 'static,
) {
    let connections = Arc::new(());
    thread::spawn(move || {
        loop {
            match accept() {
                Ok(_) if Arc::strong_count(&connections) > MAX_CONNECTIONS => {}
                Ok((mut stream, gate)) => {
                    let counted = Arc::clone(&connections);
                    let mut line = line.clone();
                    thread::spawn(move || {
                        let _ = converse(&mut stream, &mut *(line.protocol)(line.standards), &mut line, gate);
                        drop(counted);
                    });
                }
                Err(error) => {
                    eprintln!("warning: cannot accept a connection: {error}");
                    thread::sleep(Duration::from_secs(1));
                }
            }
        }
    });
}

/// Serves one stream until it ends or falls idle. With a `gate`, only sealed messages reach the controller.
fn converse(
    stream: &mut (impl Read + Write),
    protocol: &mut dyn Protocol,
    line: &mut Line,
    mut gate: Option<Gate>,
) -> io::Result<()> {
    let mut bytes = [0; MAX_FRAME];
    let mut deadline = Instant::now() + STRANGER;
    loop {
        let length = match stream.read(&mut bytes) {
            Ok(0) => return Ok(()),
            // A socket's timeout has this kind.
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => 0,
            read => read?,
        };
        for &byte in &bytes[..length] {
            match &mut gate {
                Some(gate) => protocol.push(byte, &mut gate.before(line)),
                None => protocol.push(byte, line),
            };
            while let unsent @ [_, ..] = protocol.unsent() {
                stream.write_all(unsent)?;
                let length = unsent.len();
                protocol.sent(length);
            }
        }
        if length > 0 && gate.as_ref().is_none_or(Gate::is_trusted) {
            deadline = Instant::now() + IDLE;
        } else if Instant::now() > deadline {
            return Ok(());
        }
    }
}
