//! Shows how wrong a model may be, by playing a quantized policy where its arguments and conditions are not nominal.

mod alone;
mod figure;
mod plan;
mod report;
mod rig;
mod section;
mod together;

use anyhow::ensure;

use crate::environment::{EnvOptions, Environment};
use crate::error::Result;
use crate::file::PolicyFile;
use crate::observer::{Observer, Silent};
use crate::statistics::MIN_SAMPLES;
pub use alone::{Point, Sweep};
pub use report::Stress;
use rig::Rig;
pub use rig::Trial;
pub use together::{Corner, Margin, Together};

const MAX_EPISODES: u64 = 100_000;

/// The options of [`stress`]. By default it varies all that it can in the policy's own environment.
#[derive(Clone)]
#[non_exhaustive]
pub struct StressOptions<'a> {
    /// The policy plays in this environment, or else in the one that it was made for.
    pub env: Option<Environment<'a>>,
    /// These options change what is nominal.
    pub env_options: EnvOptions,
    /// If there are any, only these arguments and conditions are varied. Each is `KEY=LOW..HIGH`.
    pub vary: Vec<String>,
    /// This many episodes are played at each point, from 5 to 100,000.
    pub episodes: u64,
    /// The first episode has this seed.
    pub seed: u64,
    /// The observer hears of progress, and may stop the work between episodes.
    pub observer: &'a dyn Observer,
}

impl Default for StressOptions<'_> {
    fn default() -> Self {
        Self {
            env: None,
            env_options: EnvOptions::default(),
            vary: Vec::new(),
            episodes: 50,
            seed: 0,
            observer: &Silent,
        }
    }
}

/// Varies each argument and condition, alone and together, and finds where 95% of the nominal return is kept.
///
/// ```
/// use policy_toolchain::{PolicyFile, StressOptions, stress};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
/// let mut options = StressOptions::default();
/// options.vary.push("action_delay=0..8".into());
/// options.episodes = 5;
/// let found = stress(&PolicyFile::read("models/CartPole-v1.policy")?, &options)?;
/// assert!(found.alone[0].kept[1] < 8.0);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn stress(policy: &PolicyFile, options: &StressOptions) -> Result<Stress> {
    Ok(run(policy, options)?)
}

fn run(policy: &PolicyFile, options: &StressOptions) -> anyhow::Result<Stress> {
    ensure!(
        (MIN_SAMPLES as u64..=MAX_EPISODES).contains(&options.episodes),
        "`episodes` must be from {MIN_SAMPLES} to {MAX_EPISODES}"
    );
    let mut rig = Rig::open(policy, options)?;
    let plans =
        if options.vary.is_empty() { plan::everything(&mut rig)? } else { plan::asked(&rig, &options.vary)? };
    ensure!(!plans.is_empty(), "the environment has no argument or condition that can be varied");
    let nominal = rig.measure_nominal()?;
    let alone = plans.iter().map(|plan| alone::sweep(&mut rig, plan)).collect::<anyhow::Result<Vec<_>>>()?;
    let together = together::vary(&mut rig, &plans, &alone)?;
    Ok(Stress {
        nominal,
        least_kept_return: rig.least_kept_return,
        alone,
        together,
        is_changed: rig.is_changed()?,
        figure: None,
        report_html: None,
    })
}
