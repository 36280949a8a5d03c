//! The training loop, and the state that lets it stop anywhere and go on with the same bytes.

use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use policy_toolchain::internal::{FloatAgent, play_all};
use policy_toolchain::{Event, Observer, Silent};
use policy_toolchain::{PolicyFile, Score};
use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::log::{Lengths, Log, returns_in};
use super::selection::{Selection, evaluation_seeds, merit};
use super::{Folder, Learned, Run, budget, interface};
use crate::algorithms::{Algorithm, Context, Metrics};
use crate::checkpoint::Checkpoint;
use crate::config::{Config, Export};
use crate::plot::draw_run;
use crate::rollout::VecEnv;
use crate::watch::{Spectator, Terminal};

const UNSTORED_USE: &str = "episodes.unstored_use";

/// An algorithm and its environments, from the first step to the policy that is exported.
pub(crate) struct Session<'a> {
    pub run: Run<'a>,
    pub(super) envs: VecEnv,
    algorithm: Box<dyn Algorithm>,
    state: State,
    /// The merit of the best checkpoint, which that checkpoint's file records.
    best_merit: f64,
    /// The steps that the run had done when its copies of the environment were made.
    first_step: u64,
    /// The steps that each copy had played, if the checkpoint could not store what that did to it.
    unstored_use: u64,
    /// Whether the observer has asked for training to end here.
    is_ended_early: bool,
}

#[derive(Serialize, Deserialize, Default)]
struct State {
    train_seconds: f64,
    updates: u64,
    log: Lengths,
    selection: Selection,
    /// Only a run that is counted in episodes keeps these.
    #[serde(rename = "tests", default, skip_serializing_if = "Vec::is_empty")]
    evaluations: Vec<EvaluationRecord>,
}

/// One evaluation of a run that is counted in episodes.
#[derive(Serialize, Deserialize, Clone)]
pub(crate) struct EvaluationRecord {
    /// The training episodes that came before it.
    pub episodes: u64,
    pub mean_return: f64,
}

impl<'a> Session<'a> {
    pub(crate) fn new(run: Run<'a>) -> Result<Self> {
        let mut rng = Pcg64::seed_from_u64(run.config.run().seed);
        let mut envs = run.env.vec_env(run.config, run.engine, &mut rng)?;
        let algorithm = build_algorithm(run, &envs, rng, run.observer())?;
        envs.add_hidden_state(algorithm.actor().model().hidden_state_size());
        Ok(Self {
            run,
            envs,
            algorithm,
            state: State::default(),
            best_merit: f64::NEG_INFINITY,
            first_step: 0,
            unstored_use: 0,
            is_ended_early: false,
        })
    }

