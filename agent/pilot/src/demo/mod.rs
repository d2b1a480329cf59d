//! The real pilot and console on two simulated clusters with a fast clock.

mod fleet;
mod simulation;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, process, thread};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Probability;
use plimsoll_data::Cluster;
use plimsoll_drivers::simulated::Simulated;
use plimsoll_http::{Access, Secret, Server};

use crate::board::Shared;
use crate::status::Stage;
use crate::{Action, Crew, Mode, Options, Service, Start};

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
    let token = Secret::random();
    let folder = tempfile::tempdir()?;
    let start = fleet::start()?;
    let server = Server::bind(&Access { listen, token: None, tls: None })?.acting_with(Some(&token))?;
    let pilot = |(name, cluster): (&'static str, Cluster)| {
        let folder = folder.path().join(name);
        Start { name: name.into(), open: Box::new(move || open(name, cluster.clone(), start, &folder, risk)) }
    };
    let crew = Crew::new([("office", fleet::office()?), ("everyday", fleet::everyday()?)].map(pilot).into())?;
    let path = folder.path().to_owned();
    let signals = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::spawn(move || {
        if signals.block_on(tokio::signal::ctrl_c()).is_ok() {
            let _ = fs::remove_dir_all(path);
            process::exit(0);
        }
    });
    ready(&server.url());
    crew.run(server, Some(token.expose().into()))
}

fn open(name: &'static str, cluster: Cluster, start: Timestamp, folder: &Path, risk: Probability) -> Result<Service> {
    let power = cluster.hosts.iter().filter(|host| host.power.is_some()).map(|host| host.name.clone()).collect();
    let past = fleet::past(&cluster, start)?;
    let simulated = Simulated::new(cluster, start, load).paced(SPEED);
    let world = Simulation { name, simulated: simulated.clone(), folder: folder.into(), speed: Some(SPEED) };
    let options =
        Options { mode: Mode::Approve, power, every: SignedDuration::from_mins(15), risk, seed: 1, forecasts: None };
    let mut service = Service::new(Arc::new(world), options)?;
    service.seed = Some(past);
    let shared = Arc::clone(&service.shared);
    thread::spawn(move || stand_in(&shared, &simulated));
    Ok(service)
}

/// Plays the operator who is not there, and the one thing that goes wrong.
fn stand_in(shared: &Arc<Shared>, simulated: &Simulated) {
    let mut waiting_since = None;
    let mut mishap = Some(simulated.now() + MISHAP);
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
