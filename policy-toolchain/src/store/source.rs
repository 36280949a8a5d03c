//! Reads and checks all that an agent is made of.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use super::{CONFIG, rllib};
use crate::file::{MODEL, PARTNER, PolicyFile, read_text, write_atomically};
use crate::tasks::{PLUGINS, find_team};

pub(super) struct Parts {
    policy: PolicyFile,
    config: String,
    partner: Option<Box<Parts>>,
    /// The partner was found as the other member of a team, and so is known to fit.
    is_team: bool,
}

impl Parts {
    /// Reads an agent. A `partner` takes the place of any that the source has.
    pub(super) fn read(source: &Path, partner: Option<&Path>) -> Result<Self> {
        let read = |path: &Path, with_partner| {
            Self::found_at(path, with_partner).with_context(|| format!("cannot use {}", path.display()))
        };
        let mut parts = read(source, partner.is_none())?;
        if let Some(path) = partner {
            parts.partner = Some(Box::new(read(path, false)?));
            parts.is_team = false;
        }
        if let Some(partner) = parts.partner.as_ref().filter(|_| !parts.is_team) {
            for plugin in PLUGINS {
                plugin.check_stored_partner(&parts.policy, &partner.policy)?;
            }
        }
        Ok(parts)
    }

    fn found_at(path: &Path, with_partner: bool) -> Result<Self> {
        if path.is_dir() && PolicyFile::named_by(path).exists() {
            return Self::in_folder(path, with_partner);
        }
        rllib::refuse(path)?;
        ensure!(
            !path.is_dir(),
            "it holds no {MODEL}. For a run that has not finished, name one checkpoint's .safetensors file"
        );
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "safetensors" => bail!("it is a checkpoint: quantize it with `trainer export` first"),
            "onnx" | "zip" => bail!("it is a float policy: quantize it with `policy import` first"),
            _ if path.ends_with(MODEL) => Self::in_folder(&path.with_file_name("."), with_partner),
            _ => Self::in_file(path),
        }
    }

    fn in_folder(folder: &Path, with_partner: bool) -> Result<Self> {
        let mut parts = Self::in_file(folder)?;
        let config = folder.join(CONFIG);
        let partner = folder.join(PARTNER);
        if config.exists() {
            let read = || anyhow::Ok(read_text(&config)?.trim_end().to_owned() + "\n");
            let checked = read().and_then(|text| Ok(text.parse::<Table>().map(|_| text)?));
            parts.config = checked.with_context(|| format!("cannot read {}", config.display()))?;
        }
        if with_partner && parts.partner.is_none() && partner.exists() {
            parts.partner = Some(Box::new(Self::in_folder(&partner, false)?));
        }
        Ok(parts)
    }

    /// Reads one policy. A team is stored as its lead, with the other member as the partner.
    fn in_file(path: &Path) -> Result<Self> {
        let file = PolicyFile::read(path)?;
        let Some(team) = find_team(&file, None)? else { return Self::alone(file) };
        let partner = Self::alone(team.partner().clone())?;
        Ok(Self { partner: Some(Box::new(partner)), is_team: true, ..Self::alone(team.lead().clone())? })
    }

    /// Gives a policy the part of a config that its own file records.
    fn alone(policy: PolicyFile) -> Result<Self> {
        let mut config = Table::new();
        config.insert("version".into(), 1.into());
        let id = policy.spec().id;
        if !id.is_empty() {
            config.insert("env".into(), id.into());
        }
        let mut setup = Table::try_from(policy.setup()?)?;
        if let Some(Value::Table(conditions)) = setup.remove("conditions") {
            setup.extend(conditions);
        }
        for plugin in PLUGINS {
            plugin.setup_to_config(&mut setup);
        }
        config.extend(setup);
        Ok(Self { policy, config: config.to_string(), partner: None, is_team: false })
    }

    /// Makes the folder, and returns once all of it is on the disk.
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir(folder)?;
        write_atomically(&folder.join(MODEL), self.policy.bytes())?;
        write_atomically(&folder.join(CONFIG), self.config.as_bytes())?;
        if let Some(partner) = &self.partner {
            partner.write(&folder.join(PARTNER))?;
        }
        Ok(File::open(folder)?.sync_all()?)
    }
}
