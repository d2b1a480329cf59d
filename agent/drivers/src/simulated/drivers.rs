//! The simulated hypervisor, switches and agents: what each answers, and how it lies when the weather says so.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::{DEFAULT_STEP_SECONDS, Sample};
use plimsoll_host::api::{HostState, VmRecord};
use plimsoll_site::{
    Culprit, Current, DriverError, Examine, Guest, Hardware, Host, Hypervisor, LastCheck, Obstacle, Power, Reading,
    Route, Survey, Task, Votes, Whereabouts,
};

use super::world::TARGET_FAILED;
use super::{Call, Mishap, Simulated, Supply, World, timestamp};
use crate::agents::{Agents, Report};

fn delay(mishap: Option<Mishap>) -> i64 {
    if let Some(Mishap::Late(seconds)) = mishap { seconds } else { 0 }
}

fn is_wrong(mishap: Option<Mishap>) -> bool {
    mishap == Some(Mishap::Wrong)
}

fn silence(host: &str) -> DriverError {
    DriverError::unconfirmed(format!("{host} does not answer"))
}

impl Simulated {
    /// What a survey finds. A `muted` host runs, but seems not to.
    fn survey(&self, world: &World, muted: Option<&String>) -> Survey {
        let answers = |name: &String| world.answers(name) && muted != Some(name);
        let hosts = world.machines.iter().map(|(name, machine)| {
            let (cpus, memory_gib) = (machine.cpus, machine.memory_gib);
            let hardware =
                Hardware { hostname: name.clone(), uuid: Some(name.clone()), cpus, memory_gib, ..Hardware::default() };
            (
                name.clone(),
                if answers(name) {
                    Host::Up(hardware)
                } else {
                    Host::Silent(DriverError::unconfirmed("no route to it"))
                },
            )
        });
        let moving: Vec<&Route> = world.under_way().map(|migration| &migration.route).collect();
        let guests = world.guests.values().filter(|guest| answers(&guest.host)).map(|guest| {
            let migrating = moving.iter().any(|route| route.vm == guest.id);
            Guest {
                id: guest.id.clone(),
                name: guest.name.clone(),
                host: guest.host.clone(),
                vcpus: guest.vcpus,
                memory_gib: guest.memory_gib,
                migrating,
                stuck: migrating.then_some(Obstacle::Migrating),
                cores: Some((self.load)(&guest.id, timestamp(world.now)).into()),
                ..Guest::default()
            }
        });
        let names = || world.machines.keys().cloned();
        let votes =
            || Votes { members: names().map(|name| (name, 1)).collect(), present: names().filter(answers).collect() };
        let duties = world.machines.iter().filter_map(|(name, machine)| Some((name.clone(), machine.duty.clone()?)));
        Survey {
            hosts: hosts.collect(),
            guests: guests.collect(),
            votes: world.votes.then(votes),
            duties: duties.collect(),
            ..Survey::default()
        }
    }

    /// A host that has a wake delay has a controller. That takes the delay, and loses it.
    fn has_controller(&self, host: &str) -> bool {
        self.cluster.host(host).is_some_and(|host| host.wake_after_minutes.is_some())
    }

    /// `None` if the host has no agent.
    fn agent(&self, host: &str) -> Option<Result<(), DriverError>> {
        self.cluster.host(host)?.agent.as_ref()?;
        let is_up = self.with_world(|world| world.machines.get(host).is_some_and(|it| it.answers() && !it.agent_down));
        Some(is_up.then_some(()).ok_or_else(|| silence(&format!("the agent on {host}"))))
    }
}

impl Hypervisor for Simulated {
    fn survey(&self, _: Examine, _: &BTreeMap<String, Hardware>) -> Result<Survey, DriverError> {
        self.call(Call::Survey, |shared, mishap| {
            let world = &shared.world;
            let any = world.machines.keys().nth((world.now / 5) as usize % world.machines.len().max(1));
            self.survey(world, any.filter(|_| is_wrong(mishap)))
        })
    }

    fn answers(&self, host: &str) -> Result<bool, DriverError> {
        self.call(Call::Answers(host), |shared, mishap| shared.world.answers(host) && !is_wrong(mishap))
    }

    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError> {
        self.call(Call::Occupants(host), |shared, mishap| {
            let world = &shared.world;
            let arriving = world.under_way().filter(|it| it.route.to == host).map(|it| it.route.name.clone());
            let here = world.guests.values().filter(|guest| guest.host == host).map(|guest| guest.name.clone());
            let names = here.chain(arriving).filter(|_| !is_wrong(mishap));
            world.answers(host).then(|| names.collect()).ok_or_else(|| silence(host))
        })?
    }

    fn start(&self, route: &Route) -> Result<Option<String>, DriverError> {
        self.call(Call::Start(route), |shared, mishap| {
            let world = &mut shared.world;
            let is_there = world.guests.get(&route.vm).is_some_and(|guest| guest.host == route.from);
            if !is_there || !world.answers(&route.from) || world.pending().any(|it| it.route.vm == route.vm) {
                return Err(DriverError::refused(format!("it is not at rest on {}", route.from)));
            }
            let task = world.migrate(route, delay(mishap));
            if let (true, Some(migration)) = (is_wrong(mishap), world.migrations.get_mut(&task)) {
                migration.failure = Some("the migration broke off".into());
            }
            Ok(Some(task.to_string()))
        })?
    }

