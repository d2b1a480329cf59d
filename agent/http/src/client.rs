//! The HTTP client for Prometheus, hypervisors, BMCs and the agents, and the secrets that it sends.
//! TLS is always verified: against the system's roots, the operator's own CA, or a pinned fingerprint.

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs, io};

use reqwest::blocking::{Client, ClientBuilder};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Url};
use rustls::CertificateError;

use crate::pinning::{self, Fingerprint};

const MOST_REDIRECTS: usize = 5;

/// Which certificates a client accepts. With neither field, it is those that the system's roots vouch for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trust<'a> {
    /// The operator's own CA, in PEM.
    pub ca_file: Option<&'a Path>,
    /// If there are any, exactly these certificates are accepted, whatever their names, dates and issuers.
    pub pins: &'a [Fingerprint],
}

/// An address, certificate or secret that cannot be used. The message never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

/// A token or password. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone)]
pub struct Secret {
    text: String,
    /// Where it was read, if that may be read again.
    pub(crate) file: Option<PathBuf>,
}

impl Secret {
    /// The one line of a file, without the space around it.
    pub fn from_file(path: &Path) -> Result<Self, SetupError> {
        let secret =
            Self::checked(fs::read_to_string(path).map_err(|error| error.to_string()), &path.display().to_string())?;
        Ok(Self { file: path.is_file().then(|| path.into()), ..secret })
    }

    /// 128 bits of the system's randomness.
    #[must_use]
    pub fn random() -> Self {
        let bits = ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the system has randomness");
        Self { text: format!("{:032x}", u128::from_le_bytes(bits.expose())), file: None }
    }

    /// The value of an environment variable, without the space around it.
    pub fn from_env(variable: &str) -> Result<Self, SetupError> {
        if let Ok(value) = env::var(variable) {
            return Self::checked(Ok(value), &format!("${variable}"));
        }
        // What names no variable may be the secret itself, typed in the wrong place. Few secrets look like API_TOKEN.
        let is_word = |word: &str| {
            word.len() <= 12 && word.trim_end_matches(char::is_numeric).chars().all(|c| c.is_ascii_uppercase())
        };
        let source = match (variable.contains('_') || !variable.contains(char::is_numeric))
            && variable.split('_').all(is_word)
        {
            true => format!("${variable}"),
            false => "the variable that `token_env` or `password_env` names".into(),
        };
        Self::checked(Err("it is not set; the key takes a variable's name, not the secret".into()), &source)
    }

    /// From the file if one is named, else from the variable if one is named.
    pub fn find(file: Option<&Path>, variable: Option<&str>) -> Result<Option<Self>, SetupError> {
        file.map(Self::from_file).or_else(|| variable.map(Self::from_env)).transpose()
    }

    pub(crate) fn checked(text: Result<String, String>, source: &str) -> Result<Self, SetupError> {
        let secret = text.and_then(|text| match text.trim_start_matches('\u{feff}').trim() {
            "" => Err("it is empty".to_owned()),
            line if line.contains(char::is_control) => Err("it must be one line".to_owned()),
            line => Ok(Self { text: line.to_owned(), file: None }),
        });
        secret.map_err(|reason| SetupError(format!("cannot read a secret from {source}: {reason}")))
    }