    /// Starts from another run's networks.
    pub(super) fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.algorithm.adopt(checkpoint).context("it was trained for other spaces")?;
        interface::check_adoptable(self.run.env, checkpoint)
    }

    /// Fails if the networks cannot fit the chip, and names widths that would.
    pub(super) fn check_budget(&self) -> Result<()> {
        let build = |narrower: &Config| {
            let run = self.run.with_config(narrower);
            let algorithm = build_algorithm(run, &self.envs, Pcg64::seed_from_u64(0), &Silent)?;
            run.experiment.learned(narrower, run.env, algorithm.as_ref())
        };
        budget::check(self.run, &self.learned()?, build)
    }

    pub(crate) fn algorithm(&self) -> &dyn Algorithm {
        self.algorithm.as_ref()
    }

    pub(crate) fn learned(&self) -> Result<Learned> {
        self.run.experiment.learned(self.run.config, self.run.env, self.algorithm())
    }

    pub(super) fn steps(&self) -> u64 {
        self.envs.steps()
    }

    pub(crate) fn evaluations(&self) -> &[EvaluationRecord] {
        &self.state.evaluations
    }

    /// Returns whether training has taken all its steps, and has not been ended by a goal or by its observer.
    pub(super) fn has_run_out(&self) -> bool {
        !self.is_ended_early && !self.has_met_goal()
    }

    pub(super) fn train_seconds(&self) -> f64 {
        self.state.train_seconds
    }

    /// Returns the steps and the seconds of training that led to a checkpoint.
    pub(super) fn length_of(checkpoint: &Checkpoint) -> Result<(u64, f64)> {
        Ok((VecEnv::steps_in(checkpoint)?, checkpoint.get::<State>("run")?.train_seconds))
    }

    /// Goes back to the folder's latest checkpoint.
    pub(crate) fn restore(&mut self, folder: &Folder) -> Result<()> {
        let Run { config, env, experiment, .. } = self.run;
        let observer = self.run.observer();
        if let Some(best) = read_best(folder)? {
            self.best_merit = best.get("merit")?;
        }
        let policies = experiment.policy_files(folder.path());
        let Some(path) = folder.checkpoints()?.pop() else {
            ensure!(
                !policies.iter().any(|files| files.onnx.exists() || files.policy.exists()),
                "{} has a finished policy but no checkpoint to continue from: start a new run with --config {}",
                folder.path().display(),
                folder.config().display()
            );
            observer.status("the run has no checkpoint yet, so it starts again");
            return Ok(());
        };
        let unusable =
            || format!("cannot resume from {} (move it away to use the one before)", path.display());
        let checkpoint = Checkpoint::read(&path).with_context(unusable)?;
        config.check_resumes(&checkpoint.get::<String>("config")?)?;
        let exported = PolicyFile::read(&policies[0].policy).ok();
        interface::check(env, &checkpoint, exported.as_ref(), observer).with_context(|| {
            format!(
                "cannot resume {}, as its environment has changed (undo that, or start a new run)",
                folder.path().display()
            )
        })?;
        let is_exact = self.restore_state(&checkpoint).with_context(unusable)?;
        let steps = config.run().steps;
        ensure!(
            self.steps() <= steps.next_multiple_of(config.learning().envs as u64),
            "the run has already done {} steps, so `steps` cannot be {steps}",
            self.steps()
        );
        observer.status(self.describe_resumption());
        if !is_exact {
            self.algorithm.cut_episodes();
            match self.envs.is_in_lockstep() {
                _ if self.is_finished() => {}
                true => observer.note("a batched simulator starts new episodes, so the result will differ from an unbroken run's"),
                false => observer.warn("the environment did not replay its episodes exactly, so the result will differ from an unbroken run's"),
            }
        }
        Ok(())
    }

    /// Takes all that a checkpoint holds, and returns whether its unfinished episodes replayed exactly.
    pub(super) fn restore_state(&mut self, checkpoint: &Checkpoint) -> Result<bool> {
        self.restore_use(checkpoint)?;
        self.state = checkpoint.get("run")?;
        self.algorithm.restore(checkpoint)?;
        self.algorithm.restore_experience(checkpoint)?;
        let is_exact = self.envs.restore(checkpoint)?;
        self.first_step = self.steps();
        Ok(is_exact)
    }

    fn describe_resumption(&self) -> String {
        let done = self.steps();
        if self.has_met_goal() {
            format!("the run met `stop_at_return` at step {done}; --set stop_at_return=none trains on")
        } else if !self.is_finished() {
            format!("resuming at step {done}")
        } else if self.run.config.overrides.episode_budget.is_some() {
            format!("the run is finished, after {} episodes", self.envs.finished())
        } else {
            format!("the run has done its {done} steps; a larger --steps trains on")
        }
    }

    /// Restores what training did to the copies of the environment.
    pub(super) fn restore_use(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.unstored_use = checkpoint.get(UNSTORED_USE).unwrap_or(0);
        self.run.env.used.restore(checkpoint)
    }

    /// Trains until the run is finished. Given a terminal, it also shows the latest policy playing there.
    pub(crate) fn train(&mut self, folder: &Folder, render: Option<&Terminal>) -> Result<()> {
        let settings = self.run.config.run();
        let observer = self.run.observer();
        observer.on_event(&Event::TrainingStarted { steps: self.steps(), total_steps: settings.steps });
        match render.and_then(Terminal::screen) {
            Some(screen) => Spectator::new(self.algorithm.policy()?).watch(
                self.run.env.watched()?,
                screen,
                |spectator| self.update_until_finished(folder, Some(spectator)),
            )?,
            None => self.update_until_finished(folder, None)?,
        }
        observer.on_event(&Event::TrainingFinished);
        if let Some(warning) = self.algorithm.warning_at_end(self.steps()) {
            observer.warn(warning);
        }
        if let Some(goal) = settings.stop_at_return.filter(|_| !self.has_met_goal() && !self.is_ended_early) {
            observer.warn(format!("the steps ran out before the return was shown to reach {goal}"));
        }
        Ok(())
    }

    fn update_until_finished(&mut self, folder: &Folder, spectator: Option<&Spectator>) -> Result<()> {
        let config = self.run.config;
        let mut log = Log::open(folder, &self.state.log, config.monitoring().tb)?;
        let mut last_checkpoint = Instant::now();
        while !self.is_finished() {
            self.update(folder, &mut log)?;
            if let Some(spectator) = spectator {
                spectator.offer(|| self.algorithm.policy())?;
            }

            let is_interrupted = self.run.observer().should_stop();
            let is_due = last_checkpoint.elapsed().as_secs_f64() >= config.run().checkpoint_seconds;
            if is_interrupted || is_due || self.is_finished() {
                log.sync(&mut self.state.log)?;
                let mut checkpoint = self.checkpoint()?;
                self.algorithm.save_experience(&mut checkpoint)?;
                folder.write_checkpoint(self.steps(), &checkpoint.into_bytes()?)?;
                draw_run(&self.envs.spec().id, &returns_in(folder.path())?, &folder.curve())?;
                last_checkpoint = Instant::now();
            }
            if is_interrupted {
                return Err(self.run.reporter.interrupted_at(self.steps()));
            }
        }
        Ok(())
    }

    pub(super) fn iterate(&mut self) -> Result<Metrics> {
        let steps_before = self.steps();
        self.algorithm.iterate(&mut self.envs).with_context(|| format!("after step {steps_before}"))
    }

    /// Runs one iteration of the algorithm, and then any evaluation that has come due.
    fn update(&mut self, folder: &Folder, log: &mut Log) -> Result<()> {
        let start = Instant::now();
        let evaluations_before = self.evaluations_due();
        let metrics = self.iterate()?;
        self.state.train_seconds += start.elapsed().as_secs_f64();
        self.state.updates += 1;
        let steps = self.steps();
        let observer = self.run.observer();
        if let Some(note) = self.algorithm.take_note() {
            observer.note(note);
        }
        let mean_return = self.envs.recent_means().map(|[mean_return, _]| mean_return);
        observer.on_event(&Event::Update { steps, mean_return, metrics: &metrics });
        self.is_ended_early = observer.should_end_training();

        self.state.selection.proven_return = None;
        if self.evaluations_due() > evaluations_before || self.is_finished() {
            let score = self.evaluate()?;
            observer.on_event(&Event::Evaluation { steps, mean_return: score.mean_return });
            log.add_evaluation(steps, &score)?;
            let merit = merit(score.mean_return, score.std_return);
            if merit >= self.best_merit {
                self.best_merit = merit;
                let mut checkpoint = self.checkpoint()?;
                checkpoint.put("merit", &self.best_merit)?;
                checkpoint.put("steps", &steps)?;
                folder.write_best(&checkpoint.into_bytes()?)?;
            }
        }
        if self.state.updates.is_multiple_of(self.run.config.monitoring().log_interval) || self.is_finished()
        {
            log.add_update(&self.envs, self.state.train_seconds, &metrics)?;
            log.add_info("train", steps, &self.envs.take_info().summaries())?;
        }
        Ok(())
    }

    fn evaluations_due(&self) -> u64 {
        match self.run.config.overrides.episode_budget {
            Some(budget) => self.envs.finished() / budget.evaluate_every,
            None => self.steps() / self.run.config.monitoring().evaluate_every,
        }
    }

    fn evaluate(&mut self) -> Result<Score> {
        let run = self.run;
        let learned = self.learned()?;
        let envs = run.experiment.evaluation_envs(run.env, &learned);
        let play = |seeds: &[u64]| {
            self.algorithm.evaluate(envs.as_ref(), seeds).unwrap_or_else(|| play(run, &learned, seeds))
        };
        let score = run.env.used.evaluate(|| self.state.selection.evaluate(run.config, play))?;
        // A batched simulator exists only once, so the evaluation has played in the training copies.
        if self.envs.is_in_lockstep() {
            self.envs.restart()?;
            self.algorithm.cut_episodes();
        }
        if run.config.overrides.episode_budget.is_some() {
            let record = EvaluationRecord { episodes: self.envs.finished(), mean_return: score.mean_return };
            self.state.evaluations.push(record);
        }
        Ok(score)
    }

    /// Returns the policy to export. One that has met the goal is exported whatever `export` says.
    pub(super) fn into_policy(self, folder: &Folder) -> Result<Learned> {
        let run = self.run;
        let mut best = None;
        if run.config.monitoring().export == Export::Best && !self.has_met_goal() {
            let missing = || format!("{} is gone: resume with --export last", folder.best().display());
            let best = best.insert(read_best(folder)?.with_context(missing)?);
            run.observer()
                .status(format!("exporting the best checkpoint, from step {}", best.get::<u64>("steps")?));
        }
        let steps_each = self.steps_in_each_copy();
        let last = best.as_ref().map(|_| self.learned()).transpose()?;
        let mut learned = run.reporter.finishing(self.policy_in(best.as_ref()))?;
        // The best checkpoint may owe its score to an easy level of a curriculum.
        if let Some(last) = last.filter(|_| !run.env.used.are_like_new()) {
            let merit_of = |learned: &Learned| -> Result<f64> {
                let score = play(run, learned, &evaluation_seeds(run.config))?;
                Ok(merit(score.mean_return, score.std_return))
            };
            if run.env.used.in_order(|| Ok(merit_of(&last)? > merit_of(&learned)?))? {
                run.observer()
                    .status("the last checkpoint does better in the used copies, so it is exported instead");
                learned = last;
            }
        }
        if run.env.used.are_evaluated_in() && steps_each > 0 {
            folder.amend_checkpoints(|checkpoint| checkpoint.put(UNSTORED_USE, &steps_each))?;
        }
        Ok(learned)
    }

    /// Returns the policy of a checkpoint, or else the present one. This also settles which copies to evaluate it in.
    pub(super) fn policy_in(mut self, checkpoint: Option<&Checkpoint>) -> Result<Learned> {
        let env = self.run.env;
        let observer = self.run.observer();
        if let Some(checkpoint) = checkpoint {
            self.algorithm.restore(checkpoint)?;
        }
        self.algorithm.prepare_export(observer)?;
        let learned = self.learned()?;
        let steps_each = self.steps_in_each_copy();
        drop(self.envs);
        if steps_each == 0 && self.unstored_use > 0 {
            let steps = self.unstored_use;
            observer
                .status(format!("playing {steps} steps in each copy of the environment, as training did"));
            env.used.replay_use(&learned.policies[0], steps, observer)?;
        }
        env.used.choose_evaluation_copies(&env.task, &learned.policies[0], observer)?;
        Ok(learned)
    }

    fn steps_in_each_copy(&self) -> u64 {
        (self.steps() - self.first_step) / self.run.config.learning().envs as u64
    }

    fn has_met_goal(&self) -> bool {
        let goal = self.run.config.run().stop_at_return;
        self.state.selection.proven_return.zip(goal).is_some_and(|(proven, goal)| proven >= goal)
    }

    fn is_finished(&self) -> bool {
        let config = self.run.config;
        let has_played_all =
            config.overrides.episode_budget.is_some_and(|budget| self.envs.finished() >= budget.episodes);
        has_played_all || self.is_ended_early || self.has_met_goal() || self.steps() >= config.run().steps
    }

    /// Stores all but the experience that only resuming needs.
    pub(super) fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::default();
        checkpoint.put("config", &self.run.config.to_toml()?)?;
        checkpoint.put("run", &self.state)?;
        interface::save(self.run.env, &mut checkpoint)?;
        self.run.env.used.save(&mut checkpoint)?;
        self.run.experiment.save(&mut checkpoint)?;
        self.envs.save(&mut checkpoint)?;
        self.algorithm.save(&mut checkpoint)?;
        let observations = self.envs.observations();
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

