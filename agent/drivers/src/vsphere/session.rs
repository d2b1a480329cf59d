//! A session with vCenter. All of one process's drivers with the same account share it, and the last one closes it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use plimsoll_http::{Secret, Trust};
use plimsoll_site::{Cause, DriverError, one_line};
use reqwest::blocking::Client;
use reqwest::{Url, header};

use super::keys::Keys;
use super::xml::{Element, Ref, leaf};
use crate::rest;

const COOKIE: &str = "vmware_soap_session=";
/// The oldest release that has all that is asked for.
const VERSION: &str = "urn:vim25/7.0.0.0";
/// By default vCenter locks an account after five wrong passwords within three minutes.
const AFTER_A_WRONG_PASSWORD: Duration = Duration::from_secs(120);
const FAREWELL: Duration = Duration::from_secs(3);

static SESSIONS: Mutex<Vec<Weak<Account>>> = Mutex::new(Vec::new());

/// A way into one vCenter. Making one asks nothing.
#[derive(Clone)]
pub(super) struct Vcenter {
    account: Arc<Account>,
    timeout: Duration,
}

struct Account {
    keys: Keys,
    password: Secret,
    client: Client,
    url: Url,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    refused: Option<(Instant, DriverError)>,
}

pub(super) struct Session {
    cookie: String,
    pub(super) key: String,
    /// Where the services are.
    content: Element,
}

impl Session {
    /// Such as `propertyCollector`.
    pub(super) fn service(&self, name: &str) -> Ref {
        self.content.at(name).reference()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Vcenter {
    pub(super) fn new(keys: &Keys, timeout: Duration) -> Result<Self, DriverError> {
        let password = rest::secret(keys.password_file.as_deref(), keys.password_env.as_deref())?;
        let password =
            password.ok_or_else(|| DriverError::refused("[vsphere] needs `password_file` or `password_env`"))?;
        let mut sessions = lock(&SESSIONS);
        sessions.retain(|account| account.strong_count() > 0);
        let is_same = |other: &Arc<Account>| other.keys == *keys && other.password.expose() == password.expose();
        if let Some(account) = sessions.iter().filter_map(Weak::upgrade).find(is_same) {
            return Ok(Self { account, timeout });
        }
        let trust = Trust { ca_file: keys.ca_file.as_deref(), pins: &rest::pins(&keys.fingerprint)? };
        let (client, mut url) = rest::client(&keys.url, trust, timeout)?;
        url.set_path("/sdk");
        let account = Arc::new(Account { keys: keys.clone(), password, client, url, state: Mutex::default() });
        sessions.push(Arc::downgrade(&account));
        Ok(Self { account, timeout })
    }

    /// Logs in if need be.
    pub(super) fn session(&self) -> Result<Arc<Session>, DriverError> {
        let mut state = lock(&self.account.state);
        match (&state.session, &state.refused) {
            (Some(session), _) => return Ok(Arc::clone(session)),
            (_, Some((when, error))) if when.elapsed() < AFTER_A_WRONG_PASSWORD => return Err(error.clone()),
            _ => {}
        }
        match self.account.log_in(self.timeout).map_err(DriverError::beforehand) {
            Ok(session) => Ok(Arc::clone(state.session.insert(Arc::new(session)))),
            Err(error) => {
                state.refused = error.was_told("InvalidLogin").then(|| (Instant::now(), error.clone()));
                Err(error)
            }
        }
    }

    /// Does some work in the session, and once more in a new one if that has expired. vCenter does nothing for a
    /// request that it does not authenticate, so this repeats no change.
    pub(super) fn within<T>(&self, work: impl Fn(&Call) -> Result<T, DriverError>) -> Result<T, DriverError> {
        let session = self.session()?;
        match work(&Call { vcenter: self, session: &session }) {
            Err(error) if error.was_told("NotAuthenticated") => {
                lock(&self.account.state).session.take_if(|present| Arc::ptr_eq(present, &session));
                work(&Call { vcenter: self, session: &*self.session()? })
            }
            outcome => outcome,
        }
    }
}

/// Requests within one session.
pub(super) struct Call<'a> {
    vcenter: &'a Vcenter,
    pub(super) session: &'a Session,
}

impl Call<'_> {
    /// Returns the reply, whose children are its `returnval`s.
    pub(super) fn ask(&self, method: &str, this: &Ref, arguments: &str) -> Result<Element, DriverError> {
        Ok(self.vcenter.account.post(&self.session.cookie, method, this, arguments, self.vcenter.timeout)?.0)
    }

