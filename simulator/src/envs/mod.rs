//! The native environments, and the table that names them.

mod acrobot;
mod cart_pole;
mod lunar_lander;
mod mountain_car;
mod pendulum;

use crate::babyai::{Dialogue, Level};
use crate::chemistry::{self, ChemistryEnv, Laws, World};
use crate::overcooked::{self, Kitchen};
use crate::suggest::suggestion;
use crate::{Env, Error};

type Constructor = fn() -> Box<dyn Env>;

const REGISTRY: &[(&str, Constructor)] = &[
    (acrobot::ID, acrobot::make),
    (cart_pole::ID, cart_pole::make),
    (cart_pole::BLIND_ID, cart_pole::make_blind),
    (chemistry::ID, || ChemistryEnv::boxed(Laws::new(World::default()).into())),
    (lunar_lander::ID, lunar_lander::make),
    ("LunarLander-v3", lunar_lander::make),
    (lunar_lander::CONTINUOUS_ID, lunar_lander::make_continuous),
    ("LunarLanderContinuous-v3", lunar_lander::make_continuous),
    (mountain_car::ID, mountain_car::make),
    (mountain_car::CONTINUOUS_ID, mountain_car::make_continuous),
    (pendulum::ID, pendulum::make),
];

/// Makes the native environment with this id.
pub fn make(id: &str) -> Result<Box<dyn Env>, Error> {
    match REGISTRY.iter().find(|(name, _)| *name == id) {
        Some((_, constructor)) => Ok(constructor()),
        None if overcooked::IDS.contains(&id) => Ok(Kitchen::new(id, None)?.make()),
        None => Dialogue::named(id, None)
            .map(|dialogue| dialogue.turns(0.0))
            .ok_or_else(|| Error::Unknown { id: id.to_owned(), hint: suggestion(id, ids()) }),
    }
}

/// Every id that [`make`] accepts.
pub fn ids() -> impl Iterator<Item = &'static str> {
    REGISTRY.iter().map(|(id, _)| *id).chain(overcooked::IDS).chain(Level::ALL.map(Level::id))
}
