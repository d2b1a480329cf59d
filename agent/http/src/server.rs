//! Listens for HTTP. It refuses to listen beyond loopback without a token and TLS.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::{Router, middleware};
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::Secret;
use crate::guard::{Guard, Peer, Proxy};
use crate::token::{SHORTEST, Token};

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

    fn prepare(&self) -> Result<(Guard, Option<Certificate>), ServerError> {
        let on_loopback = self.listen.ip().is_loopback();
        if !on_loopback && (self.token.is_none() || self.tls.is_none()) {
            return Err(ServerError::Exposed(self.listen));
        }
        let acting = self.token.as_ref().map(Token::given).transpose()?;
        Ok((
            Guard { reading: None, acting, is_open: on_loopback, proxy: None },
            self.tls.clone().map(Certificate::load).transpose()?,
        ))
    }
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
    #[error("the token must be {SHORTEST} or more printable ASCII characters: try `openssl rand -hex 32`")]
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
    guard: Guard,
    tls: Option<Certificate>,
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
        Ok(Self { listener, address, guard, tls })
    }

    /// Lets the token that it was bound with only read. Changes then need `acting`, and without it there are none.
    pub fn acting_with(mut self, acting: Option<&Secret>) -> Result<Self, ServerError> {
        self.guard.reading = std::mem::replace(&mut self.guard.acting, acting.map(Token::given).transpose()?);
        let is_same =
            self.guard.reading.as_ref().zip(acting).is_some_and(|(reading, acting)| reading.is(acting.expose()));
        if is_same { Err(ServerError::SameToken) } else { Ok(self) }
    }

    /// Has reading need a token on loopback too. If there is none for that, it keeps one in the file `own`, and returns it.
    pub fn close(&mut self, own: &Path) -> Option<Secret> {
        self.guard.is_open = false;
        self.guard.reading.is_none().then(|| self.guard.reading.insert(Token::own(own)).present())?
    }

    /// Takes people's names from this proxy.
    pub fn trust(&mut self, proxy: Proxy) {
        self.guard.proxy = Some(proxy);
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
    pub async fn serve_guarded(mut self, routes: impl FnOnce(Arc<Guard>) -> Router) -> io::Result<()> {
        let routes = routes(Arc::new(self.guard));
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let mut tasks = JoinSet::new();
        let mut open = Vec::<(IpAddr, AbortHandle)>::new();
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
            let routes = routes.clone();
            let tls = self.tls.as_mut().map(Certificate::acceptor);
            let from = Peer(peer.ip());
            let task = tasks.spawn(async move {
                let Some(tls) = tls else { return answer(stream, from, routes).await };
                match timeout(PATIENCE, tls.accept(stream)).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => answer(stream, from, routes).await,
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

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, from: Peer, routes: Router) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(from);
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(error) = connection.await {
        tracing::debug!(%error, "a connection ended early");
    }
}

/// A certificate that follows its files, so that a renewal needs no restart.
struct Certificate {
    files: Tls,
    changed: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

impl Certificate {
    fn load(files: Tls) -> Result<Self, ServerError> {
        Ok(Self { changed: files.changed(), acceptor: files.acceptor()?, files })
    }

    /// Between the renewal of one file and of the other, the old pair serves.
    fn acceptor(&mut self) -> TlsAcceptor {
        let changed = self.files.changed();
        if std::mem::replace(&mut self.changed, changed) != changed {
            match self.files.acceptor() {
                Ok(renewed) => self.acceptor = renewed,
                Err(error) => tracing::warn!("the old certificate stays in use: {error}"),
            }
        }
        self.acceptor.clone()
    }
}

impl Tls {
    fn changed(&self) -> [Option<SystemTime>; 2] {
        [&self.certificate, &self.key].map(|path| path.metadata().and_then(|file| file.modified()).ok())
    }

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
