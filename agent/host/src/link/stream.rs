//! The wire to a controller: a Unix socket, TCP, a serial port or the IPMI driver. All of the link's waiting is here.

use std::io;
use std::time::Duration;

use plimsoll_bmc::seal::Key;
use plimsoll_core::link::MAX_FRAME;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_serial::SerialPortBuilderExt;

use crate::link::address::{Address, Carrier, Port};
use crate::link::ipmi_driver::Driver;

/// What the client needs of a byte stream. Tests supply a faulty one, on which no time passes.
pub(crate) trait Wire {
    fn carrier(&self) -> Carrier;
    /// The key that messages are sealed with, if they are.
    fn key(&self) -> io::Result<Option<Key>>;
    /// Connects, unless it is connected. Says whether it did.
    async fn open(&mut self) -> io::Result<bool>;
    fn close(&mut self);
    /// Sends a frame, and starts the wait for its reply.
    async fn send(&mut self, frame: &[u8]) -> io::Result<()>;
    /// Returns the number of bytes read, or zero once the wait is over.
    async fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    async fn pause(&mut self, duration: Duration);
}

/// How long a reply may take before its request is sent again, beyond the time on a serial line.
pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(500);

const CONNECT_WITHIN: Duration = Duration::from_secs(3);

trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

enum Connection {
    Bytes(Box<dyn Duplex>),
    /// Each write and each read is one whole IPMI message.
    Ipmi(Driver),
}

impl Connection {
    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Bytes(stream) => stream.write_all(bytes).await,
            Self::Ipmi(driver) => driver.send(bytes),
        }
    }

    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Bytes(stream) => stream.read(buffer).await,
            Self::Ipmi(driver) => driver.receive(buffer).await,
        }
    }
}

pub(crate) struct Stream {
    address: Address,
    connection: Option<Connection>,
    deadline: Instant,
}

impl Stream {
    pub(crate) fn new(address: Address) -> Self {
        Self { address, connection: None, deadline: Instant::now() }
    }

    fn connection(&mut self) -> io::Result<&mut Connection> {
        self.connection.as_mut().ok_or(io::ErrorKind::NotConnected.into())
    }

    /// How long the longest frame is under way.
    fn time_on_the_line(&self) -> Duration {
        match self.address.port {
            Port::Serial { baud, .. } => Duration::from_secs(10 * MAX_FRAME as u64) / baud.max(1),
            // The driver queues a request behind those of other programs.
            Port::IpmiDriver(_) => Duration::from_secs(1),
            _ => Duration::ZERO,
        }
    }
}

async fn connect(port: &Port) -> io::Result<Connection> {
    Ok(Connection::Bytes(match port {
        Port::Unix(path) => Box::new(UnixStream::connect(path).await?),
        Port::Tcp { socket, .. } => {
            let stream = TcpStream::connect(socket).await?;
            stream.set_nodelay(true)?;
            Box::new(stream)
        }
        Port::Serial { device, baud } => Box::new(tokio_serial::new(device, *baud).open_native_async()?),
        Port::IpmiDriver(device) => return Driver::open(device).map(Connection::Ipmi),
    }))
}

impl Wire for Stream {
    fn carrier(&self) -> Carrier {
        self.address.carrier
    }

    fn key(&self) -> io::Result<Option<Key>> {
        self.address.key()
    }

    async fn open(&mut self) -> io::Result<bool> {
        let closed = self.connection.is_none();
        if closed {
            self.connection = Some(timeout(CONNECT_WITHIN, connect(&self.address.port)).await??);
        }
        Ok(closed)
    }

    fn close(&mut self) {
        self.connection = None;
    }

    async fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        self.deadline = Instant::now() + RETRY_AFTER + self.time_on_the_line();
        // A peer that takes no bytes is as silent as one that gives none.
        timeout_at(self.deadline, self.connection()?.write(frame)).await.unwrap_or(Ok(()))
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A read that is ready beats an expired timer, so a peer that babbles could otherwise hold us for ever.
        if Instant::now() >= self.deadline {
            return Ok(0);
        }
        match timeout_at(self.deadline, self.connection()?.read(buffer)).await {
            Ok(Ok(0)) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it hung up")),
            Ok(read) => read,
            Err(_) => Ok(0),
        }
    }

    async fn pause(&mut self, duration: Duration) {
        sleep(duration).await;
    }
}
