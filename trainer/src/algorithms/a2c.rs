//! Advantage actor-critic (Mnih and others, 2016): one step of each network on each short rollout.

use anyhow::Result;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::Metrics;
use super::on_policy::{Lesson, Rule};
use crate::config::Config;
use crate::engine::Network;

#[derive(Serialize, Deserialize)]
pub(super) struct A2c;

impl Rule for A2c {
    fn new(_: &Config) -> Self {
        Self
    }

    fn update(
        &mut self,
        lesson: &Lesson,
        actor: &mut dyn Network,
        critic: Option<&mut dyn Network>,
        _: &mut Pcg64,
    ) -> Result<Metrics> {
        lesson.one_policy_step(actor, critic, 1)
    }
}
