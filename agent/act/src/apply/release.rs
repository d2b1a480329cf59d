//! Lifts, at the operator's word, what a failure has left on a VM or a host.

use plimsoll_site::{Event, Examine};
use serde_json::json;

use super::{ApplyError, Session};

impl Session<'_> {
    /// Ends the hold that a wake has put on every host. Returns false if there was none.
    pub fn let_hosts_sleep(&mut self) -> Result<bool, ApplyError> {
        let was_held = self.ledger.state.all_on_until.take().is_some_and(|until| until > self.now());
        self.ledger.save()?;
        if was_held {
            self.site.note(Event::Released, self.by.as_deref().unwrap_or_default(), "Hosts may be switched off again");
        }
        Ok(was_held)
    }

    /// Lifts the holds on the VMs and hosts of these names or ids, or on none of them if one is not held.
    pub fn release(&mut self, names: &[String]) -> Result<(), ApplyError> {
        self.settle()?;
        let survey = self.survey(Examine::None)?;
        self.hand_over_late(&survey);
        let mut state = self.state().clone();
        let mut lifted = Vec::new();
        let mut subjects = Vec::new();
        for name in names {
            let before = lifted.len();
            let namesakes = survey.guests.iter().filter(|guest| guest.name == *name).map(|guest| &guest.id);
            for id in namesakes.chain([name]) {
                if survey.guests.iter().any(|guest| guest.id == *id && guest.migrating) {
                    return Err(ApplyError::Release(format!("{name} is still migrating")));
                }
                let name = survey.guests.iter().find(|guest| guest.id == *id).map_or(name, |guest| &guest.name);
                lifted.extend(state.quarantine.remove(id).map(|_| format!("{name} may move again")));
                lifted.extend(state.handovers.remove(id).map(|_| format!("the last move of {name} counts as settled")));
            }
            state
                .failed_moves
                .retain(|failed| ![&failed.route.vm, &failed.route.name, &failed.route.to].contains(&name));
            lifted.extend(state.barred_targets.remove(name).map(|_| format!("{name} may take VMs again")));
            lifted.extend(state.kept_on.remove(name).map(|_| format!("{name} may be switched off again")));
            // A sleeper that is still listed must stay ours, or nobody would wake it.
            if self.site.cluster.host(name).is_none() {
                lifted.extend(state.sleepers.remove(name).map(|_| format!("{name} is no longer Plimsoll's to wake")));
            }
            subjects.resize(lifted.len(), name);
            if lifted.len() == before {
                return Err(ApplyError::Release(format!("no VM or host called {name:?} is held")));
            }
        }
        self.ledger.state = state;
        self.ledger.save()?;
        for (name, line) in subjects.into_iter().zip(lifted) {
            let hosts = Vec::from_iter(self.site.cluster.host(name).map(|host| &*host.name));
            self.site.folder.log(
                self.now(),
                Event::Released,
                json!({ "detail": line, "by": self.by, "concerns": hosts }),
            );
            (self.report)(&line);
        }
        Ok(())
    }
}
