//! The training loop, and the state that lets it stop anywhere and go on with the same bytes.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{FloatAgent, Score};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::log::{self, Lengths, Log};
use super::progress::Progress;
use super::selection::{self, Selection, merit};
use super::training_env::{Learned, TrainingEnv};
use super::trials::Test;
use super::{Interrupt, budget, interface};
use crate::algorithms::grader::Grader;
use crate::algorithms::{self, Algorithm};
use crate::checkpoint::Checkpoint;
use crate::config::{Config, Export};
use crate::engine::Engine;
use crate::episodes::VecEnv;
use crate::plot::draw_run;
use crate::watch::Spectator;

const UNSTORED_USE: &str = "episodes.unstored_use";

pub(super) struct Session<'a> {
    pub config: &'a Config,
    pub env: &'a TrainingEnv<'a>,
    episodes: VecEnv,
    algorithm: Box<dyn Algorithm>,
    state: State,
    /// That of the best checkpoint, whose file is the record of it.
    best_merit: f64,
    /// The steps that the run had done when its copies of the environment were made.
    first_step: u64,
    /// The steps that each copy had played, if the checkpoint could not store what that did to it.
    unstored_use: u64,
}

#[derive(Serialize, Deserialize, Default)]
struct State {
    train_seconds: f64,
    updates: u64,
    log: Lengths,
    selection: Selection,
    /// Of a trial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tests: Vec<Test>,
}

impl<'a> Session<'a> {
    pub(super) fn new(config: &'a Config, engine: Engine, env: &'a TrainingEnv<'a>) -> Result<Self> {
        let mut rng = Pcg64::seed_from_u64(config.seed);
        let mut episodes = env.episodes(config, engine, &mut rng)?;
        let algorithm = algorithms::start(config, episodes.spec(), engine, rng)?;
        episodes.add_memory(algorithm.memory());
        Ok(Self {
            config,
            env,
            episodes,
            algorithm,
            state: State::default(),
            best_merit: f64::NEG_INFINITY,
            first_step: 0,
            unstored_use: 0,
        })
    }