fn build_algorithm(
    run: Run,
    envs: &VecEnv,
    rng: Pcg64,
    observer: &dyn Observer,
) -> Result<Box<dyn Algorithm>> {
    // The copies observe the privileged fields after the others, and do not say where they start.
    let hidden = (!run.env.task.spec().privileged.is_empty()).then(|| run.env.adapted_spec());
    (run.config.algorithm.build)(Context {
        config: run.config.for_algorithm(),
        spec: hidden.as_ref().unwrap_or(envs.spec()),
        setup: run.env.task.setup().clone(),
        engine: run.engine,
        engine_request: run.config.run().engine_request(),
        rng,
        observer,
    })
}

/// Plays one episode for each seed with the first float policy.
fn play(run: Run, learned: &Learned, seeds: &[u64]) -> Result<Score> {
    let envs = run.experiment.evaluation_envs(run.env, learned);
    Ok(Score::new(&play_all(envs.as_ref(), &FloatAgent::new(&learned.policies[0]), seeds.iter().copied())?))
}

fn read_best(folder: &Folder) -> Result<Option<Checkpoint>> {
    let read = || Checkpoint::read(&folder.best());
    let unusable = || format!("cannot read {} (move it away to go on without it)", folder.best().display());
    folder.best().exists().then(read).transpose().with_context(unusable)
}
