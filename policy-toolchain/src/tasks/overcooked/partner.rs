//! The partners that can take a seat in Overcooked, and the check that one fits a kitchen.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use simulator::Error;
use simulator::internal::{Setup, Task};
use simulator::tasks::overcooked::{Action, Game, Kitchen, PartnerSeat, Plan, Player, Rules, View};

use crate::agent::{Agent, OwnedAgent};
use crate::file::PolicyFile;
use crate::tasks::read_policy;

/// Whoever takes the other seat in a kitchen.
#[derive(Clone)]
pub enum Partner {
    /// The partner never moves.
    Stay,
    /// The partner takes any of the six actions at random.
    Random,
    /// A quantized policy chooses its actions.
    Trained(Arc<PolicyFile>, Box<Setup>),
}

impl Partner {
    /// Returns the partner that `stay`, `random` or the path of a policy names.
    pub fn named(name: &Path) -> Result<Self> {
        match name.to_str() {
            Some("stay") => Ok(Self::Stay),
            Some("random") => Ok(Self::Random),
            _ => Self::trained(read_policy(name)?),
        }
    }

    pub(super) fn trained(file: PolicyFile) -> Result<Self> {
        let spec = file.spec();
        let setup = file.setup()?;
        let own = if spec.id.is_empty() { "no environment" } else { &spec.id };
        ensure!(setup.tasks.overcooked.layout.is_some(), "it was trained for {own}, and not for Overcooked");
        spec.check_interface(Task::native(&spec.id, setup.clone())?.spec())?;
        Ok(Self::Trained(Arc::new(file), Box::new(setup)))
    }

    /// Returns the policy, if the partner is one.
    pub fn file(&self) -> Option<&PolicyFile> {
        if let Self::Trained(file, _) = self { Some(file) } else { None }
    }

    /// Returns the layout and the rules that the partner was trained for, if it was trained.
    pub(super) fn kitchen(&self) -> Option<(&Plan, Rules)> {
        let Self::Trained(_, setup) = self else { return None };
        Some((setup.tasks.overcooked.layout.as_ref()?, setup.tasks.overcooked.rules.unwrap_or_default()))
    }

    /// Fails if the partner was trained for another layout or other rules. It would still act there, and achieve nothing.
    pub(super) fn check_fits(&self, plan: &Plan, rules: Rules) -> Result<()> {
        let Some((own_plan, own_rules)) = self.kitchen() else { return Ok(()) };
        own_plan.check_is(plan)?;
        ensure!(
            own_rules == rules,
            "it was trained for the {own_rules} rules, and this game has the {rules} ones"
        );
        Ok(())
    }

    pub(super) fn player(&self) -> Box<dyn Player> {
        match self {
            Self::Stay => Box::new(Untrained(&[Action::Stay], Pcg64::seed_from_u64(0))),
            Self::Random => Box::new(Untrained(&Action::ALL, Pcg64::seed_from_u64(0))),
            Self::Trained(file, setup) => Box::new(Trained {
                agent: OwnedAgent::set_up(file.clone(), setup),
                view: setup.tasks.overcooked.encoding.unwrap_or_default(),
                observation: Vec::new(),
            }),
        }
    }

    /// Gives the partner with this name a seat in each of the task's games, and returns it.
    pub fn take_seat(name: &Path, task: &mut Task, learner_seat: Option<usize>) -> Result<Self> {
        let kitchen =
            task.source_mut::<Kitchen>().context("`partner` is for Overcooked, which has a second seat")?;
        let fitting =
            |partner: Self| partner.check_fits(kitchen.layout.plan(), kitchen.rules).map(|()| partner);
        let partner = Self::named(name).and_then(fitting);
        let partner = partner.with_context(|| format!("{} cannot be the partner", name.display()))?;
        let seated = partner.clone();
        kitchen.partner = Some(PartnerSeat { make: Arc::new(move || seated.player()), learner_seat });
        Ok(partner)
    }
}

/// A player that draws uniformly from these actions.
struct Untrained(&'static [Action], Pcg64);

impl Player for Untrained {
    fn reset(&mut self, seed: u64) -> Result<(), Error> {
        self.1 = Pcg64::seed_from_u64(seed);
        Ok(())
    }

    fn act(&mut self, _: &Game, _: usize) -> Result<Action, Error> {
        Ok(*self.0.choose(&mut self.1).expect("there is an action"))
    }
}

struct Trained {
    agent: OwnedAgent,
    view: View,
    observation: Vec<f32>,
}

impl Player for Trained {
    fn reset(&mut self, seed: u64) -> Result<(), Error> {
        self.agent.reset(seed).map_err(|error| Error::Other(error.into()))
    }

    fn act(&mut self, game: &Game, seat: usize) -> Result<Action, Error> {
        let mut action = [0.0];
        self.view.observe(game, seat, &mut self.observation);
        self.agent.act(&self.observation, None, &mut action).map_err(|error| Error::Other(error.into()))?;
        Action::ALL.get(action[0] as usize).copied().ok_or_else(|| Error::InvalidAction(action.into()))
    }
}
