//! Listens on a socket or a serial port, and turns each byte stream into whole messages.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender, SyncSender};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use plimsoll_core::link::{Deframer, MAX_FRAME, frame};
use serial2::SerialPort;

const MAX_CONNECTIONS: usize = 32;

/// A host that loses power never hangs up. One that is only quiet connects again.
const IDLE: Duration = Duration::from_secs(3600);

pub(crate) enum Arrival {
    /// A message, and where its reply goes.
    Request(Vec<u8>, Sender<Option<Vec<u8>>>),
    BadFrame,
}

/// Starts listening, and returns the address with any port filled in.
pub(crate) fn start(address: &str, arrivals: SyncSender<Arrival>) -> Result<String> {
    match address.split_once(':') {
        Some(("tcp", socket)) => {
            let listener = TcpListener::bind(socket)?;
            let bound = listener.local_addr()?;
            if !bound.ip().is_loopback() {
                eprintln!("warning: whoever can reach {bound} can drive this controller");
            }
            accept_from(arrivals, move || {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                stream.set_read_timeout(Some(IDLE))?;
                stream.set_write_timeout(Some(IDLE))?;
                Ok(stream)
            });
            return Ok(format!("tcp:{bound}"));
        }
        Some(("unix", path)) => {
            let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
            if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path)?;
            accept_from(arrivals, move || Ok(listener.accept()?.0));
        }
        Some(("serial", port)) => {
            let (device, baud) = port.rsplit_once('@').unwrap_or((port, "115200"));
            let baud: u32 = baud.parse().ok().with_context(|| format!("`{baud}` is not a baud rate"))?;
            let mut port = SerialPort::open(device, baud)?;
            port.set_read_timeout(IDLE)?;
            thread::spawn(
                move || while converse(&mut port, &arrivals).is_err_and(|e| e.kind() == ErrorKind::TimedOut) {},
            );
        }
        _ => bail!("it is not unix:PATH, tcp:HOST:PORT or serial:DEVICE[@BAUD]"),
    }
    Ok(address.to_owned())
}

fn accept_from<S: Read + Write + Send + 'static>(
    arrivals: SyncSender<Arrival>,
    accept: impl Fn() -> io::Result<S> + Send + 'static,
) {
    let arrivals = Arc::new(arrivals);
    thread::spawn(move || {
        loop {
            match accept() {
                Ok(_) if Arc::strong_count(&arrivals) > MAX_CONNECTIONS => {}
                Ok(mut stream) => {
                    let arrivals = Arc::clone(&arrivals);
                    thread::spawn(move || converse(&mut stream, &arrivals));
                }
                Err(error) => {
                    eprintln!("warning: cannot accept a connection: {error}");
                    thread::sleep(Duration::from_secs(1));
                }
            }
        }
    });
}

fn converse(stream: &mut (impl Read + Write), arrivals: &SyncSender<Arrival>) -> io::Result<()> {
    let (mut deframer, mut bytes) = (Deframer::new(), [0; MAX_FRAME]);
    let (reply_to, replies) = mpsc::channel();
    loop {
        let length = match stream.read(&mut bytes) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => read?,
        };
        for &byte in &bytes[..length] {
            match deframer.push(byte) {
                None => {}
                Some(Err(_)) => arrivals.send(Arrival::BadFrame).map_err(io::Error::other)?,
                Some(Ok(request)) => {
                    arrivals.send(Arrival::Request(request.to_vec(), reply_to.clone())).map_err(io::Error::other)?;
                    if let Some(reply) = replies.recv().map_err(io::Error::other)? {
                        stream.write_all(frame(&reply, &mut [0; MAX_FRAME]).map_err(io::Error::other)?)?;
                    }
                }
            }
        }
    }
}
