//! An environment of random pictures, for the networks that no native task needs.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::{Env, Error, Field, Image, Spec, Step};

/// The size of the images, and the actions.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub side: usize,
    /// The number of choices of each action, one of which is forbidden at each step.
    pub choices: &'static [u32],
    /// Whether each pixel has those actions.
    pub acts_per_cell: bool,
}

/// No action changes what follows, so a choice that rounding tips the other way alters just one sample.
pub(super) struct RandomImages {
    layout: Layout,
    rng: Pcg64,
    /// This decides the forbidden choices, and how the step before it ended.
    dice: u32,
}

impl RandomImages {
    pub(super) fn new(layout: Layout) -> Self {
        Self { layout, rng: Pcg64::seed_from_u64(0), dice: 0 }
    }

    fn choices(&self) -> impl Iterator<Item = u32> {
        let Layout { side, choices, acts_per_cell } = self.layout;
        choices.repeat(if acts_per_cell { side * side } else { 1 }).into_iter()
    }

    fn draw(&mut self, observation: &mut [f32]) {
        observation.fill_with(|| self.rng.random::<u8>().into());
        self.dice = self.rng.random();
    }
}

impl Env for RandomImages {
    fn spec(&self) -> Spec {
        let actions = (0..)
            .zip(self.choices())
            .map(|(index, choices)| Field::discrete(&format!("choice[{index}]"), choices));
        let side = self.layout.side;
        Spec::of_image("RandomImages", Duration::ZERO, Image::new(side, side, 1), actions.collect()).masked()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.rng = Pcg64::seed_from_u64(seed);
        self.draw(observation);
        Ok(())
    }

    fn mask(&self, allowed: &mut [bool]) {
        let flags =
            self.choices().flat_map(|choices| (0..choices).map(move |choice| choice != self.dice % choices));
        allowed.iter_mut().zip(flags).for_each(|(allowed, flag)| *allowed = flag);
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.draw(observation);
        Ok(Step::new(action[0].into(), self.dice.is_multiple_of(29), self.dice % 29 == 1))
    }
}
