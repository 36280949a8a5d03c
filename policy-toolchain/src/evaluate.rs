//! Plays a policy for some episodes, and reports its return. This is all that `policy eval` does.

use std::path::PathBuf;

use anyhow::ensure;
use simulator::internal::Task;

use crate::agent::FloatAgent;
use crate::environment::{EnvOptions, Environment, NetworkNeeds};
use crate::episode::play_all;
use crate::error::Result;
use crate::file::PolicyFile;
use crate::graph::FloatPolicy;
use crate::observer::{Observer, Silent};
use crate::progress::Progress;
use crate::runner::Runner;
use crate::score::Score;
use crate::target::Target;
use crate::tasks::{Lineup, TaskEvalFlags, set_flag};

const MAX_EPISODES: u64 = 10_000_000;

/// The options of [`evaluate`]. By default it plays 100 episodes of the policy's own environment, on the host.
///
/// ```
/// use policy_toolchain::{EvaluateOptions, PrintMessages};
///
/// let mut options = EvaluateOptions::default();
/// options.env = Some("Pendulum-v1".into());
/// options.env_options.env_arg.push("g=12".into());
/// options.target = "qemu:cortex-m4".parse()?;
/// options.observer = &PrintMessages;
/// # Ok::<(), policy_toolchain::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct EvaluateOptions<'a> {
    /// The policy plays in this environment, or else in the one that it was made for.
    ///
    /// Python code that only the policy's file names is run only if this user has named it before.
    pub env: Option<Environment<'a>>,
    /// These options change how the environment is set up.
    pub env_options: EnvOptions,
    /// This many episodes are played, from 1 to 10 million.
    pub episodes: u64,
    /// Episode `i` has the seed `seed + i`.
    pub seed: u64,
    /// The policy runs here. The environment always runs on the host.
    pub target: Target,
    /// An emulated chip boots `CORE.elf` from this folder, in the place of the image that this crate holds.
    pub firmware_folder: Option<PathBuf>,
    /// An emulated chip boots this image instead. It must hold the policy and answer the link.
    pub firmware_image: Option<PathBuf>,
    /// In a task of two agents, this one takes the other role. It is a path, or a name that the task knows.
    pub partner: Option<PathBuf>,
    /// The observer hears of progress, and may stop the work between episodes.
    pub observer: &'a dyn Observer,
    /// The research tasks have options of their own.
    #[doc(hidden)]
    pub tasks: TaskEvalFlags,
}

impl Default for EvaluateOptions<'_> {
    fn default() -> Self {
        Self {
            env: None,
            env_options: EnvOptions::default(),
            episodes: 100,
            seed: 0,
            target: Target::Host,
            firmware_folder: None,
            firmware_image: None,
            partner: None,
            observer: &Silent,
            tasks: TaskEvalFlags::default(),
        }
    }
}

/// Plays a quantized policy, and reports its return.
///
/// ```
/// use policy_toolchain::{Environment, EvaluateOptions, PolicyFile, evaluate};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
/// let policy = PolicyFile::read("models/CartPole-v1.policy")?;
/// let mut options = EvaluateOptions::default();
/// options.episodes = 5;
/// assert_eq!(evaluate(&policy, &options)?.mean_return, 500.0);
///
/// // A function can make the environment instead.
/// let make = || simulator::make("CartPole-v1");
/// options.env = Some(Environment::Factory(&make));
/// assert_eq!(evaluate(&policy, &options)?.returns, [500.0; 5]);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn evaluate(policy: &PolicyFile, options: &EvaluateOptions) -> Result<Score> {
    let seeds = options.seeds()?;
    let lineup = options.lineup(&seeds)?;
    let matchup = options.env_options.open_to_play(policy, options.env.clone(), &lineup, options.observer)?;
    let progress = options.start_progress()?;
    let episodes = lineup.runner.play(&matchup.policy, &matchup.task, seeds.iter().copied(), &progress)?;
    let score = Score::new(&episodes);
    Ok(Score { success_rate: matchup.success_rate(&score).or(score.success_rate), ..score })
}

