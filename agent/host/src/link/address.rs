//! Where a controller is and what carries the link there, as users write it.

use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, fs, io};

use plimsoll_bmc::ipmi::chunk::Commands;
use plimsoll_bmc::ipmi::{MAX_DATA, MAX_ENTERPRISE, chunk};
use plimsoll_bmc::seal::Key;
use plimsoll_bmc::{EXAMPLE_ENTERPRISE, mctp};

const DEFAULT_BAUD: u32 = 115_200;

/// With its header, such a request fits the 64 bytes that OpenBMC takes by default.
const DEFAULT_CHUNK: usize = 56;

/// `unix:PATH`, `tcp:HOST:PORT,key=FILE`, `serial:DEVICE[@BAUD]` or `ipmi:DEVICE`. `ipmi+` or `mctp+` may precede the
/// first three. Settings follow IPMI and MCTP addresses after commas.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    pub(crate) port: Port,
    pub(crate) carrier: Carrier,
}

/// What is opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Unix(PathBuf),
    Tcp { socket: String, key_file: PathBuf },
    Serial { device: String, baud: u32 },
    IpmiDriver(PathBuf),
}

/// What messages travel in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carrier {
    Frames,
    /// Through the kernel's driver, or else in terminal mode.
    Ipmi {
        enterprise: u32,
        chunk: usize,
        commands: Commands,
        is_terminal: bool,
    },
    Mctp {
        enterprise: u32,
        eid: u8,
    },
}

impl Address {
    /// The same address, with the path of a socket or a key passed through `anchor`.
    #[must_use]
    pub fn anchored(self, anchor: impl FnOnce(PathBuf) -> PathBuf) -> Self {
        match self.port {
            Port::Unix(path) => Self { port: Port::Unix(anchor(path)), ..self },
            Port::Tcp { socket, key_file } => Self { port: Port::Tcp { socket, key_file: anchor(key_file) }, ..self },
            _ => self,
        }
    }

    /// Reads the shared key, if the address has one.
    pub(crate) fn key(&self) -> io::Result<Option<Key>> {
        let Port::Tcp { key_file, .. } = &self.port else { return Ok(None) };
        let read = || {
            if fs::metadata(key_file)?.permissions().mode() & 0o007 != 0 {
                return Err(io::Error::other("any user may read or change it: use chmod 600"));
            }
            let key = Key::from_hex(&fs::read(key_file)?);
            key.ok_or(io::Error::other("it is not 64 hexadecimal digits, as `openssl rand -hex 32` prints"))
        };
        read().map(Some).map_err(|error| io::Error::other(format!("the key in {}: {error}", key_file.display())))
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let enterprise = EXAMPLE_ENTERPRISE;
        let ipmi =
            |is_terminal| Carrier::Ipmi { enterprise, chunk: DEFAULT_CHUNK, commands: Commands::DEFAULT, is_terminal };
        let (mut carrier, scheme) = match scheme.split_once('+') {
            None if scheme == "ipmi" => (ipmi(false), "ipmi"),
            Some(("ipmi", stream)) if stream != "ipmi" => (ipmi(true), stream),
            Some(("mctp", stream)) if stream != "ipmi" => (Carrier::Mctp { enterprise, eid: mctp::NULL_EID }, stream),
            _ => (Carrier::Frames, &*scheme),
        };
        let mut rest = rest.strip_prefix("//").unwrap_or(rest);
        let mut key_file = None;
        if let Some((place, settings)) = rest.split_once(',').filter(|_| carrier != Carrier::Frames || scheme == "tcp")
        {
            for setting in settings.split(',') {
                match setting.trim_start().strip_prefix("key=") {
                    Some(path) if scheme == "tcp" && !path.is_empty() => key_file = Some(path.into()),
                    _ => carrier.set(setting)?,
                }
            }
            rest = place;
        }
        let port = match if rest.is_empty() { "" } else { scheme } {
            "unix" => Port::Unix(rest.into()),
            "ipmi" => Port::IpmiDriver(rest.into()),
            "tcp" => {
                let has_port = |(host, port): (&str, &str)| !host.is_empty() && port.parse::<u16>().is_ok();
                if !rest.rsplit_once(':').is_some_and(has_port) {
                    return Err(format!("`{text}` needs a host and a port, as in tcp:192.0.2.1:7430,key=FILE"));
                }
                let needs_key = || format!("over TCP the link needs the controller's key: write {text},key=FILE");
                Port::Tcp { socket: rest.into(), key_file: key_file.ok_or_else(needs_key)? }
            }
            "serial" => match rest.rsplit_once('@') {
                None => Port::Serial { device: rest.into(), baud: DEFAULT_BAUD },
                Some((device, baud)) => match baud.parse() {
                    Ok(baud @ 1200..) => Port::Serial { device: device.into(), baud },
                    _ => return Err(format!("`{baud}` is not a baud rate of 1200 or more")),
                },
            },
            _ => {
                return Err(format!(
                    "`{text}` is not unix:PATH, tcp:HOST:PORT,key=FILE or serial:DEVICE[@BAUD], one of those after \
                     mctp+ or ipmi+, or ipmi:DEVICE"
                ));
            }
        };
        Ok(Self { port, carrier })
    }
}

