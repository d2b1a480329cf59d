//! Trust in one certificate by its fingerprint. A BMC's own certificate often cannot be verified any other way: it is
//! marked as a CA, or has no name that a client may check. The server must still prove that it holds the key.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use crate::client::{SetupError, build, cause, prepare};

/// The SHA-256 digest of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    fn of(certificate: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, certificate);
        Self(digest.as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }
}

impl FromStr for Fingerprint {
    type Err = SetupError;

    /// Takes it as a hypervisor, a browser or `openssl x509 -fingerprint -sha256` shows it.
    fn from_str(text: &str) -> Result<Self, SetupError> {
        let text = text.to_lowercase();
        let digits = text.rsplit('=').next().unwrap_or_default().trim().trim_start_matches("sha256");
        let digits: Option<Vec<u32>> = digits.chars().filter(|c| !": ".contains(*c)).map(|c| c.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() == 64);
        let digits = digits.ok_or_else(|| SetupError("a `fingerprint` is SHA-256: 32 pairs of hex digits".into()))?;
        Ok(Self(std::array::from_fn(|byte| (digits[2 * byte] * 16 + digits[2 * byte + 1]) as u8)))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02X}")).join(":"))
    }
}

/// The fingerprint of the certificate that a server presents, for a person to confirm. No request is sent.
pub fn presented(url: &str, timeout: Duration) -> Result<Fingerprint, SetupError> {
    let (builder, url) = prepare(url, timeout)?;
    if url.scheme() != "https" {
        return Err(SetupError(format!("{url} has no certificate")));
    }
    let verifier = Pinned::new(&[]);
    let outcome = build(builder.tls_backend_preconfigured(config(verifier.clone())))?.head(url.clone()).send();
    let why = outcome.err().map(|error| cause(&error)).unwrap_or_default();
    verifier.seen.get().copied().ok_or_else(|| SetupError(format!("no certificate from {url}: {why}")))
}

pub(crate) fn accepting(pins: &[Fingerprint]) -> ClientConfig {
    config(Pinned::new(pins))
}

fn config(verifier: Arc<Pinned>) -> ClientConfig {
    let builder =
        ClientConfig::builder_with_provider(Arc::clone(&verifier.provider)).with_safe_default_protocol_versions();
    builder
        .expect("ring has TLS 1.2 and 1.3")
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth()
}

#[derive(Debug)]
struct Pinned {
    pins: Vec<Fingerprint>,
    seen: OnceLock<Fingerprint>,
    provider: Arc<CryptoProvider>,
}

impl Pinned {
    fn new(pins: &[Fingerprint]) -> Arc<Self> {
        let provider = CryptoProvider::get_default().expect("`prepare` has installed one");
        Arc::new(Self { pins: pins.to_vec(), seen: OnceLock::new(), provider: Arc::clone(provider) })
    }
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let found = Fingerprint::of(certificate);
        self.seen.get_or_init(|| found);
        if self.pins.contains(&found) {
            return Ok(ServerCertVerified::assertion());
        }
        Err(Error::General(format!("its certificate is not the pinned one; it has the fingerprint {found}")))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_read_as_tools_print_it() {
        let known = Fingerprint::of(b"abc");
        let shown = known.to_string();
        assert!(shown.starts_with("BA:78:16:BF:8F:01:CF:EA"), "{shown}");
        let bare = shown.replace(':', "").to_lowercase();
        for text in [format!("sha256 Fingerprint={shown}\n"), format!("SHA256:{bare}"), shown.replace(':', " "), bare] {
            assert_eq!(text.parse(), Ok(known), "{text}");
        }
        assert!(shown[..59].parse::<Fingerprint>().is_err(), "the length of SHA-1");
    }
}
