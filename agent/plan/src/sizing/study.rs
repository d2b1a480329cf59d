//! All that is asked at once: each cluster sized by itself, under each what-if, and with each model that could be bought.

use plimsoll_data::Cluster;

use super::{
    Bill, Case, Doubt, Model, Proposal, Purchase, Request, Saving, Sizing, SizingError, WhatIf, YearOfHosts, size,
};

/// What to try beside the fleet as it is.
#[derive(Clone, Debug, Default)]
pub struct Variants {
    /// The changes that are shown one by one.
    pub alone: Vec<WhatIf>,
    /// Those that the answer assumes.
    pub together: Vec<WhatIf>,
    /// If there are any, the cheapest replaces today's hosts.
    pub models: Vec<Model>,
}

/// The answers for every cluster of a file.
pub struct Study {
    /// The whole fleet, with the changes that the answers assume.
    pub case: Case,
    /// For each cluster.
    pub findings: Vec<Finding>,
}

/// The answer for one cluster.
pub struct Finding {
    /// The cluster, with the changes and the new hosts that the answer assumes.
    pub case: Case,
    /// The answer.
    pub sizing: Sizing,
    /// How to get there.
    pub proposal: Proposal,
    /// The fleet as it is, each change and each model alone, and all together. The last is the answer's.
    pub scenarios: Vec<Scenario>,
    /// The choices, if there are models.
    pub purchase: Option<Purchase>,
}

/// One of the cases that are shown side by side.
#[derive(Clone)]
pub struct Scenario {
    /// The changes that it assumes.
    pub changes: Vec<WhatIf>,
    /// The model that replaces today's hosts.
    pub model: Option<Model>,
    /// How many VMs it has.
    pub vms: usize,
    /// The hosts that it needs, and what they save against today's.
    pub result: Result<(Sizing, Saving), SizingError>,
}

impl Study {
    /// Sizes every cluster of `today`.
    ///
    /// # Errors
    /// If a change or a model does not fit the file, or some cluster has no answer.
    pub fn new(today: &Case, variants: &Variants, request: Request<'_>) -> Result<Self, SizingError> {
        for model in &variants.models {
            today.completed(model).map_err(SizingError::WhatIf)?;
        }
        let case = today.with(&variants.together)?;
        let mut findings = Vec::new();
        for (cluster, part) in case.clusters().into_iter().enumerate() {
            let name = part.name().map(str::to_owned);
            let within = |error| name.into_iter().fold(error, |error, name| SizingError::Within(name, Box::new(error)));
            findings
                .push(Trials { today, cluster, variants, request, done: Vec::new() }.finding(part).map_err(within)?);
        }
        Ok(Self { case, findings })
    }

    /// What the operator should know of the input, each once.
    pub fn doubts(&self) -> Vec<&Doubt> {
        let mut doubts = Vec::new();
        for doubt in self.findings.iter().flat_map(|finding| &finding.case.doubts) {
            if !doubts.contains(&doubt) {
                doubts.push(doubt);
            }
        }
        doubts
    }

    /// The cluster file after all the proposals.
    pub fn written(&self) -> Cluster {
        self.case.written(self.findings.iter().map(|finding| &finding.proposal))
    }
}

/// The scenarios of one cluster. None is sized twice.
struct Trials<'a> {
    today: &'a Case,
    cluster: usize,
    variants: &'a Variants,
    request: Request<'a>,
    done: Vec<Scenario>,
}

impl Trials<'_> {
    /// `case` has the changes that the answer assumes.
    fn finding(mut self, mut case: Case) -> Result<Finding, SizingError> {
        let variants = self.variants;
        let purchase = if variants.models.is_empty() { None } else { Some(self.purchase(&case)?) };
        let model = purchase.as_ref().map(|purchase| purchase.choice().0);
        let answer = self.scenario(&variants.together, model)?;
        let (sizing, _) = answer.result.clone()?;
        if let Some(model) = model {
            case = case.buying(model)?;
        }
        let proposal = Proposal::new(&case, &sizing, self.request)?;

        let mut scenarios = vec![self.scenario(&[], None)?];
        for change in &variants.alone {
            scenarios.push(self.scenario(std::slice::from_ref(change), None)?);
        }
        for model in &variants.models {
            scenarios.push(self.scenario(&[], Some(model))?);
        }
        scenarios.retain(|other| !other.assumes(&answer.changes, model));
        scenarios.push(answer);
        Ok(Finding { case, sizing, proposal, scenarios, purchase })
    }

    fn purchase(&mut self, case: &Case) -> Result<Purchase, SizingError> {
        let variants = self.variants;
        let years = case.cluster.costs.years();
        let mut offers = Vec::new();
        let mut before = None;
        for model in &variants.models {
            let saving = self.scenario(&variants.together, Some(model))?.result.map(|(_, saving)| saving);
            before = before.or(saving.as_ref().ok().map(|saving| saving.before));
            offers.push((model.clone(), saving.map(|saving| Bill::new(saving.after, years))));
        }
        let (Some(chosen), Some(before)) = (Purchase::best(&offers), before) else {
            return Err(offers.swap_remove(0).1.expect_err("no model will do"));
        };
        let kept = self.scenario(&variants.together, None)?.result;
        let keep = kept.map(|(_, saving)| Bill::new(saving.after, years));
        let hardware = case.cluster.costs.host_per_year.and(before.hardware);
        Ok(Purchase { today: Bill::new(YearOfHosts { hardware, ..before }, years), keep, offers, chosen })
    }

    fn scenario(&mut self, changes: &[WhatIf], model: Option<&Model>) -> Result<Scenario, SizingError> {
        if let Some(done) = self.done.iter().find(|done| done.assumes(changes, model)) {
            return Ok(done.clone());
        }
        let mut case = self.today.with(changes)?.clusters().swap_remove(self.cluster);
        if let Some(model) = model {
            case = case.buying(model)?;
        }
        let result = size(&case, self.request).map(|sizing| {
            let saving = sizing.saving(&case);
            (sizing, saving)
        });
        let scenario =
            Scenario { changes: changes.to_vec(), model: model.cloned(), vms: case.cluster.vms.len(), result };
        self.done.push(scenario.clone());
        Ok(scenario)
    }
}

impl Scenario {
    fn assumes(&self, changes: &[WhatIf], model: Option<&Model>) -> bool {
        self.changes == changes && self.model.as_ref() == model
    }
}
