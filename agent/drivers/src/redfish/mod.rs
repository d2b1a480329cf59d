//! Power through a BMC's Redfish service. The system, its reset action and the allowed resets are all discovered.

mod sensors;

use std::path::{Path, PathBuf};

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::drivers::{Addresses, has_secret};
use plimsoll_http::{Secret, Trust};
use plimsoll_site::{Current, DriverError, LastCheck, Power, Reading, Vitals, one_line};
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::registry::{Driver, of_host};
use crate::rest;

const BUTTON: &str = "PushPowerButton";
/// The resets that will do, the best first. `ForceOff` is never one.
const ON: &[&str] = &["On", "ForceOn", BUTTON];
const OFF: &[&str] = &["GracefulShutdown", BUTTON];

pub(crate) const DRIVER: Driver = Driver { key: "redfish", check, platform: None, switch: Some(open) };

/// `[host.power]`
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(rename = "driver")]
    _driver: String,
    /// The base URL of the BMC.
    url: String,
    /// The id of the host's system, where the service has several.
    system: Option<String>,
    /// The name that the BMC's vendor gave the sensor of the risk.
    sensor: Option<String>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
    /// The certificate of a private CA, in PEM.
    ca_file: Option<PathBuf>,
    /// The SHA-256 fingerprint of its certificate, which is then trusted alone.
    fingerprint: Option<String>,
}

fn keys(host: &HostSpec) -> Result<Keys, String> {
    let keys: Keys = host.power.clone().unwrap_or_default().read()?;
    if keys.username.is_some() != has_secret("password", keys.password_file.is_some(), keys.password_env.is_some())? {
        return Err("`username` goes together with `password_file` or `password_env`".into());
    }
    Ok(keys)
}

fn check(cluster: &Cluster) -> Result<(), String> {
    let mut taken = Addresses::of("BMC");
    for host in cluster.hosts.iter().filter(|host| host.is_switched_by(DRIVER.key)) {
        let Keys { url, system, .. } = keys(host).map_err(of_host(host))?;
        taken.claim(&format!("{} {url}", system.unwrap_or_default()), host)?;
    }
    Ok(())
}

fn open(cluster: &Cluster, host: &HostSpec, _: &Path) -> Result<Box<dyn Power>, DriverError> {
    let keys = keys(host).map_err(DriverError::refused)?;
    let trust = Trust { ca_file: keys.ca_file.as_deref(), pins: &rest::pins(&keys.fingerprint)? };
    let (client, url) = rest::client(&keys.url, trust, cluster.acting.request_timeout())?;
    let password = rest::secret(keys.password_file.as_deref(), keys.password_env.as_deref())?;
    Ok(Box::new(Redfish { client, url, system: keys.system, sensor: keys.sensor, login: keys.username.zip(password) }))
}

struct Redfish {
    client: Client,
    url: Url,
    /// The last part of the system's address, for a service that has several.
    system: Option<String>,
    sensor: Option<String>,
    /// User and password.
    login: Option<(String, Secret)>,
}

/// A `ComputerSystem`, as far as power goes.
struct System {
    state: Current,
    uuid: Option<String>,
    target: String,
    /// Empty if the service does not say.
    resets: Vec<String>,
}

impl Redfish {
    /// A request for a link that the service gave us. The password goes to no other server, whatever the link says.
    fn to(&self, method: Method, link: &str) -> Result<RequestBuilder, DriverError> {
        let url = self.url.join(link).ok().filter(|url| url.origin() == self.url.origin());
        let url = url.ok_or_else(|| refused(&format!("the link {link} leads away from the BMC")))?;
        let request = self.client.request(method, url).header(ACCEPT, "application/json");
        Ok(match &self.login {
            Some((user, password)) => request.basic_auth(user, Some(password.expose())),
            None => request,
        })
    }

    fn get(&self, link: &str) -> Result<Value, DriverError> {
        rest::json(self.to(Method::GET, link)?, &format!("Redfish, GET {}", one_line(link)))
    }

    fn find_system(&self) -> Result<Value, DriverError> {
        let root = self.get("/redfish/v1/")?;
        let systems = self.get(root["Systems"]["@odata.id"].as_str().unwrap_or("/redfish/v1/Systems"))?;
        let links: Vec<&str> = items(&systems["Members"]).filter_map(|member| member["@odata.id"].as_str()).collect();
        let ids: Vec<&str> = links.iter().filter_map(|link| link.trim_end_matches('/').rsplit('/').next()).collect();
        let chosen = match &self.system {
            Some(system) => ids.iter().position(|id| id == system),
            None => (ids.len() == 1).then_some(0),
        };
        let index = chosen.ok_or_else(|| refused(&format!("set `system` to one of [{}]", ids.join(", "))))?;
        self.get(links[index])
    }

