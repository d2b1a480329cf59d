//! Imports from a scripted stand-in for Prometheus, for the failures that a real one does not produce on demand.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

use plimsoll_tests::{Run, plimsoll};

use crate::Written;

const SAMPLE: &str = r#"{"status":"success","data":{"result":[{"metric":{"vm":"web"},"values":[[1709251200,"2"],[1709251500,"NaN"]]}]}}"#;
const NOTHING: &str = r#"{"status":"success","data":{"result":[]}}"#;

/// Imports a day from a server that gives these replies in turn, and none for status 0. Returns its requests too.
fn import(replies: &'static [(u16, &'static str)], flags: &str) -> (Run, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/prom/", listener.local_addr().unwrap());
    let (requests, heard) = mpsc::channel();
    thread::spawn(move || {
        let mut unanswered = Vec::new();
        for (stream, (status, body)) in listener.incoming().zip(replies.iter().chain([&(0, "")].into_iter().cycle())) {
            let mut stream = stream.unwrap();
            let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            requests.send(head.collect::<Vec<_>>().join("\n")).ok();
            if *status == 0 {
                unanswered.push(stream);
            } else {
                write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}").unwrap();
            }
        }
    });
    let line = format!("import {url} -o - --from 2024-03-01 --until 2024-03-02 --query load --unit cores {flags}");
    let run = Run::of(plimsoll().args(line.split_whitespace()).env("PLIMSOLL_PROMETHEUS_TOKEN", "sesame"));
    (run, heard.try_iter().collect())
}

#[test]
fn a_passing_failure_is_retried_with_the_token() {
    let (run, requests) = import(
        &[(503, "starting"), (200, "{\"data\":{\"result\":[]},\"warnings\":[\"store down\"]}"), (200, SAMPLE)],
        "",
    );
    Written::parse(&run.succeeds()).assert_usage("web", 1, 2.0);
    assert_eq!(requests.len(), 3);
    assert!(
        requests.iter().all(|head| head.starts_with("GET /prom/api/v1/query_range?") && head.contains("Bearer sesame"))
    );
}

#[test]
fn a_query_that_is_too_large_is_asked_in_halves() {
    let too_large = r#"{"status":"error","error":"query processing would load too many samples into memory"}"#;
    let (run, requests) = import(vec![(422, too_large), (200, SAMPLE), (200, NOTHING)].leak(), "");
    run.succeeds();
    assert!(requests[1].contains("start=1709251200&end=1709294100&"), "{requests:?}");
    assert!(requests[2].contains("start=1709294400&end=1709337300&"), "{requests:?}");
}

#[test]
fn a_lasting_failure_names_its_cause() {
    import(&[(502, ""), (502, "")], "--retries 1").0.fails_with("502 Bad Gateway");
    import(&[], "--timeout 1s --retries 0").0.fails_with("--timeout");
    import(&[(200, "<html>Log in</html>")], "").0.fails_with("check the URL");
    import(&[(302, "")], "").0.fails_with("redirects are not followed");
}

#[test]
fn victoriametrics_flag_of_a_partial_answer_is_heeded() {
    import(&[(200, r#"{"isPartial":true,"data":{"result":[]}}"#)], "--retries 0").0.fails_with("partial answer");
}

#[test]
fn a_tenant_is_asked_for_and_sent() {
    import(&[(401, "no org id\n")], "").0.fails_with("--header 'X-Scope-OrgID: TENANT'");
    let (run, requests) = import(&[(200, SAMPLE)], "--header X-Scope-OrgID:infra --header X-Other=a:b");
    run.succeeds();
    assert!(requests[0].contains("x-scope-orgid: infra") && requests[0].contains("x-other: a:b"), "{requests:?}");
    assert!(!import(&[], "--header hunter2").0.fails_with("--header must be").contains("hunter2"));
}
