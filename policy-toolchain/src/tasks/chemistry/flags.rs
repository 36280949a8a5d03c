//! The flags that choose a Chemistry world.

use serde::{Deserialize, Serialize};
use simulator::tasks::chemistry::{Graph, Mode, Size, World};

use crate::choice::one_of;

/// The flags that say which Chemistry task is meant.
#[derive(clap::Args, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Chemistry")]
pub struct WorldFlags {
    /// The causal graph, which says whose colour affects whose [default: chain]
    #[arg(long, value_parser = one_of::<Graph>(&["chain", "collider", "jungle", "full"]), hide_short_help = true)]
    graph: Option<Graph>,
    /// Whether test episodes are like training, or have other mechanisms and goals [default: IID]
    #[arg(long, value_parser = one_of::<Mode>(&["IID", "OOD-S"]), ignore_case = true, hide_short_help = true)]
    mode: Option<Mode>,
    /// The number of objects, from 2 to 12 [default: 5]
    #[arg(long, value_name = "N", hide_short_help = true)]
    objects: Option<usize>,
    /// The number of colours, from 2 to 12 [default: 5]
    #[arg(long, alias = "colors", value_name = "N", hide_short_help = true)]
    colours: Option<usize>,
    /// The seed of the mechanisms, which all the trials of a run share [default: the run's seed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..1 << 63), hide_short_help = true)]
    pub world_seed: Option<u64>,
    /// Number the objects out of causal order
    #[arg(long, hide_short_help = true)]
    shuffle_objects: bool,
}

impl WorldFlags {
    /// Lays the flags over the stored settings. It returns nothing if none are stored and no flag is given.
    pub(super) fn over(&self, stored: Option<World>) -> Option<World> {
        let stored = stored.or_else(|| (*self != Self::default()).then(World::default))?;
        Some(World {
            graph: self.graph.unwrap_or(stored.graph),
            mode: self.mode.unwrap_or(stored.mode),
            size: Size {
                objects: self.objects.unwrap_or(stored.size.objects),
                colours: self.colours.unwrap_or(stored.size.colours),
            },
            seed: self.world_seed.unwrap_or(stored.seed),
            is_shuffled: self.shuffle_objects || stored.is_shuffled,
        })
    }
}

impl From<World> for WorldFlags {
    fn from(World { graph, mode, size, seed, is_shuffled }: World) -> Self {
        Self {
            graph: Some(graph),
            mode: Some(mode),
            objects: Some(size.objects),
            colours: Some(size.colours),
            world_seed: Some(seed),
            shuffle_objects: is_shuffled,
        }
    }
}
