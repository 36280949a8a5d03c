//! The native environments, and the table that names them.
//!
//! To add one, write its file beside this one, declare the module, and give it a line in [`table`].

mod acrobot;
mod arguments;
mod cart_pole;
mod family;
mod lunar_lander;
mod mountain_car;
mod pendulum;

pub(crate) use arguments::set_numbers;
use family::Entry;
pub(crate) use family::NativeFamily;

fn table() -> Vec<Entry> {
    vec![
        Entry::new(acrobot::ID, acrobot::make),
        Entry::new(cart_pole::ID, cart_pole::make),
        Entry::new(cart_pole::BLIND_ID, cart_pole::make_blind),
        Entry::new(lunar_lander::ID, lunar_lander::make),
        Entry::new("LunarLander-v3", lunar_lander::make),
        Entry::new(lunar_lander::CONTINUOUS_ID, lunar_lander::make_continuous),
        Entry::new("LunarLanderContinuous-v3", lunar_lander::make_continuous),
        Entry::new(mountain_car::ID, mountain_car::make),
        Entry::new(mountain_car::CONTINUOUS_ID, mountain_car::make_continuous),
        Entry::new(pendulum::ID, pendulum::make),
    ]
}
