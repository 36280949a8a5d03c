//! Where a policy runs.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use policy_runtime::Sampler;
use policy_runtime::internal::TractModel;
use simulator::babyai::PartnerFactory;
use simulator::internal::{Setup, Task, suggestion};

use crate::agent::{Agent, HostAgent, OwnedAgent, PerAgent, Shadowed, TractAgent};
use crate::chip::{CHIPS, Chip};
use crate::device::{DEFAULT_BAUD, Device};
use crate::episode::{Episode, play, play_all};
use crate::file::PolicyFile;
use crate::pair::partner_factory;

/// The value of `--on`.
#[derive(Clone)]
pub enum Target {
    /// The integer runtime on this machine.
    Host,
    /// The file's weights in floats, through tract.
    Tract,
    /// Firmware on an emulated board: ours, or else the user's own image.
    Qemu(&'static Chip, Option<PathBuf>),
    /// Firmware on a real one, with its port and its baud rate.
    Serial(String, u32),
}

impl Target {
    /// Runs the user's own image, if there is one.
    pub fn with_firmware(self, image: Option<PathBuf>) -> Result<Self> {
        match (self, image) {
            (target, None) => Ok(target),
            (Self::Qemu(chip, _), image) => Ok(Self::Qemu(chip, image)),
            _ => bail!("--firmware needs --on qemu:CORE"),
        }
    }

    /// Starts whatever runs `file` here, and draws its actions if `setup` says so.
    pub fn agent<'a>(&self, file: &'a PolicyFile, setup: &Setup) -> Result<Box<dyn Agent + 'a>> {
        let host = HostAgent::set_up(file.model(), setup);
        match self {
            Self::Host => Ok(Box::new(host)),
            _ => Ok(Box::new(Shadowed { agent: self.elsewhere(file, setup)?, host })),
        }
    }

    /// An agent that is not the host's runtime, and so has a copy of the file.
    fn elsewhere(&self, file: &PolicyFile, setup: &Setup) -> Result<Box<dyn Agent + Send>> {
        if let Self::Tract = self {
            let (model, sampler) =
                (TractModel::new(&file.model())?, setup.sample_actions.then(|| Sampler::new(0)));
            return Ok(Box::new(TractAgent { models: PerAgent::new(model), sampler }));
        }
        let mut device = self.device_running(file, false)?;
        device.samples = setup.sample_actions;
        Ok(Box::new(device))
    }

    /// Has `file` play one role of a pair here. It draws its actions if it `samples`.
    pub fn partner(&self, file: Arc<PolicyFile>, samples: bool) -> PartnerFactory {
        let (target, setup) = (self.clone(), Setup { sample_actions: samples, ..Setup::default() });
        partner_factory(move || match target {
            Self::Host => Ok(Box::new(OwnedAgent::set_up(file.clone(), &setup))),
            _ => target.elsewhere(&file, &setup),
        })
    }

    /// The chip, with whatever policy it has.
    pub fn device(&self) -> Result<Device> {
        match self {
            Self::Qemu(chip, image) => Device::emulate(chip, image.as_deref(), None, &[]),
            Self::Serial(port, baud) => Device::open(port, *baud),
            Self::Host | Self::Tract => {
                bail!("`{self}` is not a device: use --on serial:PORT or --on qemu:CORE")
            }
        }
    }

    /// The chip, running `file`. Our own emulated image is given it, and any other must have it.
    pub fn device_running(&self, file: &PolicyFile, count_instructions: bool) -> Result<Device> {
        let device = match self {
            Self::Qemu(chip, None) => {
                let arguments = if count_instructions { &Chip::counting()[..] } else { &[] };
                Device::emulate(chip, None, Some(file), arguments)?
            }
            _ => self.device()?,
        };
        device.check_runs(file).map(|()| device)
    }

    /// Plays an episode for each seed. The environment always runs on the host.
    pub fn play(
        &self,
        file: &PolicyFile,
        task: &Task,
        seeds: impl Iterator<Item = u64>,
    ) -> Result<Vec<Episode>> {
        if let Self::Host = self {
            return play_all(&|| task.make(), &HostAgent::set_up(file.model(), task.setup()), seeds);
        }
        let has_both_seats =
            task.spec().agents > 1 && task.kitchen().is_none_or(|kitchen| kitchen.partner.is_none());
        ensure!(
            matches!(self, Self::Tract) || !(has_both_seats && file.model().remembers()),
            "a chip has one memory, and this policy would need one for each seat: give it a --partner"
        );
        let (mut env, mut agent) = (task.make()?, self.agent(file, task.setup())?);
        seeds.map(|seed| play(env.as_mut(), agent.as_mut(), seed)).collect()
    }

    /// The values that `--on` takes.
    pub fn help() -> String {
        Self::all().map(|target| target.to_string()).collect::<Vec<_>>().join(", ") + "[@BAUD]"
    }

    fn all() -> impl Iterator<Item = Self> {
        [Self::Host, Self::Tract]
            .into_iter()
            .chain(CHIPS.iter().map(|chip| Self::Qemu(chip, None)))
            .chain([Self::Serial("PORT".into(), DEFAULT_BAUD)])
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host => formatter.write_str("host"),
            Self::Tract => formatter.write_str("tract"),
            Self::Qemu(chip, _) => write!(formatter, "qemu:{}", chip.name),
            Self::Serial(port, _) => write!(formatter, "serial:{port}"),
        }
    }
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        if let Some(port) = name.strip_prefix("serial:") {
            let (port, baud) =
                port.rsplit_once('@').map_or((port, Ok(DEFAULT_BAUD)), |(port, baud)| (port, baud.parse()));
            let baud = baud.ok().filter(|&baud| baud > 0 && !port.is_empty());
            return Ok(Self::Serial(port.into(), baud.context("write serial:PORT or serial:PORT@BAUD")?));
        }
        let known = Self::all().find(|target| target.to_string() == name);
        known.ok_or_else(|| {
            anyhow!("unknown target; {}", suggestion(name, Self::all().map(|target| target.to_string())))
        })
    }
}
