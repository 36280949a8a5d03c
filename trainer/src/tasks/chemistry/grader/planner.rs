//! Chooses each action by trying plans in the model.

use std::sync::Arc;

use anyhow::Result;
use policy_toolchain::internal::Agent;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::tasks::chemistry::Colours;

use super::model::{Model, hot, one_hot};
use super::settings::{GraderSettings, Search};
use crate::nn::distribution::argmax;

/// A predicted state within this Euclidean distance of the one-hot goal counts as having reached it.
const ARRIVAL: f32 = 0.1;

#[derive(Clone)]
pub(crate) struct Planner {
    model: Arc<Model>,
    settings: GraderSettings,
    /// The chance of a random action.
    exploration: f64,
    rng: Pcg64,
}

/// A plan's first action and predicted end. The plans that end nearest the goal sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Plan {
    /// The number of objects that are wrong or downstream of a wrong one. That many steps are sure to reach the goal.
    unsettled: u32,
    wrong: u32,
    end: Colours,
    first_action: usize,
}

impl Planner {
    pub(super) fn new(model: Arc<Model>, settings: GraderSettings, exploration: f64) -> Self {
        Self { model, settings, exploration, rng: Pcg64::seed_from_u64(0) }
    }

    pub(super) fn choose(&mut self, [state, goal]: [Colours; 2]) -> Result<usize> {
        if self.rng.random_bool(self.exploration) {
            return Ok(self.rng.random_range(0..self.model.size.actions()));
        }
        match self.settings.planner {
            Search::Beam => self.search_beam(state, goal),
            Search::Shooting => self.shoot(state, goal),
        }
    }

    /// Returns the first action of the best plan that a beam search finds.
    fn search_beam(&self, state: Colours, goal: Colours) -> Result<usize> {
        let size = self.model.size;
        let edges = &self.model.structure.edges;
        let wrong_in = |end: &Colours| {
            (0..size.objects).map(|object| u32::from(end[object] != goal[object]) << object).sum::<u32>()
        };
        let plan = |first_action, &end: &Colours| {
            let wrong = wrong_in(&end);
            Plan {
                unsettled: edges.downstream(wrong).count_ones(),
                wrong: wrong.count_ones(),
                end,
                first_action,
            }
        };
        let mut beam: Vec<Plan> = self
            .model
            .successors(&state)?
            .iter()
            .enumerate()
            .map(|(action, end)| plan(action, end))
            .collect();
        if self.settings.caution {
            // Mechanisms can shift while the graph stays, so progress must not rest on them.
            let at_worst = |plan: &Plan| {
                edges
                    .downstream(wrong_in(&plan.end) | edges.children(size.parts(plan.first_action).0))
                    .count_ones()
            };
            let least = beam.iter().map(at_worst).min();
            beam.retain(|plan| Some(at_worst(plan)) == least);
        }
        let mut nearest = *beam.iter().min().expect("there is an action");
        for _ in 1..self.settings.plan_steps {
            if nearest.wrong == 0 || beam.iter().all(|plan| plan.first_action == nearest.first_action) {
                break;
            }
            beam.sort_unstable();
            beam.dedup_by_key(|plan| plan.end);
            for Plan { end, first_action, .. } in
                std::mem::take(&mut beam).into_iter().take(self.settings.candidates)
            {
                beam.extend(self.model.successors(&end)?.iter().map(|end| plan(first_action, end)));
            }
            // Of two plans that end equally near the goal, the shorter is kept.
            let distance = |plan: &Plan| (plan.unsettled, plan.wrong);
            nearest = beam
                .iter()
                .min()
                .copied()
                .filter(|longer| distance(longer) < distance(&nearest))
                .unwrap_or(nearest);
        }
        Ok(nearest.first_action)
    }

    /// Returns the first action of the best of some random plans. A plan's cost is the sum of its distances from
    /// the goal, until it arrives.
    fn shoot(&mut self, state: Colours, goal: Colours) -> Result<usize> {
        let size = self.model.size;
        let plans = self.settings.candidates;
        let [start, goal] = [state, goal].map(|colours| one_hot(size, &colours).collect::<Vec<_>>());
        let mut states = start.repeat(plans);
        let mut first_actions = None;
        let mut merits = vec![0.0; plans];
        let mut has_met_goal = vec![false; plans];
        for _ in 0..self.settings.plan_steps {
            let actions: Vec<usize> = (0..plans).map(|_| self.rng.random_range(0..size.actions())).collect();
            let steps = states.chunks(goal.len()).zip(&actions);
            let rows: Vec<f32> = steps
                .flat_map(|(state, &action)| state.iter().copied().chain(hot(size.actions(), action)))
                .collect();
            states = self.model.predict(&rows)?;
            for (plan, state) in states.chunks(goal.len()).enumerate() {
                let distance =
                    state.iter().zip(&goal).map(|(value, goal)| (value - goal).powi(2)).sum::<f32>().sqrt();
                has_met_goal[plan] |= distance < ARRIVAL;
                merits[plan] -= if has_met_goal[plan] { 0.0 } else { distance };
            }
            first_actions.get_or_insert(actions);
        }
        Ok(first_actions.expect("a plan has a step")[argmax(&merits)])
    }
}

impl Agent for Planner {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.rng = Pcg64::seed_from_u64(seed);
        Ok(())
    }

    fn act(&mut self, observation: &[f32], _: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        action[0] = self.choose(self.model.size.read(observation))? as f32;
        Ok(())
    }
}