    fn task(&self, route: &Route, task: Option<&str>) -> Result<Task, DriverError> {
        self.call(Call::Task(route), |shared, mishap| {
            match task.and_then(|task| shared.world.migrations.get(&task.parse().ok()?)) {
                None => Task::Lost,
                // As for a guest under high availability, whose task ends well as soon as the move is queued.
                Some(_) if is_wrong(mishap) => Task::Ended,
                Some(migration) if !migration.is_over => Task::Running,
                Some(migration) => migration.failure.clone().map_or(Task::Ended, Task::Failed),
            }
        })
    }

    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        self.call(Call::Locate(route), |shared, mishap| {
            let world = &shared.world;
            match world.guests.get(&route.vm).filter(|guest| world.answers(&guest.host)) {
                // A cache that lags.
                _ if is_wrong(mishap) => Whereabouts::On(route.from.clone()),
                _ if world.under_way().any(|migration| migration.route.vm == route.vm) => Whereabouts::Moving,
                Some(guest) => Whereabouts::On(guest.host.clone()),
                None => Whereabouts::Gone,
            }
        })
    }

    fn abandon(&self, _: &Route) {}

    fn culprit(&self, _: &Route, reason: &str) -> Culprit {
        if reason.contains(TARGET_FAILED) { Culprit::Target } else { Culprit::Unknown }
    }
}

/// The switch of one host.
pub(super) struct Switch(pub(super) Simulated, pub(super) String);

impl Switch {
    fn reach(&self) -> Result<&str, DriverError> {
        let is_up = self.0.with_world(|world| world.machines.get(&self.1).is_some_and(|it| !it.switch_down));
        is_up.then_some(&*self.1).ok_or_else(|| DriverError::refused("no route to its switch"))
    }

    /// A wrong reply says that the request was taken, and it was not.
    fn ask(&self, call: Call, on: bool) -> Result<(), DriverError> {
        self.0.call(call, |shared, mishap| {
            if !is_wrong(mishap) {
                shared.world.switch(&self.1, on, delay(mishap));
            }
        })
    }
}

impl Power for Switch {
    fn read(&self) -> Result<Reading, DriverError> {
        self.0.call(Call::Read(self.reach()?), |shared, mishap| {
            let machine = &shared.world.machines[&self.1];
            let state = if (machine.power == Supply::Off) == is_wrong(mishap) { Current::On } else { Current::Off };
            Reading {
                state: machine.has_status.then_some(state),
                may_repeat_shutdown: !machine.has_button_only,
                uuid: machine.switch_belongs_to.clone(),
            }
        })
    }

    fn shut_down(&self, last_check: LastCheck) -> Result<(), DriverError> {
        let host = self.reach()?;
        last_check()?;
        self.ask(Call::ShutDown(host), false)
    }

    fn switch_on(&self, again: bool) -> Result<(), DriverError> {
        let host = self.reach()?;
        let may_undo = again && self.0.with_world(|world| world.machines[host].has_button_only);
        if may_undo { Ok(()) } else { self.ask(Call::SwitchOn(host), true) }
    }
}

impl Agents for Simulated {
    fn read(&self, host: &str, vms: &[(&str, Option<Slot>)], _: Timestamp) -> Option<Result<Report, DriverError>> {
        let step_seconds = DEFAULT_STEP_SECONDS;
        let record = |world: &World, id: &str| {
            let guest = world.guests.get(id)?;
            let last = (world.now / i64::from(step_seconds)) as u32;
            let samples = (last + 1 - world.kept_steps..=last).map(|slot| {
                let usage = Cores::saturating((self.load)(id, timestamp(i64::from(slot) * i64::from(step_seconds))));
                Sample {
                    slot: Slot(slot),
                    usage,
                    demand: usage,
                    ready: world.ready.map(Ready::saturating),
                    memory_gib: None,
                }
            });
            Some(VmRecord {
                id: id.into(),
                name: guest.name.clone(),
                vcpus: Some(guest.vcpus),
                memory_gib: Some(guest.memory_gib),
                step_seconds,
                timezone: "UTC".into(),
                fitted: None,
                samples: samples.collect(),
            })
        };
        let is_mute = self.with_world(|world| world.machines.get(host).is_some_and(|it| it.agent_mute));
        let answer =
            self.agent(host)?.and(if is_mute { Err(silence(&format!("the agent on {host}"))) } else { Ok(()) });
        Some(answer.map(|()| {
            let records = self.with_world(|world| vms.iter().filter_map(|(id, _)| record(world, id)).collect());
            let mut state = HostState { step_seconds, timezone: "UTC".into(), ..HostState::default() };
            state.controller.address = self.has_controller(host).then(|| "simulated".into());
            Report { state, records }
        }))
    }

    fn hand_over(&self, route: &Route) -> Result<bool, DriverError> {
        let Some((from, to)) = self.agent(&route.from).zip(self.agent(&route.to)) else { return Ok(false) };
        from.and(to)?;
        self.call(Call::HandOver(route), |_, _| true)
    }

    fn set_wake(&self, host: &str, _: Option<SignedDuration>) -> Result<(), DriverError> {
        if !self.has_controller(host) {
            return Err(DriverError::refused("it has no controller"));
        }
        self.call(Call::SetWake(host), |_, _| ())
    }

    fn accepts_changes(&self, host: &str) -> Result<(), DriverError> {
        self.agent(host).unwrap_or(Ok(()))
    }
}
