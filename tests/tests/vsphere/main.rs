//! The vSphere driver, and several clusters in one pilot, against VMware's own simulator of vCenter.

mod acting;
#[allow(dead_code, reason = "other suites use the rest")]
#[path = "../pilot/browser.rs"]
mod browser;
#[path = "../cluster/conforms.rs"]
mod conforms;
mod console;
#[allow(dead_code, reason = "other suites use the rest")]
#[path = "../cluster/mock.rs"]
mod mock;
mod reading;
#[allow(dead_code, reason = "other suites use the rest")]
#[path = "../pilot/rig.rs"]
mod rig;
#[allow(dead_code, reason = "other suites use the rest")]
#[path = "../cluster/server.rs"]
mod server;
mod vcenter;