impl Carrier {
    fn set(&mut self, setting: &str) -> Result<(), String> {
        fn number<T: FromStr + PartialOrd + fmt::Display>(
            setting: &str,
            range: RangeInclusive<T>,
        ) -> Result<T, String> {
            let number = setting.split_once('=').and_then(|(_, value)| value.trim().parse().ok());
            number
                .filter(|number| range.contains(number))
                .ok_or_else(|| format!("`{setting}` needs a number from {} to {}", range.start(), range.end()))
        }
        let name = setting.split('=').next().unwrap_or_default().trim().to_ascii_lowercase();
        match (self, &*name) {
            (Self::Ipmi { enterprise, .. }, "enterprise") => *enterprise = number(setting, 0..=MAX_ENTERPRISE)?,
            (Self::Ipmi { chunk, .. }, "chunk") => *chunk = number(setting, 8..=MAX_DATA - chunk::OVERHEAD)?,
            (Self::Ipmi { commands, .. }, "commands") => {
                let parsed = setting.split_once('=').and_then(|(_, value)| Commands::parse(value));
                *commands = parsed.ok_or_else(|| format!("`{setting}` needs two different bytes, as in 0x70/0x71"))?;
            }
            (Self::Mctp { enterprise, .. }, "enterprise") => *enterprise = number(setting, 0..=u32::MAX)?,
            (Self::Mctp { eid, .. }, "eid") => *eid = number(setting, 0..=254)?,
            (Self::Mctp { .. }, _) => return Err(format!("`{setting}` is not enterprise=NUMBER or eid=NUMBER")),
            (Self::Frames, _) => return Err(format!("`{setting}` is not key=FILE")),
            _ => return Err(format!("`{setting}` is not enterprise=NUMBER, commands=WRITE/READ or chunk=BYTES")),
        }
        Ok(())
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, enterprise, setting) = match self.carrier {
            Carrier::Frames => ("", EXAMPLE_ENTERPRISE, None),
            Carrier::Ipmi { enterprise, chunk, is_terminal, .. } => {
                let chunk = (chunk != DEFAULT_CHUNK).then_some(("chunk", chunk));
                (if is_terminal { "ipmi+" } else { "" }, enterprise, chunk)
            }
            Carrier::Mctp { enterprise, eid } => {
                ("mctp+", enterprise, (eid != mctp::NULL_EID).then_some(("eid", eid.into())))
            }
        };
        match &self.port {
            Port::Unix(path) => write!(f, "{prefix}unix:{}", path.display()),
            Port::Tcp { socket, key_file } => write!(f, "{prefix}tcp:{socket},key={}", key_file.display()),
            Port::Serial { device, baud: DEFAULT_BAUD } => write!(f, "{prefix}serial:{device}"),
            Port::Serial { device, baud } => write!(f, "{prefix}serial:{device}@{baud}"),
            Port::IpmiDriver(device) => write!(f, "ipmi:{}", device.display()),
        }?;
        if enterprise != EXAMPLE_ENTERPRISE {
            write!(f, ",enterprise={enterprise}")?;
        }
        if let Carrier::Ipmi { commands, .. } = self.carrier
            && commands != Commands::DEFAULT
        {
            write!(f, ",commands={:#04x}/{:#04x}", commands.write(), commands.read())?;
        }
        setting.map_or(Ok(()), |(name, value)| write!(f, ",{name}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn addresses_read_back_as_written() {
        let streams = ["unix:/run/a:b,c", "tcp:[::1]:7430,key=k", "serial:/dev/ttyS1", "serial:/dev/ttyS1@9600"];
        let standards = [
            "ipmi:/dev/ipmi0",
            "ipmi+unix:a,enterprise=1,commands=0x70/0x03,chunk=20",
            "mctp+serial:/dev/ttyS1@9600,eid=9",
        ];
        for text in streams.into_iter().chain(standards) {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("TCP://bmc:1, key=k".parse::<Address>(), "tcp:bmc:1,key=k".parse());
        assert_eq!("IPMI:///dev/ipmi0, Chunk = 20".parse::<Address>(), "ipmi:/dev/ipmi0,chunk=20".parse());
    }

    #[test]
    fn a_bad_address_says_what_is_missing() {
        for (text, cause) in [
            ("/run/a", "unix:PATH"),
            ("unix:", "unix:PATH"),
            ("tcp:bmc", "port"),
            ("tcp:bmc:1", "write tcp:bmc:1,key=FILE"),
            ("mctp+tcp:bmc:1,eid=9", "needs the controller's key"),
            ("tcp:bmc:1,kee=k", "not key=FILE"),
            ("ipmi:/dev/ipmi0,commands=3/3", "two different bytes"),
            ("serial:a@0", "baud"),
            ("mctp:/dev/ttyS1", "after mctp+"),
            ("mctp+ipmi:/dev/ipmi0", "after mctp+"),
            ("ipmi:/dev/ipmi0,chunk=266", "from 8 to 265"),
            ("ipmi:/dev/ipmi0,eid=9", "chunk=BYTES"),
            ("ipmi:/dev/ipmi0,enterprise=16777216", "16777215"),
        ] {
            assert!(text.parse::<Address>().unwrap_err().contains(cause), "{text}");
        }
    }
}
