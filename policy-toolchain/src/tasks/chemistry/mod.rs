//! Chemistry's part of the toolchain, which is only its flags.

mod flags;

use simulator::internal::Setup;
use simulator::tasks::chemistry::ID;

use super::{Plugin, TaskFlags};
pub use flags::WorldFlags;

pub(super) struct Chemistry;

impl Plugin for Chemistry {
    fn apply_flags(&self, flags: &TaskFlags, setup: &mut Setup) {
        setup.tasks.chemistry.world = flags.chemistry.over(setup.tasks.chemistry.world);
    }

    fn carry_over(&self, stored: &mut Setup, id: &str) {
        if id != ID {
            stored.tasks.chemistry.world = None;
        }
    }
}
