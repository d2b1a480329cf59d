//! The host agent, end to end: the binary, the kernel's `/proc`, libvirt, the firmware under QEMU, and Prometheus.

mod faults;
mod host;
mod serving;
mod shipping;

use plimsoll_tests::agent::StandIns;
