//! Chemistry's episodes.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Colours, Laws, Mode, picture};
use crate::scene::Scene;
use crate::spec::choice;
use crate::{Env, Error, Spec, Step};

/// Random play draws from an episode's seed too, and would otherwise retrace the walk to the goal.
const SALT: u64 = 0x5a17_c4e3_0000_0000;

pub(crate) struct ChemistryEnv {
    laws: Arc<Laws>,
    /// The index of the object at each place in the causal order.
    order: Vec<usize>,
    mode: Mode,
    /// The state and the goal are kept in causal order.
    state: Colours,
    goal: Colours,
    steps: usize,
}

impl ChemistryEnv {
    pub(crate) fn boxed(laws: Arc<Laws>) -> Box<dyn Env> {
        let order = laws.world.causal_order();
        let mode = laws.world.mode;
        let blank = Colours::default();
        Box::new(Self { laws, order, mode, state: blank, goal: blank, steps: 0 })
    }

    /// Returns the state and the goal, by the objects' indices.
    fn shown(&self) -> [Colours; 2] {
        [self.state, self.goal].map(|colours| {
            let mut shown = Colours::default();
            self.order.iter().zip(colours).for_each(|(&index, colour)| shown[index] = colour);
            shown
        })
    }
}

impl Env for ChemistryEnv {
    fn spec(&self) -> Spec {
        self.laws.world.size.spec()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let size = self.laws.world.size;
        let mut rng = Pcg64::seed_from_u64(seed ^ SALT);
        let mut draw = |choices: usize| rng.random_range(0..choices as u32);
        self.state = self.laws.start(draw(size.colours) as u8, self.mode);
        self.goal = self.state;
        self.steps = 0;
        match self.mode {
            Mode::Iid => (0..size.walk()).for_each(|_| {
                self.laws.paint(&mut self.goal, size.parts(draw(size.actions()) as usize), self.mode)
            }),
            Mode::OodS => self.goal[..size.objects].fill(draw(size.colours) as u8),
        }
        size.observe(self.shown(), observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let size = self.laws.world.size;
        let (index, colour) = size.parts(choice(action, size.actions() as u32)? as usize);
        let object = self.order.iter().position(|&other| other == index).expect("each object has a place");
        self.laws.paint(&mut self.state, (object, colour), self.mode);
        self.steps += 1;
        size.observe(self.shown(), observation);
        let has_arrived = self.state == self.goal;
        Ok(Step::new(f64::from(has_arrived), has_arrived, !has_arrived && self.steps > size.walk()))
    }

    /// Switches to the training mechanisms. Only the trainer calls this, so the world's mode applies to test episodes alone.
    fn set_progress(&mut self, _: f64) {
        self.mode = Mode::Iid;
    }

    fn scene(&self) -> Option<Scene> {
        Some(picture::draw(self.shown(), &self.laws.world.edges()))
    }
}
