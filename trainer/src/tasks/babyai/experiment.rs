//! Evaluates and exports a sender and a receiver, each with the other as its partner.

use std::any::Any;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::FloatAgent;
use policy_toolchain::tasks::babyai::{partner_factory, quantized_partner};
use policy_toolchain::{Cost, FloatPolicy, Verdict};
use simulator::internal::{EnvFactory, Setup};
use simulator::tasks::babyai::{Dialogue, Options, Origin, PartnerFactory, Role};
use xxhash_rust::xxh64::xxh64;

use super::turns::Turns;
use crate::algorithms::Algorithm;
use crate::config::Config;
use crate::run::{Experiment, Exporter, Extras, Learned, Outcome, PolicyFiles, TrainingEnv};

/// A run that trains a pair. Its policies are the receiver and then the sender.
pub(super) struct PairExperiment {
    pub dialogue: Dialogue,
    /// The prefix of the policies' file names.
    pub name: String,
}

impl PairExperiment {
    /// Returns a factory of this role's environment, with `partner` in the other role.
    fn beside(&self, role: Role, partner: PartnerFactory) -> Box<EnvFactory<'static>> {
        let dialogue = self.dialogue;
        Box::new(move || Ok(Box::new(dialogue.seat(role, &partner)?) as _))
    }

    /// Returns what both policy files record of their run. The hash of both networks ties the two together.
    fn origin(&self, config: &Config, files: &[PolicyFiles]) -> Result<Origin> {
        let mut language = 0;
        for files in files {
            language = xxh64(&std::fs::read(&files.onnx)?, language);
        }
        let seed = config.run().seed;
        let frames = config.run().steps;
        Ok(Origin { name: self.name.clone(), seed, frames, language: format!("{language:016x}") })
    }
}

fn float_partner(policy: &FloatPolicy) -> PartnerFactory {
    let agent = FloatAgent::owning(policy.clone());
    partner_factory(move || Ok(Box::new(agent.clone())))
}

impl Experiment for PairExperiment {
    fn check_outputs(&self, _: &Config, extras: &Extras) -> Result<()> {
        ensure!(
            !extras.render && extras.model_save_path.is_none(),
            "--render and --model-save-path are for one policy: `trainer test` shows a pair, and --out and --name place its files"
        );
        Ok(())
    }

    fn policy_files(&self, folder: &Path) -> Vec<PolicyFiles> {
        Role::BOTH.map(|role| PolicyFiles::of_role(folder, &self.name, &role.to_string())).into()
    }

    fn learned(&self, _: &Config, env: &TrainingEnv, algorithm: &dyn Algorithm) -> Result<Learned> {
        let actor = algorithm.actor();
        let turns: &Turns =
            (actor.model() as &dyn Any).downcast_ref().context("the network is not a pair's")?;
        let parameters = actor.parameters()?;
        let receiver = turns.policy(Role::Receiver, &parameters)?.set_up(env.task.setup().clone());
        Ok(Learned {
            policies: vec![receiver, turns.policy(Role::Sender, &parameters)?],
            quiet_fields: Vec::new(),
        })
    }

    fn evaluation_envs<'a>(&self, _: &'a TrainingEnv, learned: &Learned) -> Box<EnvFactory<'a>> {
        self.beside(Role::Receiver, float_partner(&learned.policies[Role::Sender as usize]))
    }

    /// The sender is gated with the float receiver as its partner, and the receiver then with the quantized sender.
    fn export(&self, exporter: &Exporter, learned: Learned) -> Result<Outcome> {
        let run = exporter.run;
        let files = exporter.files();
        let float_envs = self.evaluation_envs(run.env, &learned);
        let origin = self.origin(run.config, &files)?;
        let in_role = |role: Role, sample_actions| {
            let mut setup = Setup { sample_actions, ..Setup::default() };
            setup.tasks.babyai = Options {
                protocol: Some(self.dialogue.protocol),
                role: Some(role),
                origin: Some(origin.clone()),
            };
            learned.policies[role as usize].clone().set_up(setup)
        };
        let float_receiver = in_role(Role::Receiver, run.env.task.setup().sample_actions);

        let senders_files = &files[Role::Sender as usize];
        let senders_envs = self.beside(Role::Sender, float_partner(&float_receiver));
        let sender = exporter.gate(&in_role(Role::Sender, false), senders_envs.as_ref(), senders_files)?;
        let sender_cost = Cost::of(&sender.file);
        let envs = self.beside(Role::Receiver, quantized_partner(sender.file, Default::default(), false));
        let receiver = exporter.gate(&float_receiver, envs.as_ref(), &files[Role::Receiver as usize])?;

        let mut outcome = exporter.outcome(&receiver, envs.as_ref(), &float_receiver, float_envs.as_ref())?;
        // The pair's verdict is the worse of the two.
        if sender.quantized.verdict() != Verdict::Passed && receiver.quantized.verdict() != Verdict::Refused {
            outcome.gate = sender.quantized.verdict();
        }
        outcome.policy_lines = format!(
            "success      {:.1}%, in {:.1} steps an episode\nsender       {}\n{}receiver     {}\n{}",
            100.0 * outcome.share_ended,
            outcome.mean_length,
            senders_files.policy.display(),
            exporter.cost_lines(&sender_cost),
            outcome.policy.display(),
            exporter.cost_lines(&outcome.cost).trim_end()
        );
        outcome.report.set_partner(&senders_files.title, &senders_files.policy, sender.quantized.verdict());
        outcome.success_rate = Some(outcome.share_ended);
        outcome.sender = Some(senders_files.policy.clone());
        outcome.sender_cost = Some(sender_cost);
        Ok(outcome)
    }
}
