//! Linux's IPMI driver, as `linux/ipmi.h` declares it: two ioctls on `/dev/ipmi0`, to and from the local BMC.
//! A message is written as in terminal mode: `NetFn << 2`, a sequence number, the command, and then the data.

#![expect(unsafe_code, reason = "the driver is reached only by ioctl")]

use std::ffi::{c_int, c_long, c_short, c_uint};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::Path;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

#[repr(C)]
struct SystemInterface {
    kind: c_int,
    channel: c_short,
    lun: u8,
}

#[repr(C)]
struct Message {
    netfn: u8,
    command: u8,
    length: u16,
    data: *mut u8,
}

#[repr(C)]
struct Request {
    address: *const SystemInterface,
    address_length: c_uint,
    id: c_long,
    message: Message,
}

#[repr(C)]
struct Received {
    kind: c_int,
    address: *mut u8,
    address_length: c_uint,
    id: c_long,
    message: Message,
}

const BMC: SystemInterface = SystemInterface { kind: 0x0C, channel: 0x0F, lun: 0 };
const SEND_COMMAND: libc::Ioctl = libc::_IOR::<Request>(b'i' as u32, 13);
const RECEIVE_MESSAGE_TRUNCATED: libc::Ioctl = libc::_IOWR::<Received>(b'i' as u32, 11);

pub(crate) struct Driver(AsyncFd<File>);

impl Driver {
    pub(crate) fn open(device: &Path) -> io::Result<Self> {
        let explain = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => io::Error::other("there is no such device; load ipmi_si and ipmi_devintf"),
            _ => error,
        };
        let file = File::options().read(true).write(true).open(device).map_err(explain)?;
        // Nothing is queued for a new reader, which only this driver says in so many words.
        match receive(&file, &mut [0; 3]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                // SAFETY: a `File` owns one descriptor, and keeps it open.
                Ok(Self(unsafe { AsyncFd::register_with_interest(file, Interest::READABLE) }?))
            }
            _ => Err(io::Error::other("it is not an IPMI device")),
        }
    }

    pub(crate) fn send(&self, request: &[u8]) -> io::Result<()> {
        let &[function, sequence, command, ref data @ ..] = request else { return Err(ErrorKind::InvalidInput.into()) };
        let length = data.len().try_into().map_err(io::Error::other)?;
        let request = Request {
            address: &BMC,
            address_length: size_of_val(&BMC) as c_uint,
            id: sequence.into(),
            message: Message { netfn: function >> 2, command, length, data: data.as_ptr().cast_mut() },
        };
        // SAFETY: the request has the driver's layout, and the driver only copies from its pointers, which are live.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), SEND_COMMAND, &raw const request) })
    }

    /// Waits for a response, and returns its length.
    pub(crate) async fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.async_io(Interest::READABLE, |file| receive(file, buffer)).await
    }
}

fn receive(file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    let (head, data) = buffer.split_first_chunk_mut().ok_or(ErrorKind::InvalidInput)?;
    let mut address = [0_u8; 40];
    let length = data.len().try_into().unwrap_or(u16::MAX);
    let mut received = Received {
        kind: 0,
        address: address.as_mut_ptr(),
        address_length: address.len() as c_uint,
        id: 0,
        message: Message { netfn: 0, command: 0, length, data: data.as_mut_ptr() },
    };
    // SAFETY: the structure has the driver's layout, and states the true length of both buffers.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), RECEIVE_MESSAGE_TRUNCATED, &raw mut received) })?;
    *head = [received.message.netfn << 2, received.id as u8, received.message.command];
    Ok(head.len() + usize::from(received.message.length.min(length)))
}

fn checked(outcome: c_int) -> io::Result<()> {
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
