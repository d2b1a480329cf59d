//! Where a controller is, as users write it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

const DEFAULT_BAUD: u32 = 115_200;

/// `unix:PATH`, `tcp:HOST:PORT` or `serial:DEVICE[@BAUD]`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Address {
    Unix(PathBuf),
    Tcp(String),
    Serial { device: String, baud: u32 },
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once(':').filter(|(_, rest)| !rest.is_empty()).unwrap_or_default();
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        match scheme.to_ascii_lowercase().as_str() {
            "unix" => Ok(Self::Unix(rest.into())),
            "tcp" => match rest.rsplit_once(':') {
                Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(Self::Tcp(rest.into())),
                _ => Err(format!("`{text}` needs a host and a port, as in tcp:127.0.0.1:7430")),
            },
            "serial" => match rest.rsplit_once('@') {
                None => Ok(Self::Serial { device: rest.into(), baud: DEFAULT_BAUD }),
                Some((device, baud)) => match baud.parse() {
                    Ok(baud @ 1200..) => Ok(Self::Serial { device: device.into(), baud }),
                    _ => Err(format!("`{baud}` is not a baud rate of 1200 or more")),
                },
            },
            _ => Err(format!("`{text}` is not unix:PATH, tcp:HOST:PORT or serial:DEVICE[@BAUD]")),
        }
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
        match self {
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Tcp(address) => write!(f, "tcp:{address}"),
            Self::Serial { device, baud: DEFAULT_BAUD } => write!(f, "serial:{device}"),
            Self::Serial { device, baud } => write!(f, "serial:{device}@{baud}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn addresses_read_back_as_written() {
        for text in ["unix:/run/a:b", "tcp:[::1]:7430", "serial:/dev/ttyS1", "serial:/dev/ttyS1@9600"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("TCP://bmc:1".parse(), Ok(Address::Tcp("bmc:1".into())));
    }

    #[test]
    fn a_bad_address_says_what_is_missing() {
        for (text, cause) in
            [("/run/a", "unix:PATH"), ("unix:", "unix:PATH"), ("tcp:bmc", "port"), ("serial:a@0", "baud")]
        {
            assert!(text.parse::<Address>().unwrap_err().contains(cause), "{text}");
        }
    }
}
