//! A client of the HTTP API.

use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    headers: Vec<(String, String)>,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `null` if the body is not JSON.
    pub json: Value,
}

pub fn encoded(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

pub fn activity_path(id: &str) -> String {
    format!("/v1/activities/{}", encoded(id))
}

impl Api {
    pub fn on(port: u16) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(100)));
        Self {
            url: format!("http://127.0.0.1:{port}"),
            headers: Vec::new(),
            agent: config.build().into(),
        }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((name.to_owned(), value.to_owned()));
        api
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = self.agent.run(request.body(body.to_string()).unwrap()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text,
            json,
        }
    }

    /// The JSON of a `GET` that must succeed.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, "").expect(200)
    }

    #[track_caller]
    pub fn explain(&self, id: &str) -> Value {
        self.get(&format!("{}/explain", activity_path(id)))
    }
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    /// The status and code of an answer that must be a problem.
    #[track_caller]
    pub fn problem(&self) -> (u16, &str) {
        assert_eq!(self.headers["content-type"], "application/problem+json", "{self:?}");
        (self.status, self.json["code"].as_str().unwrap())
    }
}