    /// Starts from another run's networks.
    pub(super) fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.algorithm.adopt(checkpoint).context("it was trained for other spaces")?;
        // A checkpoint need not have them.
        let (stored, own) =
            (checkpoint.get::<Vec<[String; 2]>>("meanings").unwrap_or_default(), self.env.meanings());
        for (theirs, ours) in stored.as_flattened().iter().zip(own.as_flattened()) {
            ensure!(
                theirs == ours || theirs.is_empty() || ours.is_empty(),
                "it learned on {theirs} where this environment has {ours}"
            );
        }
        Ok(())
    }

    /// Fails if the networks cannot fit the chip, and names widths that would.
    pub(super) fn check_budget(&self, engine: Engine) -> Result<()> {
        self.config.gate.validate()?;
        let Err(error) = budget::check(self.config, &self.learned()?) else { return Ok(()) };
        Err(budget::with_advice(error, self.config, |narrower| {
            let algorithm =
                algorithms::start(narrower, self.episodes.spec(), engine, Pcg64::seed_from_u64(0))?;
            self.env.learned(algorithm.as_ref(), narrower)
        }))
    }

    pub(super) fn learned(&self) -> Result<Learned> {
        self.env.learned(self.algorithm.as_ref(), self.config)
    }

    pub(super) fn steps(&self) -> u64 {
        self.episodes.steps()
    }

    pub(super) fn tests(&self) -> &[Test] {
        &self.state.tests
    }

    pub(super) fn grader(&mut self) -> Option<&mut Grader> {
        self.algorithm.grader()
    }

    pub(super) fn train_seconds(&self) -> f64 {
        self.state.train_seconds
    }

    pub(super) fn restore(&mut self, folder: &Folder, progress: &Progress) -> Result<()> {
        if let Some(best) = read_best(folder)? {
            self.best_merit = best.get("merit")?;
        }
        let Some(path) = folder.checkpoints()?.pop() else {
            ensure!(
                !folder.exports(self.config).iter().any(|files| files.onnx.exists() || files.policy.exists()),
                "{} has a finished policy but no checkpoint to continue from: start a new run with --config {}",
                folder.path().display(),
                folder.config().display()
            );
            progress.say("the run has no checkpoint yet, so it starts again");
            return Ok(());
        };
        let unusable =
            || format!("cannot resume from {} (move it away to use the one before)", path.display());
        let read = || Checkpoint::from_bytes(&std::fs::read(&path)?);
        let checkpoint = read().with_context(unusable)?;
        self.config.check_resumes(&checkpoint.get::<String>("config")?)?;
        let exported = PolicyFile::read(&folder.exports(self.config)[0].policy).ok();
        interface::check(self.env, &checkpoint, exported.as_ref(), progress).with_context(|| {
            format!(
                "cannot resume {}, as its environment has changed (undo that, or start a new run)",
                folder.path().display()
            )
        })?;
        let mut restore = || -> Result<bool> {
            self.restore_use(&checkpoint)?;
            self.state = checkpoint.get("run")?;
            self.algorithm.restore(&checkpoint)?;
            self.algorithm.replay().map(|replay| replay.restore(&checkpoint)).transpose()?;
            self.episodes.restore(&checkpoint)
        };
        let is_exact = restore().with_context(unusable)?;
        let done = self.steps();
        self.first_step = done;
        ensure!(
            done <= self.config.steps.next_multiple_of(self.config.learning.envs as u64),
            "the run has already done {done} steps, so `steps` cannot be {}",
            self.config.steps
        );
        progress.say(match () {
            () if self.has_met_goal() => {
                format!("the run met `stop_at_return` at step {done}; --set stop_at_return=none trains on")
            }
            () if self.is_finished() && self.config.trials.protocol().is_some() => {
                "the trial is finished".into()
            }
            () if self.is_finished() => {
                format!("the run has done its {done} steps; a larger --steps trains on")
            }
            () => format!("resuming at step {done}"),
        });
        if !is_exact {
            progress.say("warning: the environment did not replay its episodes exactly, so the result will differ from an unbroken run's");
        }
        Ok(())
    }

    /// Restores what training did to the copies of the environment.
    pub(super) fn restore_use(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.unstored_use = checkpoint.get(UNSTORED_USE).unwrap_or(0);
        self.env.used.restore(checkpoint)
    }

    pub(super) fn train(
        &mut self,
        folder: &Folder,
        progress: &mut Progress,
        render: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        progress.start(self.steps(), self.config.steps);
        match render.then(|| progress.screen()).flatten() {
            Some(screen) => {
                Spectator::new(self.algorithm.policy()?).watch(self.env.adapted()?, screen, |spectator| {
                    self.update_until_finished(folder, progress, Some(spectator), interrupt)
                })?
            }
            None => self.update_until_finished(folder, progress, None, interrupt)?,
        }
        progress.finish();
        if self.algorithm.replay().is_some() && self.steps() <= self.config.off_policy.warmup_steps {
            progress.say("warning: the run ended within `warmup_steps`, so the policy has learned nothing");
        }
        if let Some(goal) = self.config.stop_at_return.filter(|_| !self.has_met_goal()) {
            progress.say(format!("warning: the steps ran out before the return was shown to reach {goal}"));
        }
        Ok(())
    }

    fn update_until_finished(
        &mut self,
        folder: &Folder,
        progress: &mut Progress,
        spectator: Option<&Spectator>,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let mut log = Log::open(folder, &self.state.log, self.config.monitoring.tb)?;
        let mut last_checkpoint = Instant::now();
        while !self.is_finished() {
            self.update(folder, &mut log)?;
            progress.update(&self.episodes);
            spectator.map(|spectator| spectator.offer(|| self.algorithm.policy())).transpose()?;

            let is_interrupted = interrupt.has_come();
            if is_interrupted
                || self.is_finished()
                || last_checkpoint.elapsed().as_secs_f64() >= self.config.checkpoint_seconds
            {
                log.sync(&mut self.state.log)?;
                let mut checkpoint = self.checkpoint()?;
                self.algorithm.replay().map(|replay| replay.save(&mut checkpoint)).transpose()?;
                folder.write_checkpoint(self.steps(), &checkpoint.into_bytes()?)?;
                draw_run(&self.episodes.spec().id, &log::returns(folder)?, &folder.curve())?;
                last_checkpoint = Instant::now();
            }
            ensure!(
                !is_interrupted,
                "interrupted at step {}; continue with {}",
                self.steps(),
                interrupt.resume_flags
            );
        }
        Ok(())
    }

    fn update(&mut self, folder: &Folder, log: &mut Log) -> Result<()> {
        let (start, steps_before, monitoring) = (Instant::now(), self.steps(), &self.config.monitoring);
        let evaluations_before = self.evaluations_due();
        let mut metrics = self
            .algorithm
            .iterate(&mut self.episodes)
            .with_context(|| format!("after step {steps_before}"))?;
        self.state.train_seconds += start.elapsed().as_secs_f64();
        self.state.updates += 1;
        metrics
            .extend(self.config.dialogue().map(|_| ("success_rate", self.episodes.recent_share_rewarded())));

        self.state.selection.proven_return = None;
        if self.evaluations_due() > evaluations_before || self.is_finished() {
            let score = self.evaluate()?;
            log.add_evaluation(self.steps(), &score)?;
            let merit = merit(score.mean_return, score.std_return);
            if merit >= self.best_merit {
                self.best_merit = merit;
                let mut checkpoint = self.checkpoint()?;
                checkpoint.put("merit", &self.best_merit)?;
                checkpoint.put("steps", &self.steps())?;
                folder.write_best(&checkpoint.into_bytes()?)?;
            }
        }
        if self.state.updates.is_multiple_of(monitoring.log_interval) || self.is_finished() {
            log.add_update(&self.episodes, self.state.train_seconds, &metrics)?;
        }
        Ok(())
    }

    fn evaluations_due(&self) -> u64 {
        match self.config.trials.protocol() {
            Some(protocol) => self.episodes.finished() / protocol.test_every,
            None => self.steps() / self.config.monitoring.evaluate_every,
        }
    }

    fn evaluate(&mut self) -> Result<Score> {
        let (learned, selection) = (self.learned()?, &mut self.state.selection);
        let evaluation_envs = self.env.evaluation_envs(&learned);
        let score = self.env.used.evaluate(|| match self.algorithm.grader() {
            Some(grader) => selection.evaluate(&grader.planner(), self.config, &evaluation_envs),
            None => selection.evaluate(&FloatAgent::new(&learned.policy), self.config, &evaluation_envs),
        })?;
        let test = Test { episodes: self.episodes.finished(), mean_return: score.mean_return };
        self.state.tests.extend(self.config.trials.protocol().map(|_| test));
        Ok(score)
    }

    /// The policy to export. One that has met the goal is the one that was asked for.
    pub(super) fn into_policy(
        self,
        folder: &Folder,
        progress: &Progress,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        let mut best = None;
        if self.config.monitoring.export == Export::Best && !self.has_met_goal() {
            let missing = || format!("{} is gone: resume with --export last", folder.best().display());
            let best = best.insert(read_best(folder)?.with_context(missing)?);
            progress.say(format!("exporting the best checkpoint, from step {}", best.get::<u64>("steps")?));
        }
        let (env, steps_each) = (self.env, self.steps_in_each_copy());
        let (config, last) = (self.config, best.as_ref().map(|_| self.learned()).transpose()?);
        let mut learned = self.policy_in(best.as_ref(), progress, interrupt)?;
        // The best checkpoint may owe its score to an easy level of a curriculum.
        if let Some(last) = last.filter(|_| !env.used.are_like_new()) {
            let merit_of = |learned: &Learned| -> Result<f64> {
                let (agent, episodes) =
                    (FloatAgent::new(&learned.policy), 0..config.monitoring.evaluation_episodes);
                let score = selection::play(&agent, config, &env.evaluation_envs(learned), episodes)?;
                Ok(merit(score.mean_return, score.std_return))
            };
            if env.used.in_order(|| Ok(merit_of(&last)? > merit_of(&learned)?))? {
                progress.say("the last checkpoint does better in the used copies, so it is exported instead");
                learned = last;
            }
        }
        if env.used.are_evaluated_in() && steps_each > 0 {
            folder.amend_checkpoints(|checkpoint| checkpoint.put(UNSTORED_USE, &steps_each))?;
        }
        Ok(learned)
    }

    /// The policy of a checkpoint, or else the present one. This also settles which copies are to judge it.
    pub(super) fn policy_in(
        mut self,
        checkpoint: Option<&Checkpoint>,
        progress: &Progress,
        interrupt: &Interrupt,
    ) -> Result<Learned> {
        checkpoint.map(|checkpoint| self.algorithm.restore(checkpoint)).transpose()?;
        if let Some(grader) = self.algorithm.grader() {
            progress.say("the planner is teaching a network, within its model");
            grader.teach(|| interrupt.check())?;
        }
        let (learned, env, steps_each) = (self.learned()?, self.env, self.steps_in_each_copy());
        drop(self.episodes);
        if steps_each == 0 && self.unstored_use > 0 {
            progress.say(format!(
                "playing {} steps in each copy of the environment, as training did",
                self.unstored_use
            ));
            env.used.replay_use(&learned.policy, self.unstored_use, interrupt)?;
        }
        env.used.choose_evaluation_copies(&env.task, &learned.policy, progress, interrupt)?;
        Ok(learned)
    }

    fn steps_in_each_copy(&self) -> u64 {
        (self.steps() - self.first_step) / self.config.learning.envs as u64
    }

    fn has_met_goal(&self) -> bool {
        self.state
            .selection
            .proven_return
            .zip(self.config.stop_at_return)
            .is_some_and(|(proven, goal)| proven >= goal)
    }

    fn is_finished(&self) -> bool {
        let has_played_all = self
            .config
            .trials
            .protocol()
            .is_some_and(|protocol| self.episodes.finished() >= protocol.episodes);
        has_played_all || self.has_met_goal() || self.steps() >= self.config.steps
    }

    /// Without the replay buffer.
    fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::default();
        checkpoint.put("config", &self.config.to_toml()?)?;
        checkpoint.put("run", &self.state)?;
        interface::save(self.env, &mut checkpoint)?;
        self.env.used.save(&mut checkpoint)?;
        crate::overcooked::save(&self.env.task, self.env.partner.as_ref(), &mut checkpoint)?;
        self.episodes.save(&mut checkpoint)?;
        self.algorithm.save(&mut checkpoint)?;
        let observations = self.episodes.observations();
        checkpoint.put_tensor("example.outputs", self.algorithm.outputs(&observations)?)?;
        let pixels =
            observations.all().frames.iter().flat_map(|frame| frame.iter().map(|&byte| f32::from(byte)));
        checkpoint.put_tensor(
            "example.observations",
            observations.values.iter().copied().chain(pixels).collect(),
        )?;
        Ok(checkpoint)
    }
}

fn read_best(folder: &Folder) -> Result<Option<Checkpoint>> {
    let read = || Checkpoint::from_bytes(&std::fs::read(folder.best())?);
    let unusable = || format!("cannot read {} (move it away to go on without it)", folder.best().display());
    folder.best().exists().then(read).transpose().with_context(unusable)
}
