//! The command line.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use plimsoll_bmc::EXAMPLE_ENTERPRISE;
use plimsoll_bmc::ipmi::{MAX_DATA, MAX_ENTERPRISE, MIN_RESPONSE};

use crate::listen::Standards;
use crate::pins::PinFiles;

const USAGE: &str = "\
usage: plimsoll-linux [ADDRESS]... [OPTIONS]

  ADDRESS              unix:PATH, tcp:HOST:PORT or serial:DEVICE[@BAUD] [default: tcp:127.0.0.1:7430]
                       With ipmi+ before it, it speaks IPMI's terminal mode there; with mctp+, MCTP serial.
  --vms N              how many VMs to have room for [default: 256]
  --alert FILE         gets 1 while risk is above the limit, else 0
  --valid FILE         gets 1 while the risk is known
  --power-button FILE  gets 1 while the host's power button is pressed
  --power-good FILE    reads 0 while the host is off
  --lower-pins         only write 0 to those files, and end
  --state-dir FOLDER   keep the wake time here, so that it outlives a restart
  --openbmc CHASSIS    show the risk on D-Bus as a sensor of this inventory path, and wake the host through OpenBMC
  --enterprise N       the IANA number under which IPMI and MCTP carry the link [default: 32473]
  --ipmi-size BYTES    the longest IPMI response, with its completion code [default: 62]

Each FILE must exist, as /sys/class/gpio/gpioN/value does.
The link has no authentication: keep it off the management LAN.";

pub(crate) struct Options {
    pub(crate) addresses: Vec<String>,
    pub(crate) vms: u16,
    pub(crate) pins: PinFiles,
    pub(crate) only_lower_pins: bool,
    pub(crate) state_dir: Option<PathBuf>,
    #[cfg_attr(not(feature = "openbmc"), expect(dead_code, reason = "it is only refused"))]
    pub(crate) chassis: Option<String>,
    pub(crate) standards: Standards,
}

impl Options {
    /// None once the help or the version has been printed.
    pub(crate) fn parse() -> Result<Option<Self>> {
        let (mut addresses, mut vms, mut pins) = (Vec::new(), 256, PinFiles::default());
        let (mut only_lower_pins, mut state_dir, mut chassis) = (false, None, None);
        let (mut enterprise, mut ipmi_response_size) = (EXAMPLE_ENTERPRISE, 62);
        let mut arguments = lexopt::Parser::from_env();
        while let Some(argument) = arguments.next()? {
            match argument {
                Value(value) => addresses.push(value.string()?),
                Long("vms") => vms = arguments.value()?.parse().ok().context("--vms takes a number up to 65535")?,
                Long("alert") => pins.alert = Some(arguments.value()?.into()),
                Long("valid") => pins.valid = Some(arguments.value()?.into()),
                Long("power-button") => pins.power_button = Some(arguments.value()?.into()),
                Long("power-good") => pins.power_good = Some(arguments.value()?.into()),
                Long("lower-pins") => only_lower_pins = true,
                Long("state-dir") => state_dir = Some(arguments.value()?.into()),
                Long("openbmc") => chassis = Some(arguments.value()?.string()?),
                Long("enterprise") => {
                    let number = arguments.value()?.parse().ok().filter(|&number| number <= MAX_ENTERPRISE);
                    enterprise =
                        number.with_context(|| format!("--enterprise takes a number up to {MAX_ENTERPRISE}"))?;
                }
                Long("ipmi-size") => {
                    let size = arguments.value()?.parse().ok().filter(|size| (MIN_RESPONSE..=MAX_DATA).contains(size));
                    ipmi_response_size =
                        size.with_context(|| format!("--ipmi-size takes a number from {MIN_RESPONSE} to {MAX_DATA}"))?;
                }
                Short('h') | Long("help") => {
                    println!("{USAGE}");
                    return Ok(None);
                }
                Short('V') | Long("version") => {
                    println!("plimsoll-linux {}", env!("CARGO_PKG_VERSION"));
                    return Ok(None);
                }
                _ => bail!("{}\n\n{USAGE}", argument.unexpected()),
            }
        }
        ensure!(
            pins.power_button.is_some() == pins.power_good.is_some(),
            "--power-button and --power-good go together"
        );
        if chassis.is_some() {
            ensure!(cfg!(feature = "openbmc"), "--openbmc needs a build with `--features openbmc`");
            ensure!(pins.power_good.is_none(), "with --openbmc, OpenBMC owns the power pins: leave them out");
            ensure!(state_dir.is_some(), "--openbmc needs --state-dir, to know its own schedule after a restart");
        }
        if addresses.is_empty() {
            addresses.push("tcp:127.0.0.1:7430".into());
        }
        let standards = Standards { enterprise, ipmi_response_size };
        Ok(Some(Self { addresses, vms, pins, only_lower_pins, state_dir, chassis, standards }))
    }
}
