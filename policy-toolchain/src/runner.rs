//! Starts a policy on a target, and plays episodes with it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use simulator::internal::{Setup, Task};

use crate::agent::{Agent, HostAgent, OwnedAgent, Shadowed};
use crate::chip::Chip;
use crate::device::{Device, device_error};
use crate::episode::{Episode, play, play_all};
use crate::file::PolicyFile;
use crate::progress::Progress;
use crate::target::Target;

/// A target, with the firmware that it needs. The default runs on the host.
#[derive(Clone, Debug, Default)]
pub struct Runner {
    /// The policy runs here.
    pub target: Target,
    /// This folder holds the toolkit's firmware, as `CORE.elf` for each core.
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
        let folder = self.firmware_folder.as_ref().context("an emulated chip needs the `firmware_folder`")?;
        let image = folder.join(chip.name).with_extension("elf");
        let hint = "`cargo xtask firmware` builds it, and the archive of `cargo xtask dist` holds it";
        let missing = || format!("cannot read {}; {hint}", image.display());
        image.metadata().with_context(missing).map_err(device_error)?;
        Device::emulate(chip, &image, file, arguments)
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
            let make = || task.make();
            return play_all(
                &progress.counting(&make),
                &HostAgent::set_up(file.model(), task.setup()),
                seeds,
            );
        }
        ensure!(
            self.target == Target::Tract || task.controlled_agents() == 1 || !file.model().remembers(),
            "a chip has one memory, and this policy would need one for each seat: give it a --partner"
        );
        let mut env = task.make()?;
        let mut agent = self.agent(file, task.setup())?;
        seeds.map(|seed| progress.tick().and_then(|()| play(env.as_mut(), agent.as_mut(), seed))).collect()
    }
}
