//! Runs a policy file's weights in floats, through tract.

use anyhow::Result;
use policy_runtime::Sampler;
use policy_runtime::internal::TractModel;
use simulator::internal::Setup;

use crate::agent::{Agent, PerAgent, options, reseed};
use crate::file::PolicyFile;

pub(crate) struct TractAgent {
    models: PerAgent<TractModel>,
    sampler: Option<Sampler>,
}

impl TractAgent {
    pub(crate) fn new(file: &PolicyFile, setup: &Setup) -> Result<Self> {
        let models = PerAgent::new(TractModel::new(&file.model())?);
        Ok(Self { models, sampler: setup.sample_actions.then(|| Sampler::new(0)) })
    }
}

impl Agent for TractAgent {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.models.clear();
        reseed(&mut self.sampler, seed);
        Ok(())
    }

    fn select_agent(&mut self, seat: usize) -> Result<()> {
        self.models.select(seat);
        Ok(())
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        Ok(self.models.present().act(observation, action, options(mask, &mut self.sampler))?)
    }
}
