//! Power through a BMC's Redfish service. The system, its reset action and the allowed resets are all discovered.

use plimsoll_http::Secret;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};

use super::{LastCheck, Power, PowerState, Reading};
use crate::inventory::one_line;
use crate::{DriverError, rest};

const BUTTON: &str = "PushPowerButton";
/// The resets that will do, the best first. `ForceOff` is never one.
const ON: &[&str] = &["On", "ForceOn", BUTTON];
const OFF: &[&str] = &["GracefulShutdown", BUTTON];

pub(crate) struct Redfish {
    pub(crate) client: Client,
    pub(crate) url: Url,
    /// The last part of the system's address, for a service that has several.
    pub(crate) system: Option<String>,
    /// User and password.
    pub(crate) login: Option<(String, Secret)>,
}

/// A `ComputerSystem`, as far as power goes.
struct System {
    state: PowerState,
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
            Some("On") => PowerState::On,
            Some("Off") => PowerState::Off,
            Some(_) => PowerState::Changing,
            None => return Err(refused("the system does not report its PowerState")),
        };
        let target = action["target"].as_str().ok_or_else(|| refused("the system has no reset action"))?.to_owned();
        Ok(System { state, uuid: system["UUID"].as_str().map(str::to_lowercase), target, resets })
    }

    fn reset(&self, system: &System, reset: &str, wanted: PowerState) -> Result<(), DriverError> {
        if reset == BUTTON && system.state == PowerState::Changing {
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

    fn shut_down(&self, last_check: LastCheck) -> Result<(), DriverError> {
        let system = self.system().map_err(DriverError::beforehand)?;
        if system.state == PowerState::Off {
            return Ok(());
        }
        let reset = system.offered(ON).and(system.offered(OFF))?;
        last_check()?;
        self.reset(&system, reset, PowerState::Off)
    }

    fn switch_on(&self, again: bool) -> Result<(), DriverError> {
        let system = self.system().map_err(DriverError::beforehand)?;
        if system.state == PowerState::On {
            return Ok(());
        }
        match system.offered(ON)? {
            BUTTON if again => Ok(()),
            reset => self.reset(&system, reset, PowerState::On),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn refused(reason: &str) -> DriverError {
    DriverError::Refused(format!("Redfish: {}", one_line(reason)))
}
