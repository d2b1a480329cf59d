//! The API against its own description, and who is refused.

use plimsoll_tests::prometheus::promtool;
use plimsoll_tests::root;
use reqwest::Method;
use serde_json::Value;

use crate::mock::says;
use crate::rig::{ACTING, Pilot, READING, certify, crowded};

/// The status that a request with these headers gets. A refusal must say nothing of the cluster.
fn answer(pilot: &Pilot, method: &str, path: &str, headers: &[(&str, &str)]) -> u16 {
    let request = pilot.request(method.parse().unwrap(), path);
    let reply = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().unwrap();
    assert!(!reply.headers().keys().any(|name| name == "set-cookie" || name.as_str().starts_with("access-control")));
    let status = reply.status().as_u16();
    assert!(status == 200 || !reply.text().unwrap().contains("pve"));
    status
}

#[test]
fn on_loopback_too_reading_needs_a_token_and_only_the_acting_token_acts() {
    let site = crowded();
    let pilot = Pilot::start(&site.sandbox, "");
    let [reading, acting] = [READING, ACTING].map(|token| format!("Bearer {token}"));
    let [reading, acting] = [&reading, &acting].map(|value| ("authorization", value.as_str()));
    let (rebound, foreign) = (("host", "other.example"), ("origin", "https://other.example"));
    let (cross, form) = (("sec-fetch-site", "cross-site"), ("content-type", "application/x-www-form-urlencoded"));
    for (method, path, headers, status) in [
        ("GET", "/", &[][..], 401),
        ("GET", "/metrics", &[], 401),
        ("GET", "/metrics", &[reading], 200),
        ("GET", "/", &[reading, cross, ("sec-fetch-dest", "document")], 200),
        ("GET", "/", &[cross, ("sec-fetch-dest", "iframe")], 403),
        ("GET", "/v1/status", &[foreign], 403),
        ("GET", "/v1/status", &[("sec-fetch-site", "same-site")], 403),
        ("GET", "/", &[rebound], 401),
        ("GET", "/v1/status", &[rebound], 401),
        ("GET", "/v1/pause", &[acting], 405),
        ("POST", "/v1/pause", &[], 401),
        ("POST", "/v1/pause", &[form, foreign], 403),
        ("POST", "/v1/pause", &[reading], 403),
        ("POST", "/v1/pause", &[acting, foreign], 403),
        ("GET", "/v1/vms/none", &[reading], 404),
        ("GET", "/v1/hosts/pve1?days=31", &[reading], 400),
    ] {
        assert_eq!(answer(&pilot, method, path, headers), status, "{method} {path} {headers:?}");
    }
    let oversized = pilot.request(Method::POST, "/v1/pause").bearer_auth(ACTING).body(vec![b' '; 20_000]);
    assert_eq!(oversized.send().unwrap().status(), 413);
    assert!(pilot.get("/v1/status")["paused"].is_null());
    assert_eq!(answer(&pilot, "POST", "/v1/pause", &[acting]), 200);
    assert_eq!(pilot.post("/v1/hosts/none/maintenance/enter").0, 409);
    drop(pilot);

    let released = Pilot::run(&site.sandbox, "pilot --cluster cluster.toml --listen 127.0.0.1:0 --token-file reading");
    assert_eq!([reading, acting].map(|token| answer(&released, "POST", "/v1/resume", &[token])), [403; 2]);
}

#[test]
#[ignore = "needs OpenSSL"]
fn off_loopback_everything_needs_a_token_and_tls() {
    let (site, tls) = (crowded(), "--listen 0.0.0.0:0 --tls-certificate server.pem --tls-key server.key");
    certify(&site.sandbox);
    let pilot = Pilot::start(&site.sandbox, tls);
    for path in ["/", "/log", "/hosts/pve1", "/metrics", "/v1/status", "/v1/openapi.json"] {
        assert_eq!(answer(&pilot, "GET", path, &[]), 401, "{path}");
        assert_eq!(answer(&pilot, "GET", path, &[("authorization", &format!("Bearer {READING}"))]), 200, "{path}");
    }
    let remote = |line: &str, token| {
        site.sandbox.run(&format!("{line} --pilot {} --ca-file ca.pem --token-file {token}", pilot.url))
    };
    remote("pause", "reading").fails_with("may only read");
    remote("pause --reason upgrade", "acting").succeeds();
    says(&remote("status", "reading").succeeds(), &["The pilot is paused", "pve3"]);
    says(&remote("log", "reading").succeeds(), &["The pilot is paused", "(upgrade)"]);

    let start = |flags: &str| site.sandbox.run(&format!("pilot --cluster cluster.toml {flags}"));
    start("--listen 0.0.0.0:0 --token-file reading").fails_with("needs both a token and TLS");
    start(&format!("{tls} --act-token-file acting")).fails_with("needs both a token and TLS");
    start("--listen 127.0.0.1:0 --token-file acting --act-token-file acting").fails_with("must differ");
}

