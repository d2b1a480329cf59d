//! HTTP for both ends: a [`client()`] that verifies TLS and guards [`Secret`]s, and a [`Server`] that keeps the rules on
//! tokens and TLS. The host agent and the pilot serve their routes and [`Metrics`] through it.

mod client;
mod guard;
mod json;
mod metrics;
mod pinning;
mod server;
mod token;

pub use client::{Secret, SetupError, Trust, address, cause, client, client_with, is_untrusted, require_private};
pub use guard::{Guard, Proxy, Refusal};
pub use json::{ClientError, JsonClient};
pub use metrics::Metrics;
pub use pinning::{Fingerprint, presented};
pub use server::{Access, Server, ServerError, Tls};
