//! Listens on a socket or a serial port, and speaks a protocol on each byte stream.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use plimsoll_bmc::{Backend, Frames, Protocol, ipmi, mctp};
use plimsoll_core::link::{MAX_FRAME, MAX_MESSAGE, Reading};
use serial2::SerialPort;

const MAX_CONNECTIONS: usize = 32;

/// A host that loses power never hangs up. One that is only quiet connects again.
const IDLE: Duration = Duration::from_secs(3600);

pub(crate) enum Arrival {
    /// A message, and where its reply goes.
    Request(Vec<u8>, Sender<Option<Vec<u8>>>),
    Reading(Sender<Reading>),
    BadFrame,
    /// The serial port at this address has closed.
    Closed(String),
}

/// How the standards that carry the link are set up.
#[derive(Clone, Copy)]
pub(crate) struct Standards {
    pub(crate) enterprise: u32,
    pub(crate) ipmi_response_size: usize,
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
pub(crate) fn start(address: &str, standards: Standards, arrivals: SyncSender<Arrival>) -> Result<String> {
    let (prefix, protocol): (_, NewProtocol) = match address.split_at_checked(5) {
        Some((prefix @ "ipmi+", _)) => (prefix, |Standards { enterprise, ipmi_response_size }| {
            Box::new(ipmi::Terminal::new(ipmi::Responder::new(enterprise, 1), ipmi_response_size))
        }),
        Some((prefix @ "mctp+", _)) => {
            (prefix, |standards| Box::new(mctp::Serial::new(mctp::Responder::new(standards.enterprise, [0; 16]))))
        }
        _ => ("", |_| Box::new(Frames::new())),
    };
    let mut line = Line { arrivals, standards, protocol };
    match address[prefix.len()..].split_once(':') {
        Some(("tcp", socket)) => {
            let listener = TcpListener::bind(socket)?;
            let bound = listener.local_addr()?;
            if !bound.ip().is_loopback() {
                eprintln!("warning: whoever can reach {bound} can drive this controller");
            }
            accept_from(line, move || {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(IDLE))?;
                stream.set_write_timeout(Some(IDLE))?;
                Ok(stream)
            });
            return Ok(format!("{prefix}tcp:{bound}"));
        }
        Some(("unix", path)) => {
            let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
            if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path)?;
            accept_from(line, move || Ok(listener.accept()?.0));
        }
        Some(("serial", port)) => {
            let (device, baud) = port.rsplit_once('@').unwrap_or((port, "115200"));
            let baud: u32 = baud.parse().ok().with_context(|| format!("`{baud}` is not a baud rate"))?;
            let mut port = SerialPort::open(device, baud)?;
            port.set_read_timeout(IDLE)?;
            let closed = Arrival::Closed(address.into());
            thread::spawn(move || {
                let mut protocol = protocol(standards);
                while converse(&mut port, &mut *protocol, &mut line).is_err_and(|e| e.kind() == ErrorKind::TimedOut) {}
                line.arrivals.send(closed)
            });
        }
        _ => bail!(
            "it is not unix:PATH, tcp:HOST:PORT or serial:DEVICE[@BAUD], with or without ipmi+ or mctp+ before it"
        ),
    }
    Ok(address.to_owned())
}

fn accept_from<S: Read + Write + Send + 'static>(line: Line, accept: impl Fn() -> io::Result<S> + Send + 'static) {
    let connections = Arc::new(());
    thread::spawn(move || {
        loop {
            match accept() {
                Ok(_) if Arc::strong_count(&connections) > MAX_CONNECTIONS => {}
                Ok(mut stream) => {
                    let (counted, mut line) = (Arc::clone(&connections), line.clone());
                    thread::spawn(move || {
                        let _ = converse(&mut stream, &mut *(line.protocol)(line.standards), &mut line);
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

fn converse(stream: &mut (impl Read + Write), protocol: &mut dyn Protocol, line: &mut Line) -> io::Result<()> {
    let mut bytes = [0; MAX_FRAME];
    loop {
        let length = match stream.read(&mut bytes) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => read?,
        };
        for &byte in &bytes[..length] {
            protocol.push(byte, line);
            while let unsent @ [_, ..] = protocol.unsent() {
                stream.write_all(unsent)?;
                let length = unsent.len();
                protocol.sent(length);
            }
        }
    }
}
