//! A JSON server on loopback for the mocks, and a child process that ends with its test.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::{Child, Command};
use std::sync::Arc;

use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::{Json, Router};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub(crate) struct Call {
    pub(crate) method: String,
    pub(crate) path: String,
    /// From the query and from a form.
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) body: String,
    pub(crate) authorization: String,
}

pub(crate) struct Server {
    address: SocketAddr,
    _runtime: Runtime,
}

impl Server {
    pub(crate) fn start(answer: impl Fn(&Call) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let answer = Arc::new(answer);
        let handle = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let pairs = [uri.query().unwrap_or_default(), &body]
                .map(str::as_bytes)
                .into_iter()
                .flat_map(form_urlencoded::parse);
            let (status, reply) = answer(&Call {
                method: method.to_string(),
                path: uri.path().to_owned(),
                parameters: pairs.map(|(key, value)| (key.into_owned(), value.into_owned())).collect(),
                authorization: headers.get(header::AUTHORIZATION).map_or("", |value| value.to_str().unwrap()).into(),
                body: body.clone(),
            });
            (StatusCode::from_u16(status).unwrap(), Json(reply))
        };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        Self { address, _runtime: runtime }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

/// A process that gets SIGKILL when this is dropped.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
