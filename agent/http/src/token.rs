//! A token that a server accepts. One from a file is read for each request, so replacing the file ends the old one.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use subtle::ConstantTimeEq;

use crate::{Secret, ServerError};

pub(crate) const SHORTEST: usize = 16;

pub(crate) struct Token {
    last: Mutex<Secret>,
    /// The server made it itself, and writes it again if its file is lost.
    is_own: bool,
}

fn is_strong(token: &Secret) -> bool {
    token.expose().len() >= SHORTEST && token.expose().bytes().all(|byte| byte.is_ascii_graphic())
}

fn keep(path: &Path, token: &Secret) -> std::io::Result<()> {
    plimsoll_data::private::write(path, format!("{}\n", token.expose()))
}

impl Token {
    pub(crate) fn given(secret: &Secret) -> Result<Self, ServerError> {
        let token = Self { last: Mutex::new(secret.clone()), is_own: false };
        is_strong(secret).then_some(token).ok_or(ServerError::Token)
    }

    /// The one in this file, or else a new one, which is put there.
    pub(crate) fn own(path: &Path) -> Self {
        let mut token = Secret::from_file(path).ok().filter(is_strong).unwrap_or_else(Secret::random);
        token.file = Some(path.into());
        keep(path, &token)
            .unwrap_or_else(|error| tracing::warn!("the token for reading lasts only for this run: {error}"));
        Self { last: Mutex::new(token), is_own: true }
    }

    /// None if its file no longer holds a token.
    pub(crate) fn present(&self) -> Option<Secret> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(path) = last.file.clone() else { return Some(last.clone()) };
        match Secret::from_file(&path).ok().filter(is_strong) {
            Some(fresh) => *last = fresh,
            None if self.is_own => drop(keep(&path, &last)),
            None => return None,
        }
        Some(last.clone())
    }

    pub(crate) fn is(&self, given: &str) -> bool {
        self.present().is_some_and(|token| given.as_bytes().ct_eq(token.expose().as_bytes()).into())
    }
}
