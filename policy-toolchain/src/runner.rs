//! Starts a policy on a target, and plays episodes with it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use policy_runtime::internal::Saturations;
use simulator::internal::{Concurrency, MakeEnv, Setup, Task};

use crate::agent::{Agent, HostAgent, OwnedAgent, Shadowed};
use crate::chip::Chip;
use crate::device::{Device, built_in_image};
use crate::episode::{Episode, MAX_EPISODE_STEPS, ended, play, play_all, play_each};
use crate::error::{Error, ErrorKind};
use crate::file::PolicyFile;
use crate::progress::Progress;
use crate::target::Target;

/// The observations of this many episodes are kept at a time, for a chip to act on.
const REPLAYED_AT_ONCE: usize = 1024;

/// A target, with the firmware that it needs. The default runs on the host.
#[derive(Clone, Debug, Default)]
pub struct Runner {
    /// The policy runs here.
    pub target: Target,
    /// This folder holds another build of the toolkit's firmware, as `CORE.elf` for each core.
    pub firmware_folder: Option<PathBuf>,
    /// QEMU runs this image of the user's own, in the place of the toolkit's.
    pub firmware_image: Option<PathBuf>,
}

impl From<Target> for Runner {
    fn from(target: Target) -> Self {
        Self { target, ..Self::default() }
    }
}

impl Runner {
    /// Starts an agent that runs `file` on the target. It samples its actions if `setup` says so.
    pub fn agent<'a>(&self, file: &'a PolicyFile, setup: &Setup) -> Result<Box<dyn Agent + 'a>> {
        let host = HostAgent::set_up(file.model(), setup);
        match self.target {
            Target::Host => Ok(Box::new(host)),
            _ => Ok(Box::new(Shadowed { agent: self.owned_agent(file, setup)?, host })),
        }
    }

    /// Starts an agent that keeps its own copy of `file`, and does not count what saturates.
    pub(crate) fn owned_agent(&self, file: &PolicyFile, setup: &Setup) -> Result<Box<dyn Agent + Send>> {
        match self.target {
            Target::Host => Ok(Box::new(OwnedAgent::set_up(Arc::new(file.clone()), setup))),
            #[cfg(feature = "full")]
            Target::Tract => Ok(Box::new(crate::tract_agent::TractAgent::new(file, setup)?)),
            #[cfg(not(feature = "full"))]
            Target::Tract => bail!("`tract` needs the toolchain's feature `full`"),
            Target::Qemu { .. } | Target::Serial { .. } => {
                let mut device = self.device_running(file, false)?;
                device.samples = setup.sample_actions;
                Ok(Box::new(device))
            }
        }
    }

    /// Connects to the chip, whatever policy it holds.
    pub fn device(&self) -> Result<Device> {
        match &self.target {
            Target::Qemu { .. } => self.emulate(None, &[]),
            Target::Serial { port, baud } => Device::open(port, *baud),
            target @ (Target::Host | Target::Tract) => {
                bail!("`{target}` is not a device: use --on serial:PORT or --on qemu:CORE")
            }
        }
    }

    /// Connects to a chip that runs `file`. The toolkit's emulated image is given the file, and any other must hold it.
    pub fn device_running(&self, file: &PolicyFile, count_instructions: bool) -> Result<Device> {
        let device = match (&self.target, &self.firmware_image) {
            (Target::Qemu { .. }, None) if count_instructions => {
                self.emulate(Some(file), &Chip::counting())?
            }
            (Target::Qemu { .. }, None) => self.emulate(Some(file), &[])?,
            _ => self.device()?,
        };
        device.check_runs(file).map(|()| device)
    }

    fn emulate(&self, file: Option<&PolicyFile>, arguments: &[String]) -> Result<Device> {
        let chip = self.target.emulated_chip().ok_or_else(|| Target::unknown(&self.target.to_string()))?;
        if let Some(image) = &self.firmware_image {
            return Device::emulate(chip, image, file, arguments);
        }
        let Some(folder) = &self.firmware_folder else {
            // QEMU has read the image by the time that the firmware answers.
            let image = tempfile::NamedTempFile::new()?;
            std::fs::write(&image, built_in_image(chip))?;
            return Device::emulate(chip, image.path(), file, arguments);
        };
        Device::emulate(chip, &folder.join(chip.name).with_extension("elf"), file, arguments)
    }

    /// Plays an episode for each seed. The environment always runs on the host.
    pub fn play(
        &self,
        file: &PolicyFile,
        task: &Task,
        seeds: impl Iterator<Item = u64>,
        progress: &Progress,
    ) -> Result<Vec<Episode>> {
        if self.target == Target::Host {
            return play_all(&progress.counting(task), &HostAgent::set_up(file.model(), task.setup()), seeds);
        }
        ensure!(
            self.target == Target::Tract || task.controlled_agents() == 1 || !file.model().remembers(),
            "a chip has one memory, and this policy would need one for each seat: give it a --partner"
        );
        let mut agent = self.agent(file, task.setup())?;
        if matches!(task.concurrency(), Concurrency::Lockstep(_)) && self.target != Target::Tract {
            return replay_on(agent.as_mut(), file, task, &seeds.collect::<Vec<_>>(), progress);
        }
        let mut env = task.make()?;
        seeds.map(|seed| progress.tick().and_then(|()| play(env.as_mut(), agent.as_mut(), seed))).collect()
    }
}

/// Plays in a batched simulator on the host, and then has the chip act on each episode's observations.
///
/// A chip holds one episode, and could not keep up with a batch. If it gives the host's actions, it would have played the
/// same episodes.
fn replay_on(
    chip: &mut dyn Agent,
    file: &PolicyFile,
    task: &Task,
    seeds: &[u64],
    progress: &Progress,
) -> Result<Vec<Episode>> {
    let host = HostAgent::set_up(file.model(), task.setup());
    let mut episodes = Vec::new();
    for seeds in seeds.chunks(REPLAYED_AT_ONCE) {
        let recorder = |_| Recorder { agent: host.clone(), steps: Vec::new() };
        let keep = |seed, recorder: Recorder, episode| Ok((seed, recorder.steps, ended(seed, episode)?));
        for (seed, steps, episode) in
            play_each(&progress.counting(task), seeds, MAX_EPISODE_STEPS, recorder, keep)?
        {
            progress.tick()?;
            chip.reset(seed)?;
            for [observation, expected] in steps {
                let mut action = vec![0.0; expected.len()];
                chip.act(&observation, None, &mut action)?;
                if action != expected {
                    let difference = format!(
                        "in the episode with seed {seed}, the chip gave {action:?} and the host {expected:?}"
                    );
                    return Err(Error::message(ErrorKind::Device, difference).into());
                }
            }
            episodes.push(episode);
        }
    }
    Ok(episodes)
}

/// Keeps each observation with its action.
struct Recorder<'a> {
    agent: HostAgent<'a>,
    steps: Vec<[Vec<f32>; 2]>,
}

impl Agent for Recorder<'_> {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.agent.reset(seed)
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        self.agent.act(observation, mask, action)?;
        self.steps.push([observation.into(), action.into()]);
        Ok(())
    }

    fn saturations(&self) -> Saturations {
        self.agent.saturations()
    }
}