/// Plays a float policy on the host, and reports its return.
///
/// ```
/// use policy_toolchain::{Activation, EvaluateOptions, FloatPolicy, Head, evaluate_float};
///
/// let spec = simulator::make("CartPole-v1")?.spec();
/// let weights = vec![0.0, 0.0, 0.0, 0.0, 0.1, 0.5, 10.0, 2.0];
/// let policy = FloatPolicy::new(spec, Head::Argmax).dense(weights, vec![0.0; 2], Activation::Identity);
/// assert!(evaluate_float(&policy, &EvaluateOptions::default())?.mean_return > 400.0);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn evaluate_float(policy: &FloatPolicy, options: &EvaluateOptions) -> Result<Score> {
    let EvaluateOptions { env, env_options, observer, .. } = options;
    let task = options.open_on_host(|| {
        env_options.open_fitting(
            policy.interface().clone(),
            &policy.setup,
            env.clone(),
            *observer,
            |_| Ok(()),
        )
    })?;
    options.play_float(policy, &task)
}

impl<'a> EvaluateOptions<'a> {
    /// Sets an option of a research task, by the name and the value that `policy eval --help` lists under that task's
    /// heading. A switch takes `true` or `false`.
    pub fn set_task_option(&mut self, key: &str, value: &str) -> Result<()> {
        if set_flag(&mut self.tasks, key, value)? {
            Ok(())
        } else {
            self.env_options.set_task_option(key, value)
        }
    }

    /// Opens the environment for a network that has yet to be fitted to it, with any partner in place.
    #[doc(hidden)]
    pub fn open_for_network(&self, needs: NetworkNeeds) -> Result<Task<'a>> {
        Ok(self.open_on_host(|| {
            let Some(env) = self.env.clone() else {
                anyhow::bail!("a float policy names no environment: pass --env")
            };
            self.env_options.open_for_network(env, needs, self.observer)
        })?)
    }

    /// Plays a float policy in an environment that is already open, and that it is known to fit.
    #[doc(hidden)]
    pub fn play_float(&self, policy: &FloatPolicy, task: &Task) -> Result<Score> {
        let agent = FloatAgent::new(policy).sampling(task.setup().sample_actions);
        let progress = self.start_progress()?;
        let episodes = play_all(&progress.counting(task), &agent, self.seeds()?.into_iter())?;
        Ok(Score::new(&episodes))
    }

    /// Refuses a target that cannot run floats, and then opens the environment and seats any partner.
    fn open_on_host(&self, open: impl FnOnce() -> anyhow::Result<Task<'a>>) -> anyhow::Result<Task<'a>> {
        ensure!(
            self.target == Target::Host && self.firmware_image.is_none(),
            "a float policy runs only on the host: import it first"
        );
        let seeds = self.seeds()?;
        let mut task = open()?;
        self.lineup(&seeds)?.prepare(&mut task)?;
        Ok(task)
    }

    fn seeds(&self) -> anyhow::Result<Vec<u64>> {
        ensure!((1..=MAX_EPISODES).contains(&self.episodes), "`episodes` must be from 1 to {MAX_EPISODES}");
        Ok((0..self.episodes).map(|episode| self.seed.wrapping_add(episode)).collect())
    }

    fn lineup<'b>(&'b self, seeds: &'b [u64]) -> anyhow::Result<Lineup<'b>> {
        ensure!(
            self.firmware_image.is_none() || matches!(self.target, Target::Qemu { .. }),
            "--firmware needs --on qemu:CORE"
        );
        let runner = Runner {
            target: self.target.clone(),
            firmware_folder: self.firmware_folder.clone(),
            firmware_image: self.firmware_image.clone(),
        };
        let partner = self.partner.as_deref();
        Ok(Lineup { partner, partner_samples: false, runner, seeds, flags: self.tasks.clone() })
    }

    fn start_progress(&self) -> anyhow::Result<Progress<'a>> {
        let progress = Progress::new(self.observer);
        progress.start(format!("playing {} episodes", self.episodes))?;
        Ok(progress)
    }
}
