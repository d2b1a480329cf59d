//! Several clusters in one console, and the console behind a proxy. In a real browser.

use std::net::TcpListener;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use serde_json::Value;

use jiff::{SignedDuration, Timestamp};
use plimsoll_tests::wait_for;

use crate::browser::Browser;
use crate::mock::says;
use crate::rig::{ACTING, Pilot, Receiver};
use crate::vcenter::two_clusters;

#[test]
#[ignore = "needs the simulator of vCenter, Chromium"]
fn of_three_clusters_one_that_hangs_leads_the_overview_and_holds_up_no_other() {
    let (vcenter, mute) = (two_clusters().init("operator"), TcpListener::bind("127.0.0.1:0").unwrap());
    let (sandbox, receiver) = (&vcenter.sandbox, Receiver::start(&vcenter.sandbox));
    sandbox.write("token", "plimsoll@pve!read=secret");
    let keys = format!("proxmox = {{ url = 'http://{}', token_file = 'token' }}", mute.local_addr().unwrap());
    sandbox.write("branch.toml", format!("{keys}\n[[host]]\nname = 'pve1'\ncores = 8"));
    let (pilot, browser) =
        (Pilot::start(sandbox, "--cluster branch.toml --approve-in east --webhook-file hook"), Browser::start());

    browser.sign_in(&format!("{}/clusters/east/hosts/east-1", pilot.url), "ana");
    browser.confirm("Enter maintenance");
    receiver.hears("Plimsoll, east: A plan of");
    browser.click("//nav/a[starts-with(., 'Plan')]");
    browser.confirm("Approve");
    browser.sees("east-1 is safe to reboot");
    assert_eq!(vcenter.changes().last().unwrap(), "enter east-1");

    let why = format!("why east-vm3 --cluster cluster.toml --at {}", Timestamp::now() - SignedDuration::from_hours(3));
    wait_for("vCenter's Ready", || sandbox.run(&why).stdout.contains("1 % of the time (CPU Ready)").then_some(()));

    assert_eq!([pilot.post("/clusters/west/v1/pause").0, pilot.post("/v1/pause").0], [200, 404]);
    let of = |cluster: &str| pilot.get(&format!("/clusters/{cluster}/v1/status"));
    assert!(of("east")["paused"].is_null() && of("west")["mode"] == "watch" && of("west")["paused"]["by"] == "ana");
    browser.click("//nav/a[.='All clusters']");
    browser.sees("The hypervisor does not answer");
    assert_eq!(browser.value("document.querySelector('main section h2 a').text"), "branch");
    says(
        &pilot.metrics(),
        &["reading_ok{cluster=\"branch\"} 0", "reading_ok{cluster=\"east\"} 1", "paused{cluster=\"west\"} 1"],
    );
    says(&sandbox.run("status --cluster cluster.toml").succeeds(), &["east: ", "west: The pilot is paused"]);
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn a_cluster_that_cannot_be_opened_is_shown_and_taken_up_once_it_is_mended() {
    let vcenter = two_clusters().init("reader");
    vcenter.sandbox.write("later.toml", "[[host");
    let pilot = Pilot::start(&vcenter.sandbox, "--cluster later.toml");
    let last = || pilot.get("/v1/clusters")[2].take();
    says(&last().to_string(), &["It is not watched"]);
    vcenter.sandbox.write("later.toml", vcenter.sandbox.read("cluster.toml").replace("cluster = ", "rack = "));
    plimsoll_tests::wait_for("its pilot", || last()["status"]["measured"].as_str().map(drop));
}

#[test]
#[ignore = "needs the simulator of vCenter, Chromium"]
fn behind_a_trusted_proxy_the_console_works_under_a_path_for_the_person_that_it_names() {
    let vcenter = two_clusters().init("reader");
    let (pilot, browser) = (Pilot::start(&vcenter.sandbox, "--trusted-proxy 127.0.0.1"), Browser::start());
    let (runtime, behind) = (tokio::runtime::Runtime::new().unwrap(), pilot.url.clone());
    let pass = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
        let path = uri.to_string().strip_prefix("/tools/plimsoll").unwrap_or("/outside").to_owned();
        let ask = move || {
            let (client, url) = plimsoll_http::client(&behind, None, std::time::Duration::from_secs(60)).unwrap();
            let request = client.request(method, url.join(&path).unwrap()).headers(headers).body(body);
            let reply = request.bearer_auth(ACTING).header("x-forwarded-user", "bo@example.org").send().unwrap();
            (reply.status(), reply.headers().clone(), reply.bytes().unwrap())
        };
        tokio::task::spawn_blocking(ask).await.unwrap()
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let front = format!("http://{}/tools/plimsoll/", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, Router::new().fallback(pass)).into_future());
    browser.open(&front);
    for link in ["east", "VMs", "east-vm3", "east-2", "Cluster"] {
        browser.click(&format!("//a[.='{link}']"));
    }
    browser.confirm("Pause");
    browser.sees("as asked by bo@example.org");
    assert_eq!(browser.value("location.pathname"), Value::from("/tools/plimsoll/clusters/east/"));
    assert_eq!(browser.complaints(), [""; 0]);
}
