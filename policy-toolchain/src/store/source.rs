//! Reads and checks all that an agent is made of.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use toml::Table;

use super::{CONFIG, rllib};
use crate::cooks::Partner;
use crate::file::{MODEL, PARTNER, PolicyFile, read_text, write_atomically};
use crate::flags::TrustedCode;
use crate::pair::Pair;

pub(super) struct Parts {
    policy: PolicyFile,
    config: String,
    partner: Option<Box<Parts>>,
}

impl Parts {
    /// `partner` takes the place of any that the source has.
    pub(super) fn read(source: &Path, partner: Option<&Path>, named: &TrustedCode) -> Result<Self> {
        let failure = |path: &Path| format!("cannot use {}", path.display());
        let mut parts = Self::found_at(source, partner.is_none(), named).with_context(|| failure(source))?;
        if let Some(path) = partner {
            parts.partner =
                Some(Box::new(Self::found_at(path, false, named).with_context(|| failure(path))?));
        }
        let is_pair = partner.is_none() && parts.policy.setup()?.role.is_some();
        if let Some(partner) = parts.partner.as_ref().filter(|_| !is_pair) {
            let own = Partner::trained(parts.policy.clone()).context("only a cook can have a partner")?;
            let (plan, rules) = own.kitchen().expect("it is trained");
            let fits = Partner::trained(partner.policy.clone()).and_then(|cook| cook.check_fits(plan, rules));
            fits.context("the partner does not fit the agent")?;
        }
        Ok(parts)
    }

    fn found_at(path: &Path, with_partner: bool, named: &TrustedCode) -> Result<Self> {
        if path.is_dir() && PolicyFile::named_by(path).exists() {
            return Self::in_folder(path, with_partner);
        }
        rllib::refuse(path)?;
        ensure!(
            !path.is_dir(),
            "it holds no {MODEL}. For a run that has not finished, name one checkpoint's .safetensors file"
        );
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "safetensors" => Self::from_checkpoint(path, with_partner, named),
            "onnx" | "zip" => bail!("it is a float policy: quantize it with `policy import` first"),
            _ if path.ends_with(MODEL) => Self::in_folder(&path.with_file_name("."), with_partner),
            _ => Self::in_file(path),
        }
    }

    fn in_folder(folder: &Path, with_partner: bool) -> Result<Self> {
        let mut parts = Self::in_file(folder)?;
        let (config, partner) = (folder.join(CONFIG), folder.join(PARTNER));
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

    /// A pair is stored as its receiver, with the sender as the partner.
    fn in_file(path: &Path) -> Result<Self> {
        let file = PolicyFile::read(path)?;
        let Some(pair) = Pair::around(path, &file, None)? else { return Self::alone(file) };
        let sender = Self::alone(PolicyFile::clone(&pair.sender))?;
        Ok(Self { partner: Some(Box::new(sender)), ..Self::alone(pair.receiver)? })
    }

    /// With the part of a config that the file itself records.
    fn alone(policy: PolicyFile) -> Result<Self> {
        let (mut config, mut setup) = (Table::new(), Table::try_from(policy.setup()?)?);
        config.insert("version".into(), 1.into());
        config.extend(Some(policy.spec().id).filter(|id| !id.is_empty()).map(|id| ("env".into(), id.into())));
        setup.retain(|key, _| !["layout", "role", "origin"].contains(&key));
        for group in ["conditions", "protocol"] {
            if let Some(toml::Value::Table(settings)) = setup.remove(group) {
                setup.extend(settings);
            }
        }
        config.extend(setup);
        Ok(Self { policy, config: config.to_string(), partner: None })
    }

    /// Only the trainer knows what a checkpoint's numbers mean.
    fn from_checkpoint(path: &Path, with_partner: bool, named: &TrustedCode) -> Result<Self> {
        let (beside, exported) = (std::env::current_exe()?.with_file_name("trainer"), tempfile::tempdir()?);
        let mut trainer = Command::new(if beside.exists() { beside } else { "trainer".into() });
        trainer.arg("export-checkpoint").args(named.to_arguments()).arg("--");
        trainer.args([path, exported.path()]).stdout(Stdio::null());
        let status =
            trainer.status().context("a checkpoint needs `trainer`, beside `policy` or on the PATH")?;
        ensure!(status.success(), "the trainer could not export it");
        Self::in_folder(exported.path(), with_partner)
    }

    /// Makes the folder, and returns once all of it is on the disk.
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir(folder)?;
        write_atomically(&folder.join(MODEL), self.policy.bytes())?;
        write_atomically(&folder.join(CONFIG), self.config.as_bytes())?;
        self.partner.iter().try_for_each(|partner| partner.write(&folder.join(PARTNER)))?;
        Ok(File::open(folder)?.sync_all()?)
    }
}