    fn system(&self) -> Result<System, DriverError> {
        let system = self.find_system()?;
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let strings = |list: &Value| items(list).filter_map(Value::as_str).map(str::to_owned).collect::<Vec<_>>();
        let mut resets = strings(&action["ResetType@Redfish.AllowableValues"]);
        if let (true, Some(link)) = (resets.is_empty(), action["@Redfish.ActionInfo"].as_str()) {
            let info = self.get(link)?;
            let parameter = items(&info["Parameters"]).find(|parameter| parameter["Name"] == "ResetType");
            resets = parameter.map(|parameter| strings(&parameter["AllowableValues"])).unwrap_or_default();
        }
        let state = match system["PowerState"].as_str() {
            Some("On") => Current::On,
            Some("Off") => Current::Off,
            Some(_) => Current::Changing,
            None => return Err(refused("the system does not report its PowerState")),
        };
        let target = action["target"].as_str().ok_or_else(|| refused("the system has no reset action"))?.to_owned();
        Ok(System { state, uuid: system["UUID"].as_str().map(str::to_lowercase), target, resets })
    }

    fn reset(&self, system: &System, reset: &str, wanted: Current) -> Result<(), DriverError> {
        if reset == BUTTON && system.state == Current::Changing {
            return Err(refused("the power is changing, so the effect of the button is unknown"));
        }
        let what = format!("Redfish, {reset}");
        let response = rest::send(self.to(Method::POST, &system.target)?.json(&json!({ "ResetType": reset })), &what)?;
        // Some services answer "already on" with a conflict.
        if response.status() == StatusCode::CONFLICT && self.system()?.state == wanted {
            return Ok(());
        }
        rest::accepted(response, &what).map(drop)
    }
}

impl System {
    fn reading(self) -> Reading {
        Reading { state: Some(self.state), may_repeat_shutdown: self.offered(OFF) != Ok(BUTTON), uuid: self.uuid }
    }

    /// The first of `choices` that the service allows.
    fn offered(&self, choices: &[&'static str]) -> Result<&'static str, DriverError> {
        let allowed = |choice: &&str| self.resets.is_empty() || self.resets.iter().any(|reset| reset == choice);
        let none = || refused(&format!("no graceful way to switch it off and on among [{}]", self.resets.join(", ")));
        choices.iter().copied().find(allowed).ok_or_else(none)
    }
}

impl Power for Redfish {
    fn read(&self) -> Result<Reading, DriverError> {
        Ok(self.system()?.reading())
    }

    fn rehearse(&self) -> Result<Reading, DriverError> {
        let system = self.system()?;
        system.offered(ON).and(system.offered(OFF))?;
        Ok(system.reading())
    }

    fn vitals(&self) -> Result<Vitals, DriverError> {
        let system = self.find_system()?;
        match system["PowerState"].as_str() {
            Some("Off") => Ok(Vitals { power: Some(Current::Off), ..Vitals::default() }),
            state => Ok(Vitals { power: (state == Some("On")).then_some(Current::On), ..self.sensors(&system)? }),
        }
    }

    fn shut_down(&self, last_check: LastCheck) -> Result<(), DriverError> {
        let system = self.system().map_err(DriverError::beforehand)?;
        if system.state == Current::Off {
            return Ok(());
        }
        let reset = system.offered(ON).and(system.offered(OFF))?;
        last_check()?;
        self.reset(&system, reset, Current::Off)
    }

    fn switch_on(&self, again: bool) -> Result<(), DriverError> {
        let system = self.system().map_err(DriverError::beforehand)?;
        if system.state == Current::On {
            return Ok(());
        }
        match system.offered(ON)? {
            BUTTON if again => Ok(()),
            reset => self.reset(&system, reset, Current::On),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn refused(reason: &str) -> DriverError {
    DriverError::refused(format!("Redfish: {}", one_line(reason)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_cannot_work_are_refused_with_the_cause() {
        let host =
            |name, keys| format!("[[host]]\nname = '{name}'\ncores = 8\npower = {{ driver = 'redfish', {keys} }}\n");
        for (text, cause) in [
            (host("a", "url = 'x'") + &host("b", "url = 'x/'"), "hosts \"a\" and \"b\" have the same BMC"),
            (host("a", "url = 'x', username = 'root'"), "goes together"),
        ] {
            let error = check(&text.parse().unwrap()).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
