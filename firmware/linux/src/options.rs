//! The command line.

use std::ffi::OsString;
use std::fmt::Display;
use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use plimsoll_bmc::Name;
use plimsoll_bmc::ipmi::chunk::Commands;
use plimsoll_bmc::ipmi::{MAX_DATA, MAX_ENTERPRISE, MIN_RESPONSE};

use crate::load::Scale;
use crate::pins::PinFiles;
use crate::standards::Standards;

const USAGE: &str = "\
usage: plimsoll-linux [ADDRESS]... [OPTIONS]

  ADDRESS              unix:PATH, serial:DEVICE[@BAUD] or tcp:HOST:PORT,key=FILE [default: unix:/run/plimsoll-linux/link]
                       With ipmi+ before it, it speaks IPMI's terminal mode there; with mctp+, MCTP serial.
                       Make the key with `openssl rand -hex 32`, and give the host's agent a copy.
  --group-access       let this program's group use its sockets too, and not only its user
  --vms N              how many VMs to have room for [default: 256]
  --state-dir FOLDER   keep the wake time and the host's model here, so that they outlive a restart
  --openbmc CHASSIS    show the risk on D-Bus as a sensor of this inventory path, and wake the host through OpenBMC

The host's CPU load in percent, from which the risk follows while the host is silent:
  --load FILE          each line of this file or pipe is a measurement
  --load-sensor SERVICE:PATH
                       with --openbmc, the value of this sensor
  --load-full N        what either reads when no CPU is idle [default: 100]

Pins, as files that must exist, like /sys/class/gpio/gpioN/value:
  --alert FILE         gets 1 while risk is above the limit, else 0
  --valid FILE         gets 1 while the risk is known
  --power-button FILE  gets 1 while the host's power button is pressed
  --power-good FILE    reads 0 while the host is off
  --lower-pins         only write 0 to those files, and end

Names of up to 16 characters, and numbers:
  --name NAME          of the PLDM terminus and the D-Bus service [default: Plimsoll]
  --sensor-name NAME   of the sensor in IPMI, PLDM and D-Bus
  --enterprise N       the IANA number under which IPMI and MCTP carry the link [default: 32473]
  --ipmi-commands W/R  the two commands that carry it in IPMI [default: 1/2]
  --ipmi-size BYTES    the longest IPMI response, with its completion code [default: 62]
  --ipmi-sensor N      the sensor's number in IPMI [default: 1]
  --pldm-sensor N      its id in PLDM [default: 1]";

/// In a folder that is made if it is missing.
pub(crate) const DEFAULT_SOCKET: &str = "/run/plimsoll-linux/link";

#[derive(Default)]
pub(crate) struct Options {
    /// Empty for the default.
    pub(crate) addresses: Vec<String>,
    pub(crate) group_access: bool,
    pub(crate) vms: u16,
    pub(crate) pins: PinFiles,
    pub(crate) only_lower_pins: bool,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) chassis: Option<String>,
    pub(crate) load_file: Option<PathBuf>,
    pub(crate) load_sensor: Option<String>,
    pub(crate) load_scale: Scale,
    pub(crate) standards: Standards,
}

fn number<T: FromStr + PartialOrd + Display>(flag: &str, value: &OsString, range: RangeInclusive<T>) -> Result<T> {
    let number = value.to_str().and_then(|text| text.parse().ok()).filter(|number| range.contains(number));
    number.with_context(|| format!("{flag} takes a number from {} to {}", range.start(), range.end()))
}

fn name(flag: &str, value: &OsString) -> Result<Name> {
    Name::new(value.as_encoded_bytes()).with_context(|| format!("{flag} takes 1 to {} ASCII characters", Name::MAX))
}

impl Options {
    /// None once the help or the version has been printed.
    pub(crate) fn parse() -> Result<Option<Self>> {
        let mut options = Self { vms: 256, ..Self::default() };
        let pins = &mut options.pins;
        let standards = &mut options.standards;
        let mut arguments = lexopt::Parser::from_env();
        while let Some(argument) = arguments.next()? {
            match argument {
                Value(value) => options.addresses.push(value.string()?),
                Long("group-access") => options.group_access = true,
                Long("vms") => options.vms = number("--vms", &arguments.value()?, 0..=u16::MAX)?,
                Long("state-dir") => options.state_dir = Some(arguments.value()?.into()),
                Long("openbmc") => options.chassis = Some(arguments.value()?.string()?),
                Long("load") => options.load_file = Some(arguments.value()?.into()),
                Long("load-sensor") => options.load_sensor = Some(arguments.value()?.string()?),
                Long("load-full") => options.load_scale = Scale(number("--load-full", &arguments.value()?, 0.5..=1e9)?),
                Long("alert") => pins.alert = Some(arguments.value()?.into()),
                Long("valid") => pins.valid = Some(arguments.value()?.into()),
                Long("power-button") => pins.power_button = Some(arguments.value()?.into()),
                Long("power-good") => pins.power_good = Some(arguments.value()?.into()),
                Long("lower-pins") => options.only_lower_pins = true,
                Long("name") => standards.name = Some(name("--name", &arguments.value()?)?),
                Long("sensor-name") => standards.sensor_name = Some(name("--sensor-name", &arguments.value()?)?),
                Long("enterprise") => {
                    standards.enterprise = number("--enterprise", &arguments.value()?, 0..=MAX_ENTERPRISE)?;
                }
                Long("ipmi-commands") => {
                    let commands = Commands::parse(&arguments.value()?.string()?);
                    standards.ipmi_commands =
                        commands.context("--ipmi-commands takes two different bytes, as in 0x70/0x71")?;
                }
                Long("ipmi-size") => {
                    standards.ipmi_response_size = number("--ipmi-size", &arguments.value()?, MIN_RESPONSE..=MAX_DATA)?;
                }
                // In both standards the highest number is reserved.
                Long("ipmi-sensor") => standards.ipmi_sensor = number("--ipmi-sensor", &arguments.value()?, 0..=254)?,
                Long("pldm-sensor") => {
                    let ids = NonZeroU16::MIN..=const { NonZeroU16::new(u16::MAX - 1).unwrap() };
                    standards.pldm_sensor = number("--pldm-sensor", &arguments.value()?, ids)?;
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
        options.check()?;
        Ok(Some(options))
    }

    fn check(&self) -> Result<()> {
        let pins = &self.pins;
        ensure!(
            pins.power_button.is_some() == pins.power_good.is_some(),
            "--power-button and --power-good go together"
        );
        if self.chassis.is_some() {
            ensure!(cfg!(feature = "openbmc"), "--openbmc needs a build with `--features openbmc`");
            ensure!(pins.power_good.is_none(), "with --openbmc, OpenBMC owns the power pins: leave them out");
            ensure!(self.state_dir.is_some(), "--openbmc needs --state-dir, to know its own schedule after a restart");
        }
        if self.load_sensor.is_some() {
            ensure!(self.chassis.is_some(), "--load-sensor needs --openbmc");
            ensure!(self.load_file.is_none(), "give --load or --load-sensor, and not both");
        }
        ensure!(self.vms > 0 || self.has_meter(), "with --vms 0 it needs --load or --load-sensor to know any risk");
        Ok(())
    }

    pub(crate) fn has_meter(&self) -> bool {
        self.load_file.is_some() || self.load_sensor.is_some()
    }
}
