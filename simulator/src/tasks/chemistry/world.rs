//! The settings that tell one Chemistry task from another.

use std::time::Duration;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::Edges;
use crate::{Error, Field, Spec};

/// The environment's id.
pub const ID: &str = "chemistry";
/// A world has at most this many objects, and at most this many colours.
pub(super) const MAX_COUNT: usize = 12;

/// Each object's colour. Those beyond the last object are zero.
pub type Colours = [u8; MAX_COUNT];

/// The shape of the causal graph.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Graph {
    /// Each object is the parent of the next.
    Chain,
    /// Every other object is a parent of the last.
    Collider,
    /// The graph is a binary tree, in which grandparents count as parents too.
    Jungle,
    /// Each object is a parent of all later ones.
    Full,
}

/// What test episodes are like. Training episodes are the same in both.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Test episodes are like those of training.
    Iid,
    /// Test episodes have other mechanisms on the same graph, and goals of one colour.
    OodS,
}

/// All that an agent may know of a world.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// The world has this many objects.
    pub objects: usize,
    /// Each object has one of this many colours.
    pub colours: usize,
}

/// One Chemistry task.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct World {
    pub graph: Graph,
    pub mode: Mode,
    #[serde(flatten)]
    pub size: Size,
    /// This seed draws the mechanisms, and any shuffle.
    pub seed: u64,
    /// If this is set, the objects' indices are out of causal order.
    pub is_shuffled: bool,
}

impl Default for World {
    fn default() -> Self {
        let size = Size { objects: 5, colours: 5 };
        Self { graph: Graph::Chain, mode: Mode::Iid, size, seed: 1, is_shuffled: false }
    }
}

impl Size {
    /// Returns the size that a spec shows, if it is Chemistry's.
    pub fn of(spec: &Spec) -> Option<Self> {
        let colours = spec.observations.first().filter(|_| spec.id == ID)?.domain.choices()? as usize;
        let size = Self { objects: spec.observations.len() / 2, colours };
        spec.check_interface(&size.spec()).is_ok().then_some(size)
    }

    /// Returns the number of actions, which is one for each colour of each object. A one-hot state is as wide.
    pub fn actions(self) -> usize {
        self.objects * self.colours
    }

    /// Returns the object that an action paints, and its new colour.
    pub fn parts(self, action: usize) -> (usize, u8) {
        (action / self.colours, (action % self.colours) as u8)
    }

    /// Returns how many random actions lead from the start to the goal. An episode has one step more.
    pub fn walk(self) -> usize {
        2 * self.objects
    }

    /// Returns the spaces. An observation is each object's colour, and then each one's goal.
    pub fn spec(self) -> Spec {
        let field = |half, object| Field::discrete(&format!("{half}_{object}"), self.colours as u32);
        let halves = ["colour", "goal"].into_iter();
        let observations = halves.flat_map(|half| (0..self.objects).map(move |object| field(half, object)));
        let actions = vec![Field::discrete("paint", self.actions() as u32)];
        Spec::new(ID, Duration::ZERO, observations.collect(), actions)
    }

    /// Writes the observation of a state and a goal.
    pub fn observe(self, halves: [Colours; 2], observation: &mut [f32]) {
        let colours = halves.iter().flat_map(|half| &half[..self.objects]);
        observation.iter_mut().zip(colours).for_each(|(value, &colour)| *value = colour.into());
    }

    /// Returns the state and the goal in an observation.
    pub fn read(self, observation: &[f32]) -> [Colours; 2] {
        let mut halves = [Colours::default(); 2];
        let colours = halves.iter_mut().flat_map(|half| &mut half[..self.objects]);
        colours.zip(observation).for_each(|(colour, &value)| *colour = value as u8);
        halves
    }
}

impl World {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let Size { objects, colours } = self.size;
        match [("objects", objects), ("colours", colours)]
            .iter()
            .find(|(_, count)| !(2..=MAX_COUNT).contains(count))
        {
            Some((key, _)) => Err(Error::option(format!("`{key}` must be from 2 to {MAX_COUNT}"))),
            None => Ok(()),
        }
    }

    /// Returns the objects' indices, with each parent before its children.
    pub fn causal_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.size.objects).collect();
        let mut rng = Pcg64::seed_from_u64(!self.seed);
        // In every graph the last object has a parent, so this puts at least one edge against the indices.
        while self.is_shuffled && order.last() != Some(&0) {
            order.shuffle(&mut rng);
        }
        order
    }

    /// Returns the true graph, by the objects' indices.
    pub fn edges(&self) -> Edges {
        let order = self.causal_order();
        let rank = |object| order.iter().position(|&other| other == object).expect("each object has a place");
        Edges::new(self.size.objects, |parent, child| self.joins(rank(parent), rank(child)))
    }

    /// Returns whether there is an edge between two places in the causal order.
    pub(super) fn joins(&self, parent: usize, child: usize) -> bool {
        let above = |node: usize| node.saturating_sub(1) / 2;
        parent < child
            && match self.graph {
                Graph::Chain => parent + 1 == child,
                Graph::Collider => child + 1 == self.size.objects,
                Graph::Jungle => parent == above(child) || parent == above(above(child)),
                Graph::Full => true,
            }
    }
}