#[test]
#[ignore = "needs OpenSSL"]
fn replaced_tokens_and_certificates_are_taken_up() {
    let site = crowded();
    certify(&site.sandbox);
    let pilot = Pilot::start(&site.sandbox, "--tls-certificate server.pem --tls-key server.key");
    assert_eq!(pilot.post("/v1/pause").0, 200);
    certify(&site.sandbox);
    site.sandbox.write("acting", "another-0123456789abcdef");
    assert_eq!(pilot.post("/v1/resume").0, 401);
    assert_eq!(answer(&pilot, "POST", "/v1/resume", &[("authorization", "Bearer another-0123456789abcdef")]), 200);
    site.sandbox.write("acting", "short");
    assert_eq!(answer(&pilot, "POST", "/v1/pause", &[("authorization", "Bearer short")]), 401);
}

#[test]
fn only_a_trusted_proxy_names_the_person() {
    let site = crowded();
    for (flags, named) in [("", "ana"), ("--trusted-proxy 192.0.2.1", "ana"), ("--trusted-proxy 127.0.0.1", "bo")] {
        let pilot = Pilot::start(&site.sandbox, flags);
        let pause = || {
            pilot
                .request(Method::POST, "/v1/pause")
                .header("x-forwarded-user", "bo")
                .json(&serde_json::json!({"by": "ana"}))
        };
        assert_eq!(pause().send().unwrap().status(), 401);
        pause().bearer_auth(ACTING).send().unwrap();
        assert_eq!(pilot.get("/v1/status")["paused"]["by"], named);
        pilot.post("/v1/resume");
    }
}

/// Whether `value` has exactly the shape that `schema` describes.
fn fits(value: &Value, schema: &Value, document: &Value) -> bool {
    if let Some(target) = schema["$ref"].as_str() {
        return fits(value, document.pointer(&target[1..]).unwrap(), document);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        return choices.iter().any(|choice| fits(value, choice, document));
    }
    let is =
        |kind: &str| schema["type"] == kind || schema["type"].as_array().is_some_and(|all| all.contains(&kind.into()));
    match value {
        Value::Null => is("null"),
        Value::Bool(_) => is("boolean"),
        Value::Number(number) => is("number") || (is("integer") && number.is_i64()),
        Value::String(_) => is("string") && schema["enum"].as_array().is_none_or(|words| words.contains(value)),
        Value::Array(items) => is("array") && items.iter().all(|item| fits(item, &schema["items"], document)),
        Value::Object(fields) => {
            let is_described = |(name, field): (&String, &Value)| match schema["properties"].get(name) {
                Some(described) => fits(field, described, document),
                None => {
                    schema["additionalProperties"] == true || fits(field, &schema["additionalProperties"], document)
                }
            };
            let mut required = schema["required"].as_array().into_iter().flatten();
            is("object")
                && fields.iter().all(is_described)
                && required.all(|name| fields.contains_key(name.as_str().unwrap()))
        }
    }
}

#[test]
fn every_route_answers_as_the_openapi_description_says() {
    let site = crowded();
    let pilot = Pilot::start(&site.sandbox, "--approve");
    let (document, plan) = (pilot.get("/v1/openapi.json"), pilot.plan("waiting"));
    let mut routes: Vec<_> = document["paths"].as_object().unwrap().iter().collect();
    // What changes comes last, with the verdicts first.
    routes.sort_by_key(|(path, route)| (route["get"].is_null(), !path.ends_with("reject"), !path.ends_with("approve")));
    for (path, route) in routes {
        let id = if path.contains("plans") { &plan } else { "qemu%2F100" };
        let filled = path.replace("{name}", "pve2").replace("{id}", id);
        let (reply, described) = match route["get"].is_null() {
            false => (pilot.get(&filled), &route["get"]["responses"]["200"]),
            true => {
                let (status, reply) = pilot.post(&filled);
                let may_be_refused = ["release", "approve", "roll"].iter().any(|word| path.contains(word));
                assert!(status == 200 || status == 409 && may_be_refused, "{path}: {reply}");
                (reply, &document["components"]["responses"][if status == 200 { "Done" } else { "Refusal" }])
            }
        };
        let schema = &described["content"]["application/json"]["schema"];
        assert!(fits(&reply, schema, &document), "{path}: {reply}");
        assert!(!fits(&serde_json::json!({"odd": 1}), schema, &document));
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn the_shipped_alerts_and_panels_rest_on_metrics_that_the_pilot_serves() {
    promtool(&["test", "rules", root().join("tests/tests/pilot/alerts-test.yml").to_str().unwrap()]).succeeds();
    let site = crowded();
    site.configure("[rules]\nwatts = { idle = 100, full = 300 }", |_| String::new());
    let pilot = Pilot::start(&site.sandbox, "");
    pilot.until("a cycle's end", |status| !status["next_plan"].is_null());
    let served = pilot.metrics();
    for file in ["alerts.yml", "pilot-dashboard.json"] {
        let text = std::fs::read_to_string(root().join("packaging").join(file)).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<_> = words.filter(|word| word.starts_with("plimsoll_pilot_")).collect();
        assert!(names.len() > 5);
        names.iter().for_each(|name| says(&served, &[&format!("\n{name}")]));
    }
}
