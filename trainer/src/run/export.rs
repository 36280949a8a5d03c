//! Writes a trained policy as ONNX and as a gated `.policy`, and scores it.

use anyhow::{Context, Result};
use policy_toolchain::internal::{
    self, Agent, FloatAgent, HostAgent, Purpose, Score, play_all, write_atomically,
};
use policy_toolchain::tasks::babyai::quantized_partner;
use policy_toolchain::{Cost, export_onnx};
use policy_toolchain::{FloatPolicy, PolicyFile, QuantizeOptions, Verdict, quantize};
use simulator::internal::{EnvFactory, Setup};
use simulator::tasks::babyai::{Options, Origin, Role};
use xxhash_rust::xxh64::xxh64;

use super::Interrupt;
use super::folder::{Exports, Folder};
use super::progress::Progress;
use super::quiet_fields::hold_unneeded;
use super::training_env::{Learned, TrainingEnv};
use crate::babyai;
use crate::config::Config;

pub(super) struct Exported {
    /// Of a pair, it is the sender's unless that passed.
    pub verdict: Verdict,
    /// For a pair, this is the receiver's cost.
    pub cost: Cost,
    pub sender_cost: Option<Cost>,
    pub score: Score,
    pub float_mean_return: f64,
    pub teacher_mean_return: Option<f64>,
}

pub(super) struct Exporter<'a> {
    pub config: &'a Config,
    pub env: &'a TrainingEnv<'a>,
    pub folder: &'a Folder,
    pub progress: &'a Progress,
    pub interrupt: &'a Interrupt<'a>,
}

/// Passes the toolchain's messages to the run's progress, and the run's interrupt to the toolchain.
struct Relay<'a>(&'a Progress, &'a Interrupt<'a>);

impl policy_toolchain::Observer for Relay<'_> {
    fn on_event(&self, event: &policy_toolchain::Event) {
        event.line().into_iter().for_each(|line| self.0.say(line));
    }

    fn should_stop(&self) -> bool {
        self.1.has_come()
    }
}

impl Exporter<'_> {
    pub(super) fn export(&self, mut learned: Learned) -> Result<Exported> {
        let (files, in_floats) = (self.folder.exports(self.config), self.env.evaluation_envs(&learned));
        learned.policy = self.reporting(|progress| {
            hold_unneeded(learned.policy, &learned.quiet_fields, &in_floats, progress)
        })?;
        // First, so that the float policy is kept whatever the gate says.
        let mut language = 0;
        for (policy, files) in
            [&learned.policy].into_iter().chain(learned.sender.iter().map(|(_, sender)| sender)).zip(&files)
        {
            let onnx = export_onnx(policy)?;
            language = xxh64(&onnx, language);
            write_atomically(&files.onnx, &onnx)?;
        }
        let (mut policy, mut make, mut senders_verdict) = (learned.policy, &*in_floats, Verdict::Passed);
        let with_quantized_sender;
        let mut sender_cost = None;
        if let Some((dialogue, sender)) = learned.sender {
            let Config { seed, steps: frames, .. } = *self.config;
            let origin = Origin {
                name: babyai::name(self.config, dialogue).into(),
                seed,
                frames,
                language: format!("{language:016x}"),
            };
            let setup = |role, sample_actions| {
                let mut setup = Setup { sample_actions, ..Setup::default() };
                setup.tasks.babyai = Options {
                    protocol: Some(dialogue.protocol),
                    role: Some(role),
                    origin: Some(origin.clone()),
                };
                setup
            };
            policy = policy.set_up(setup(Role::Receiver, self.env.task.setup().sample_actions));
            let with_receiver = babyai::beside(dialogue, Role::Sender, babyai::in_floats(policy.clone()));
            let file;
            (file, senders_verdict) = self.gate(
                &sender.set_up(setup(Role::Sender, false)),
                "the sender",
                &with_receiver,
                &files[1],
            )?;
            sender_cost = Some(Cost::of(&file));
            with_quantized_sender =
                babyai::beside(dialogue, Role::Receiver, quantized_partner(file, Default::default(), false));
            make = &with_quantized_sender;
        }
        let (file, verdict) =
            self.gate(&policy, if files.len() > 1 { "the receiver" } else { "the policy" }, make, &files[0])?;
        let teacher =
            self.env.teacher.as_ref().map(|file| HostAgent::set_up(file.model(), self.env.task.setup()));
        let teachers_score = teacher.map(|teacher| self.score(make, &teacher));
        Ok(Exported {
            verdict: if senders_verdict == Verdict::Passed || verdict == Verdict::Refused {
                verdict
            } else {
                senders_verdict
            },
            cost: Cost::of(&file),
            sender_cost,
            score: self.score(make, &HostAgent::set_up(file.model(), &file.setup()?))?,
            float_mean_return: self.score(&in_floats, &FloatAgent::new(&policy))?.mean_return,
            teacher_mean_return: teachers_score.transpose()?.map(|score| score.mean_return),
        })
    }

    /// Lets some work show its progress, and stops it on an interrupt.
    fn reporting<T>(&self, work: impl FnOnce(&internal::Progress) -> Result<T>) -> Result<T> {
        let result = work(&internal::Progress::new(&Relay(self.progress, self.interrupt)));
        result.or_else(|error| self.interrupt.check().and(Err(error)))
    }

    fn gate(
        &self,
        policy: &FloatPolicy,
        whom: &str,
        make: &EnvFactory,
        files: &Exports,
    ) -> Result<(PolicyFile, Verdict)> {
        let (gate, progress) = (&self.config.gate, self.progress);
        if let ignored @ [_, ..] = &policy.ignored_fields()[..] {
            progress.say(format!(
                "{whom} ignores what hardly varied in training, or never: {}",
                ignored.join(", ")
            ));
        }
        progress.say(format!("quantizing {whom}, and checking the result against the floats"));
        let quantized = self.reporting(|_| {
            let relay = Relay(self.progress, self.interrupt);
            let mut options = QuantizeOptions::with_env(&make);
            gate.apply(&mut options);
            options.observer = &relay;
            Ok(quantize(policy, &options)?)
        })?;
        progress.say(&quantized);
        write_atomically(&files.report, quantized.report_json().as_bytes())?;
        if let Some(path) = files.set_policy_aside(quantized.policy_file().ok())? {
            progress.say(format!("{whom} from before is now {}", path.display()));
        }
        let refusal =
            || format!("{} was not written (resume with {})", files.policy.display(), gate.remedies(true));
        let file = quantized.policy_file().with_context(refusal)?;
        write_atomically(&files.policy, file.bytes())?;
        Ok((file.clone(), quantized.verdict()))
    }

    fn score(&self, make: &EnvFactory, agent: &(impl Agent + Clone + Sync)) -> Result<Score> {
        let seeds = (0..self.config.monitoring.scored_episodes).map(|index| Purpose::Report.seed(index));
        self.reporting(|progress| {
            progress.start("scoring")?;
            Ok(Score::new(&play_all(&progress.counting(make), agent, seeds)?))
        })
    }
}