    /// The text, to put in a request.
    #[must_use]
    pub fn expose(&self) -> &str {
        &self.text
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// A client for the server at `url`, and that address parsed. With `ca`, it trusts those certificates alone.
pub fn client(url: &str, ca: Option<&Path>, timeout: Duration) -> Result<(Client, Url), SetupError> {
    client_with(url, Trust { ca_file: ca, pins: &[] }, timeout)
}

/// A client for the server at `url`, and that address parsed.
/// It follows redirects only within that server's origin, so credentials go nowhere else.
pub fn client_with(url: &str, trust: Trust, timeout: Duration) -> Result<(Client, Url), SetupError> {
    let (mut builder, url) = prepare(url, timeout)?;
    if !trust.pins.is_empty() {
        if url.scheme() != "https" {
            return Err(SetupError("a `fingerprint` needs an https:// URL".into()));
        }
        builder = builder.tls_backend_preconfigured(pinning::accepting(trust.pins));
    } else if let Some(path) = trust.ca_file {
        builder = builder.tls_certs_only(certificates(path)?);
    } else if url.scheme() == "http" {
        // Loading the system's roots takes time, and fails on a machine that has none.
        builder = builder.tls_certs_only([]);
    }
    Ok((build(builder)?, url))
}

pub(crate) fn build(builder: ClientBuilder) -> Result<Client, SetupError> {
    builder.build().map_err(|error| SetupError(format!("cannot set up TLS: {}", cause(&error))))
}

/// The address of a server, parsed.
pub fn address(url: &str) -> Result<Url, SetupError> {
    match Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
        Some(url) if url.username().is_empty() && url.password().is_none() => Ok(url),
        _ if url.contains('@') => Err(SetupError("a URL may not hold a user or password".into())),
        _ => Err(SetupError(format!("{url:?} is not an http:// or https:// URL"))),
    }
}

pub(crate) fn prepare(url: &str, timeout: Duration) -> Result<(ClientBuilder, Url), SetupError> {
    let url = address(url)?;
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in a fraction of the time")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let stays = attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS;
        if stays { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder().timeout(timeout).redirect(redirects);
    Ok((if is_loopback(&url) { builder.no_proxy() } else { builder }, url))
}

fn certificates(path: &Path) -> Result<Vec<Certificate>, SetupError> {
    let unusable = |reason: &str| SetupError(format!("cannot use {} as a CA: {reason}", path.display()));
    let pem = fs::read(path).map_err(|error| unusable(&error.to_string()))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable("it holds no certificate in PEM form"))
}

/// Refuses an address to which a secret would cross the network in the clear.
pub fn require_private(url: &Url) -> Result<(), SetupError> {
    if url.scheme() == "https" || is_loopback(url) {
        return Ok(());
    }
    let server = url.origin().ascii_serialization();
    Err(SetupError(format!("credentials would cross the network in the clear to {server}: use https")))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The innermost of a chain of errors, which is the one that says what happened.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    match tls_error(error) {
        // rustls names these only by their types.
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer)) => {
            "invalid peer certificate: it is self-signed, or from an authority that is not trusted here".into()
        }
        _ => error.source().map_or_else(|| error.to_string(), cause),
    }
}

/// Whether a request failed because the server's certificate is not trusted.
pub fn is_untrusted(error: &(dyn Error + 'static)) -> bool {
    matches!(tls_error(error), Some(rustls::Error::InvalidCertificate(_) | rustls::Error::General(_)))
}

fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // An I/O error does not give what it wraps as its source.
    let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref).map(|inner| inner as &dyn Error);
    error.downcast_ref().or_else(|| wrapped.or(error.source()).and_then(tls_error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_one_trimmed_line_and_never_printed() {
        let secret = Secret::checked(Ok("\u{feff}hunter2\r\n".into()), "a file").unwrap();
        assert_eq!((secret.expose(), format!("{secret:?}").as_str()), ("hunter2", "Secret"));
        let error = Secret::checked(Ok("hunter2\nmore".into()), "a file").unwrap_err();
        assert_eq!(error.to_string(), "cannot read a secret from a file: it must be one line");
    }

    #[test]
    fn a_secret_typed_in_place_of_a_variables_name_is_not_repeated() {
        let error = |name| Secret::from_env(name).unwrap_err().to_string();
        for secret in ["hunter2", "HUNTER2", "plimsoll@realm!act=5d1c", "9F86D081_884C7D65"] {
            assert!(!error(secret).contains(secret), "{}", error(secret));
        }
        assert!(error("PLIMSOLL_H3_UNSET").contains("$PLIMSOLL_H3_UNSET: it is not set"));
    }

    #[test]
    fn credentials_stay_out_of_urls_and_off_the_open_network() {
        let error = client("https://root:hunter2@bmc.invalid", None, Duration::ZERO).unwrap_err();
        assert_eq!(error.to_string(), "a URL may not hold a user or password");
        let private = |url| require_private(&Url::parse(url).unwrap()).is_ok();
        assert_eq!(["https://bmc.invalid", "http://[::1]:80", "http://bmc.invalid"].map(private), [true, true, false]);
    }
}
