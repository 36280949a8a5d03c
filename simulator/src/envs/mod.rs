//! The native environments, and the table that names them.
//!
//! To add one, write its file beside this one, declare the module, and give it a line in [`table`].

mod acrobot;
mod arguments;
#[cfg(test)]
mod batch_tests;
mod cart_pole;
mod family;
mod flight;
mod lanes;
mod lunar_lander;
mod mountain_car;
mod pendulum;

use crate::physics::Queue;
pub(crate) use arguments::set_numbers;
use family::Entry;
pub(crate) use family::NativeFamily;
use flight::{crazyflie, quadrotor};
use lanes::Lane;

fn table() -> Vec<Entry> {
    vec![
        Entry::new(acrobot::ID, acrobot::make),
        Entry::new(cart_pole::ID, cart_pole::make),
        Entry::new(cart_pole::BLIND_ID, cart_pole::make_blind),
        Entry::batched(crazyflie::ID, Lane::for_copies::<crazyflie::Crazyflie>, crazyflie::make),
        Entry::batched(lunar_lander::ID, Queue::for_copies, lunar_lander::make),
        Entry::batched("LunarLander-v3", Queue::for_copies, lunar_lander::make),
        Entry::batched(lunar_lander::CONTINUOUS_ID, Queue::for_copies, lunar_lander::make_continuous),
        Entry::batched("LunarLanderContinuous-v3", Queue::for_copies, lunar_lander::make_continuous),
        Entry::new(mountain_car::ID, mountain_car::make),
        Entry::new(mountain_car::CONTINUOUS_ID, mountain_car::make_continuous),
        Entry::new(pendulum::ID, pendulum::make),
        Entry::batched(quadrotor::ID, Lane::for_copies::<quadrotor::Quadrotor>, quadrotor::make),
    ]
}