    /// The same of a service.
    pub(super) fn ask_service(&self, method: &str, service: &str, arguments: &str) -> Result<Element, DriverError> {
        self.ask(method, &self.session.service(service), arguments)
    }
}

impl Account {
    fn log_in(&self, timeout: Duration) -> Result<Session, DriverError> {
        let (content, first) =
            self.post("", "RetrieveServiceContent", &Ref::new("ServiceInstance", "ServiceInstance"), "", timeout)?;
        let content = content.at("returnval").clone();
        let credentials = leaf("userName", &self.keys.user) + &leaf("password", self.password.expose());
        let (reply, cookie) = self.post(
            first.as_deref().unwrap_or_default(),
            "Login",
            &content.at("sessionManager").reference(),
            &credentials,
            timeout,
        )?;
        let cookie =
            cookie.or(first).ok_or_else(|| DriverError::refused("vCenter's reply to the login names no session"))?;
        Ok(Session { cookie, key: reply.at("returnval.key").text.clone(), content })
    }

    /// Also returns the session's cookie, if the reply sets it.
    fn post(
        &self,
        cookie: &str,
        method: &str,
        this: &Ref,
        arguments: &str,
        timeout: Duration,
    ) -> Result<(Element, Option<String>), DriverError> {
        let body = format!(
            r#"<?xml version="1.0" encoding="UTF-8"?><soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body><{method} xmlns="urn:vim25">{}{arguments}</{method}></soapenv:Body></soapenv:Envelope>"#,
            this.named("_this")
        );
        let post = self
            .client
            .post(self.url.clone())
            .header(header::CONTENT_TYPE, "text/xml; charset=utf-8")
            .header("SOAPAction", VERSION);
        let post = if cookie.is_empty() { post } else { post.header(header::COOKIE, cookie) };
        let request = format!("vCenter, {method}");
        let response = rest::send(post.timeout(timeout).body(body), &request)?;
        let cookies = response
            .headers()
            .get_all(header::SET_COOKIE)
            .into_iter()
            .filter_map(|it| it.to_str().ok()?.split(';').next());
        let cookie = cookies.filter(|it| it.starts_with(COOKIE)).map(String::from).next();
        let status = response.status().as_u16();
        let unreadable = |said: String| DriverError::Unconfirmed(Cause::Unreadable { request: request.clone(), said });
        let text = response.text().map_err(|error| unreadable(plimsoll_http::cause(&error)))?;
        let envelope = Element::parse(&text).ok().and_then(|mut it| it.children.pop()?.children.pop());
        match envelope {
            Some(fault) if fault.name == "Fault" => {
                let detail = fault.at("detail").children.first().unwrap_or(Element::missing());
                Err(refusal(&request, detail, &fault.at("faultstring").text))
            }
            Some(reply) if reply.name == format!("{method}Response") => Ok((reply, cookie)),
            _ => Err(unreadable(format!("HTTP {status}, and no SOAP; is this a vCenter?"))),
        }
    }
}

/// A fault as an error that names its type, and any right that was lacking.
pub(super) fn refusal(request: &str, fault: &Element, message: &str) -> DriverError {
    let kind = if fault.kind.is_empty() { fault.name.trim_end_matches("Fault") } else { &fault.kind };
    let right = Some(&fault.at("privilegeId").text)
        .filter(|_| kind == "NoPermission")
        .map(|right| format!(", for want of {right}"));
    let said = one_line(&format!("{message} ({kind}{})", right.unwrap_or_default()));
    let status = match kind {
        "InvalidLogin" | "NotAuthenticated" => 401,
        "NoPermission" => 403,
        _ => 500,
    };
    let cause = Cause::Status { request: request.into(), status, said };
    // These come from between vCenter and a host, after the request may have been passed on.
    let is_doubtful = matches!(kind, "SystemError" | "HostCommunication" | "");
    if is_doubtful { DriverError::Unconfirmed(cause) } else { DriverError::Refused(cause) }
}

impl Drop for Account {
    fn drop(&mut self) {
        if let Some(session) = lock(&self.state).session.take() {
            self.post(&session.cookie, "Logout", &session.service("sessionManager"), "", FAREWELL).ok();
        }
    }
}
