//! Headless Chromium, through WebDriver.

use std::process::Command;

use base64::Engine;

use crate::support::api::Api;
use crate::support::process::Process;
use crate::support::*;

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";

pub struct Browser {
    driver: Api,
    session: String,
    _process: Process,
}

impl Browser {
    pub fn start() -> Self {
        // Left to itself, it chooses a port that is free for IPv6, and exits if IPv4 has it in use.
        let port = format!("--port={}", ports::free_port());
        let mut process = Process::spawn(Command::new(servers::chromedriver()).arg(port));
        let driver = Api::on(process.await_port(Process::stdout, "successfully on port "));
        let mut args = vec![
            "--headless",
            "--window-size=1200,860",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium's sandbox refuses to start as root.
        args.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let created = driver
            .call("POST", "/session", json!({"capabilities": {"alwaysMatch": options}}))
            .expect(200);
        Self {
            session: format!("/session/{}", created["value"]["sessionId"].as_str().unwrap()),
            driver,
            _process: process,
        }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.driver.call("POST", &format!("{}/{path}", self.session), body).expect(200)["value"]
            .take()
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({"url": url}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// As on a phone. A window cannot be made that narrow.
    pub fn set_width(&self, width: u32) {
        let params =
            json!({"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": false});
        self.post(
            "goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params}),
        );
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post("actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()}]}));
    }

    /// Tabs to the control with this text, and presses Enter.
    #[track_caller]
    pub fn choose(&self, text: &str) {
        wait::until(&format!("the focus to reach {text:?}"), || {
            self.press(TAB);
            self.evaluate("document.activeElement.textContent") == text
        });
        self.press(ENTER);
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        wait::until(&format!("the page to say {text:?}"), || {
            self.evaluate("document.body.innerText").as_str().unwrap().contains(text)
        });
    }

    pub fn script_errors(&self) -> Vec<Value> {
        let log = self.post("se/log", json!({"type": "browser"}));
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["source"] != "network")
            .cloned()
            .collect()
    }

    /// Saves a picture if `EVENTWAIT_TEST_SCREENSHOTS` names a directory.
    pub fn screenshot(&self, name: &str) {
        if let Ok(directory) = std::env::var("EVENTWAIT_TEST_SCREENSHOTS") {
            let png = self.driver.get(&format!("{}/screenshot", self.session));
            let png =
                base64::engine::general_purpose::STANDARD.decode(png["value"].as_str().unwrap());
            std::fs::write(format!("{directory}/{name}.png"), png.unwrap()).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.driver.call("DELETE", &self.session, "");
    }
}
