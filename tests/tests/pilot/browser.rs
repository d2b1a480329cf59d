//! Headless Chromium, driven through ChromeDriver's WebDriver protocol.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use plimsoll_tests::{Sandbox, wait_for};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::rig::ACTING;

pub(crate) const ENTER: &str = "\u{e007}";

pub(crate) struct Browser {
    client: Client,
    session: String,
    driver: Child,
    _home: Sandbox,
}

impl Browser {
    pub(crate) fn start() -> Self {
        let home = Sandbox::new();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", home.path("")).env("TMPDIR", home.path(""));
        let driver = command.stdout(File::create(home.path("log")).unwrap()).stderr(Stdio::null()).spawn();
        let driver = driver.expect("chromedriver, which `cargo xtask test` installs");
        let port = wait_for("chromedriver", || {
            Some(home.read("log").split_once("successfully on port ")?.1.split_once(".\n")?.0.to_owned())
        });
        let session = format!("http://127.0.0.1:{port}/session");
        let (client, _) = plimsoll_http::client(&session, None, Duration::from_secs(120)).unwrap();
        let mut browser = Self { client, session, driver, _home: home };
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-quic",
            "--disable-component-update",
            "--no-proxy-server",
            // A name of another site, which its owner has pointed at loopback. Nothing else can be looked up.
            "--host-resolver-rules=MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium does not start as root otherwise.
        flags.extend((fs::metadata("/proc/self").unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let started = browser.ask("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    fn ask(&self, path: &str, body: Value) -> Result<Value, Value> {
        let reply = self.client.post(format!("{}{path}", self.session)).json(&body).send().unwrap();
        let (is_success, value) = (reply.status().is_success(), reply.json::<Value>().unwrap()["value"].take());
        assert_ne!(value["error"], "unexpected alert open", "a name ran as a script");
        if is_success { Ok(value) } else { Err(value) }
    }

    pub(crate) fn open(&self, url: &str) {
        self.ask("/url", json!({ "url": url })).unwrap();
    }

    /// Opens a page of a pilot, signed in as `name` with the acting token.
    pub(crate) fn sign_in(&self, url: &str, name: &str) {
        self.open(url);
        self.click("//button[@id='unlock']");
        self.write("//input[@name='by']", name);
        self.write("//input[@name='secret']", &format!("{ACTING}{ENTER}"));
        self.sees("Sign out");
    }

    /// Presses a button of the page, and confirms.
    #[track_caller]
    pub(crate) fn confirm(&self, verb: &str) {
        self.click(&format!("//div[@id='page']//button[.='{verb}']"));
        self.click("//button[@id='confirm']");
        wait_for("the dialog to close", || {
            (self.value("document.querySelector('dialog').open") == false).then_some(())
        });
    }

    /// Opens a tab, and returns what [`Self::switch`] takes.
    pub(crate) fn new_tab(&self) -> Value {
        let tab = self.ask("/window/new", json!({"type": "tab"})).unwrap();
        self.switch(&tab);
        tab
    }

    pub(crate) fn switch(&self, tab: &Value) {
        self.ask("/window", tab.clone()).unwrap();
    }

    /// Moves the mouse to a point of the screen.
    pub(crate) fn point(&self, x: &Value, y: &Value) {
        let mouse = json!({"type": "pointer", "id": "mouse", "actions": [{"type": "pointerMove", "x": x, "y": y}]});
        self.ask("/actions", json!({ "actions": [mouse] })).unwrap();
    }

    /// Sets the width of the screen, and whether its system is dark.
    pub(crate) fn emulate(&self, width: u32, is_dark: bool) {
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        let media =
            json!({"features": [{"name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" }}]});
        for (command, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)] {
            self.ask("/goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": params})).unwrap();
        }
    }

    /// The value of a JavaScript expression, once any promise has settled.
    #[track_caller]
    pub(crate) fn value(&self, expression: &str) -> Value {
        self.ask("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).unwrap()
    }

    /// Waits until the page shows this text.
    #[track_caller]
    pub(crate) fn sees(&self, text: &str) {
        wait_for(text, || self.value("document.body.innerText").as_str()?.contains(text).then_some(()));
    }

    /// Tries until the element is there and takes it.
    #[track_caller]
    fn work(&self, xpath: &str, verb: &str, body: &Value) {
        wait_for(xpath, || {
            let found = self.ask("/element", json!({"using": "xpath", "value": xpath})).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            self.ask(&format!("/element/{id}/{verb}"), body.clone()).ok()
        });
    }

    #[track_caller]
    pub(crate) fn click(&self, xpath: &str) {
        self.work(xpath, "click", &json!({}));
    }

    #[track_caller]
    pub(crate) fn write(&self, xpath: &str, keys: &str) {
        self.work(xpath, "value", &json!({ "text": keys }));
    }

    /// Presses keys wherever the focus is.
    pub(crate) fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.ask("/actions", json!({ "actions": [keyboard] })).unwrap();
    }

    /// The errors and warnings in the browser's console since this was last asked.
    pub(crate) fn complaints(&self) -> Vec<String> {
        let log = self.ask("/se/log", json!({"type": "browser"})).unwrap();
        log.as_array().unwrap().iter().map(|line| line["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.client.delete(&self.session).send();
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
