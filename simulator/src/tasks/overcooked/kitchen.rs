//! The game as an environment of two agents. A partner may take one of their seats.

use std::sync::Arc;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::{Action, Game, IDS, Layout, PREFIX, Plan, Rules, family, features, grid};
use crate::scene::Scene;
use crate::spec::choice;
use crate::suggest::suggestion;
use crate::{Env, Error, Field, Spec, Step};

/// An episode has this many steps.
pub const HORIZON: u32 = 400;
/// People play at this pace.
pub const STEPS_PER_SECOND: u32 = 6;
/// A cook observes this many values under [`View::Features`].
pub const FEATURES: usize = features::COUNT;

/// How a cook sees the kitchen.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum View {
    /// A cook sees 96 numbers.
    #[default]
    Features,
    /// A cook sees an image of 26 channels.
    Grid,
}

impl View {
    /// Replaces `observation` with what the cook in this seat sees.
    pub fn observe(self, game: &Game, seat: usize, observation: &mut Vec<f32>) {
        let length = if self == Self::Grid { grid::image(game.layout()).size() } else { features::COUNT };
        observation.resize(length, 0.0);
        self.write(game, seat, observation);
    }

    fn write(self, game: &Game, seat: usize, observation: &mut [f32]) {
        match self {
            Self::Features => features::write(game, seat, observation),
            Self::Grid => grid::write(game, seat, observation),
        }
    }
}

/// Whatever chooses one cook's actions from the whole game.
pub trait Player: Send {
    /// Starts a game. All of the player's randomness must come from this seed.
    fn reset(&mut self, seed: u64) -> Result<(), Error>;

    /// Returns what the cook in this seat does next.
    fn act(&mut self, game: &Game, seat: usize) -> Result<Action, Error>;
}

/// A player who takes a seat, whatever action is given for it.
#[derive(Clone)]
pub struct PartnerSeat {
    /// This makes a player for each copy of the environment.
    pub make: Arc<dyn Fn() -> Box<dyn Player> + Send + Sync>,
    /// The policy has this seat. Without it, an even seed gives the policy seat 0, and an odd one seat 1.
    pub learner_seat: Option<usize>,
}

/// How the episodes of a training run change. Each figure is a share of the run.
#[derive(Clone, Copy, Default)]
pub struct Annealing {
    /// Shaped rewards fade from their full size to nothing over this share.
    pub shaping_horizon: f64,
    /// The chance that the partner plays rises from 0 to 1 over this share.
    pub partner_ramp: f64,
}

/// An opened kitchen, from which copies of the environment are made. `Task::source_mut` returns it.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Kitchen {
    pub id: String,
    pub layout: Arc<Layout>,
    pub rules: Rules,
    pub view: View,
    pub partner: Option<PartnerSeat>,
    pub annealing: Annealing,
}

impl Kitchen {
    /// Opens a kitchen with the default settings. `plan` stands for the id's layout, and is needed unless that is a classic.
    pub(super) fn new(id: &str, plan: Option<Plan>) -> Result<Self, Error> {
        let classic = id.strip_prefix(PREFIX).and_then(Plan::classic);
        let id = classic.as_ref().map_or(id.into(), |classic| format!("{PREFIX}{}", classic.name));
        let unknown = || {
            let hint = family::hint(&id).unwrap_or_else(|| suggestion(&id, IDS));
            Error::Unknown { id: id.clone(), hint }
        };
        let layout = Arc::new(Layout::new(plan.or(classic).ok_or_else(unknown)?)?);
        Ok(Self {
            id,
            layout,
            rules: Rules::default(),
            view: View::default(),
            partner: None,
            annealing: Annealing::default(),
        })
    }

    pub(super) fn spec(&self) -> Spec {
        let period = Duration::from_secs(1) / STEPS_PER_SECOND;
        let actions = vec![Field::discrete("action", Action::ALL.len() as u32)];
        let spec = match self.view {
            View::Features => Spec::new(&self.id, period, features::fields(&self.layout), actions),
            View::Grid => Spec::of_image(&self.id, period, grid::image(&self.layout), actions),
        };
        Spec { agents: 2, ..spec }
    }

    pub(super) fn env(&self) -> Box<dyn Env> {
        Box::new(KitchenEnv {
            game: Game::new(self.layout.clone(), self.rules, HORIZON),
            partner: self.partner.as_ref().map(|partner| (partner.make)()),
            partners_seat: None,
            partner_chance: 1.0,
            shaping: 0.0,
            shaped: [0; 2],
            kitchen: self.clone(),
        })
    }
}

struct KitchenEnv {
    kitchen: Kitchen,
    game: Game,
    partner: Option<Box<dyn Player>>,
    /// The partner has this seat, if it plays in this episode.
    partners_seat: Option<usize>,
    partner_chance: f64,
    /// Shaped rewards are multiplied by this.
    shaping: f64,
    /// Each cook earned this shaped reward in the latest step.
    shaped: [u8; 2],
}

impl KitchenEnv {
    fn observe(&self, observation: &mut [f32]) {
        let rows = observation.chunks_exact_mut(observation.len() / 2);
        rows.enumerate().for_each(|(seat, row)| self.kitchen.view.write(&self.game, seat, row));
    }
}

impl Env for KitchenEnv {
    fn spec(&self) -> Spec {
        self.kitchen.spec()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.game = Game::new(self.kitchen.layout.clone(), self.kitchen.rules, HORIZON);
        let mut rng = Pcg64::seed_from_u64(seed);
        let present = self.kitchen.partner.as_ref().filter(|_| rng.random_bool(self.partner_chance));
        self.partners_seat = present.map(|partner| 1 - partner.learner_seat.unwrap_or((seed % 2) as usize));
        if let Some(partner) = &mut self.partner {
            partner.reset(rng.random())?;
        }
        self.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let [first, second] = *action else { return Err(Error::InvalidAction(action.to_vec())) };
        let read =
            |action| choice(&[action], Action::ALL.len() as u32).map(|index| Action::ALL[index as usize]);
        let mut actions = [read(first)?, read(second)?];
        if let Some((partner, seat)) = self.partner.as_mut().zip(self.partners_seat) {
            actions[seat] = partner.act(&self.game, seat)?;
        }
        let earnings = self.game.step(actions);
        self.shaped = earnings.shaped;
        self.observe(observation);
        Ok(Step::new(earnings.score.into(), false, self.game.steps_left == 0))
    }

    fn set_progress(&mut self, progress: f64) {
        let rise = |end: f64| if progress < end { progress / end } else { 1.0 };
        let Annealing { shaping_horizon, partner_ramp } = self.kitchen.annealing;
        self.shaping = 1.0 - rise(shaping_horizon);
        self.partner_chance = rise(partner_ramp);
    }

    fn shaped_reward(&self, agent: usize) -> f64 {
        self.shaping * f64::from(self.shaped[agent])
    }

    fn is_controlled(&self, agent: usize) -> bool {
        self.partners_seat != Some(agent)
    }

    fn scene(&self) -> Option<Scene> {
        Some(self.game.scene())
    }
}
