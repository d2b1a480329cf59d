//! The real pilot and console on a simulated cluster with a fast clock.

mod fleet;
mod simulation;

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, process, thread};

use anyhow::Result;
use jiff::SignedDuration;
use plimsoll_core::units::Probability;
use plimsoll_drivers::simulated::Simulated;
use plimsoll_http::{Access, Server};

use crate::board::Shared;
use crate::status::Stage;
use crate::{Action, Mode, Options, Service};

pub use self::fleet::load;
pub use self::simulation::Simulation;

/// A minute a second: a day passes in 24 minutes.
const SPEED: f64 = 60.0;
/// A plan that the visitor leaves alone for this long is approved for them.
const GRACE: SignedDuration = SignedDuration::from_mins(20);
/// The first migration after this long fails, so that there is a hold to release.
const MISHAP: SignedDuration = SignedDuration::from_hours(3);

/// Runs until Ctrl-C. `ready` is told the console's address.
pub fn run(listen: SocketAddr, risk: Probability, ready: impl FnOnce(&str)) -> Result<Infallible> {
    // The standard library seeds these keys from the system's randomness.
    let token: String = (0..2).map(|half| format!("{:016x}", RandomState::new().hash_one(half))).collect();
    let server = Server::bind(&Access { listen, token: None, tls: None })?.acting_with(Some(&token))?;
    let (cluster, start, folder) = (fleet::cluster()?, fleet::start()?, tempfile::tempdir()?);
    let (power, past) = (cluster.hosts.iter().map(|host| host.name.clone()).collect(), fleet::past(&cluster, start)?);
    let simulated = Simulated::new(cluster, start, load).paced(SPEED);
    let world = Simulation { simulated: simulated.clone(), folder: folder.path().into(), speed: Some(SPEED) };
    let every = SignedDuration::from_mins(15);
    let options = Options { mode: Mode::Approve, power, every, risk, seed: 1, forecasts: None };
    let mut service = Service::new(Arc::new(world), options)?;
    service.seed = Some(past);

    let (shared, path) = (Arc::clone(&service.shared), folder.path().to_owned());
    thread::spawn(move || stand_in(&shared, &simulated));
    let signals = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::spawn(move || {
        if signals.block_on(tokio::signal::ctrl_c()).is_ok() {
            let _ = fs::remove_dir_all(path);
            process::exit(0);
        }
    });
    ready(&server.url());
    service.run(server, Some(token))
}

/// Plays the operator who is not there, and the one thing that goes wrong.
fn stand_in(shared: &Arc<Shared>, simulated: &Simulated) {
    let (mut waiting_since, mut mishap) = (None, Some(simulated.now() + MISHAP));
    loop {
        thread::sleep(Duration::from_millis(50));
        let now = simulated.now();
        let waiting =
            shared.board().seen.course.as_ref().filter(|it| it.stage == Stage::Waiting).map(|it| it.id.clone());
        waiting_since = waiting.as_ref().map(|_| waiting_since.unwrap_or(now));
        if let Some(id) = waiting.filter(|_| waiting_since.is_some_and(|since| now >= since + GRACE)) {
            // It is refused while the visitor has paused the pilot.
            let _ = Action::Approve(id).perform(shared, "the demo's stand-in");
            waiting_since = None;
        }
        simulated.with_world(|world| {
            let migration = world.migrations.values_mut().find(|migration| !migration.is_over);
            if let Some(migration) = migration.filter(|_| mishap.take_if(|due| now >= *due).is_some()) {
                migration.failure = Some("the demo lets one migration fail".into());
            }
        });
    }
}
