//! Listens for HTTP. It refuses to listen beyond loopback without a token and TLS.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Secret;
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::guard::Guard;

const SHORTEST_TOKEN: usize = 16;
/// More would use up the descriptors that sampling needs. A further client takes the place of one that lingers.
const CONNECTIONS: usize = 128;
/// For a handshake, for the headers of the next request, and for the body of one that is refused.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// Where to listen, and how to protect it.
pub struct Access {
    pub listen: SocketAddr,
    pub token: Option<Secret>,
    pub tls: Option<Tls>,
}

impl Access {
    /// Checks all but that the address is free.
    pub fn check(&self) -> Result<(), ServerError> {
        self.prepare().map(drop)
    }

    fn prepare(&self) -> Result<(Guard, Option<TlsAcceptor>), ServerError> {
        let on_loopback = self.listen.ip().is_loopback();
        if !on_loopback && (self.token.is_none() || self.tls.is_none()) {
            return Err(ServerError::Exposed(self.listen));
        }
        let acting = self.token.as_ref().map(Secret::expose).map(strong).transpose()?;
        Ok((Guard { reading: None, acting, on_loopback }, self.tls.as_ref().map(Tls::acceptor).transpose()?))
    }
}

fn strong(token: &str) -> Result<String, ServerError> {
    let is_strong = token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic());
    is_strong.then(|| token.to_owned()).ok_or(ServerError::Token)
}

/// PEM files.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The server's certificate, then any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Why there is no server.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("{0} is not a loopback address, so it needs both a token and TLS")]
    Exposed(SocketAddr),
    #[error("the token must be {SHORTEST_TOKEN} or more printable ASCII characters: try `openssl rand -hex 32`")]
    Token,
    #[error("the token for reading and the token for acting must differ")]
    SameToken,
    #[error("cannot use {} for TLS: {reason}", path.display())]
    Tls { path: PathBuf, reason: String },
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
}

/// A bound address.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    guard: Arc<Guard>,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub fn bind(access: &Access) -> Result<Self, ServerError> {
        let (guard, tls) = access.prepare()?;
        let listen = access.listen;
        let bound = TcpListener::bind(listen).and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, listener))
        });
        let (address, listener) = bound.map_err(|source| ServerError::Listen { address: listen, source })?;
        Ok(Self { listener, address, guard: Arc::new(guard), tls })
    }

    /// Lets the token that it was bound with only read. Changes then need `acting`, and without it there are none.
    pub fn acting_with(self, acting: Option<&str>) -> Result<Self, ServerError> {
        let (reading, acting) = (self.guard.acting.clone(), acting.map(strong).transpose()?);
        if acting.is_some() && acting == reading {
            return Err(ServerError::SameToken);
        }
        Ok(Self { guard: Arc::new(Guard { reading, acting, on_loopback: self.guard.on_loopback }), ..self })
    }

    /// The base URL, with the port that the system chose if it was given as 0.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves `routes` until the future is dropped. Every method but `GET` and `HEAD` needs the token.
    pub async fn serve(self, routes: Router) -> io::Result<()> {
        self.serve_guarded(|guard| routes.layer(middleware::from_fn_with_state(guard, Guard::admit))).await
    }

    /// Serves routes that ask the guard themselves, so that they can word a refusal as a page.
    pub async fn serve_guarded(self, routes: impl FnOnce(Arc<Guard>) -> Router) -> io::Result<()> {
        let routes = routes(self.guard);
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let (mut tasks, mut open) = (JoinSet::new(), Vec::<(IpAddr, AbortHandle)>::new());
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            while tasks.try_join_next().is_some() {}
            open.retain(|(_, task)| !task.is_finished());
            if open.len() >= CONNECTIONS {
                open.remove(first_to_go(&open)).1.abort();
                tasks.join_next().await;
            }
            let (routes, tls) = (routes.clone(), self.tls.clone());
            let task = tasks.spawn(async move {
                let Some(tls) = tls else { return answer(stream, routes).await };
                match timeout(PATIENCE, tls.accept(stream)).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => answer(stream, routes).await,
                    Err(error) => tracing::debug!(%error, "no TLS handshake"),
                }
            });
            open.push((peer.ip(), task));
        }
    }
}

/// The oldest connection of the address that holds the most.
fn first_to_go(open: &[(IpAddr, AbortHandle)]) -> usize {
    let held = |&at: &usize| open.iter().filter(|other| other.0 == open[at].0).count();
    (0..open.len()).rev().max_by_key(held).unwrap_or(0)
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    if let Err(error) = connection.await {
        tracing::debug!(%error, "a connection ended early");
    }
}

impl Tls {
    fn acceptor(&self) -> Result<TlsAcceptor, ServerError> {
        let failed = |path: &Path, reason: String| ServerError::Tls { path: path.to_owned(), reason };
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.map_err(|error| failed(&self.certificate, error.to_string()))?;
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(|error| failed(&self.key, error.to_string()))?;
        #[allow(deprecated, reason = "the same provider as the client's, in `http`")]
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| failed(&self.certificate, error.to_string()))?;
        Ok(TlsAcceptor::from(Arc::new(config)))
    }
}
