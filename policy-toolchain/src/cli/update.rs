//! `policy update`.

use std::fmt;
use std::path::PathBuf;

use crate::runner::Runner;
use crate::{PolicyFile, Target};
use anyhow::Result;
use serde::Serialize;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The .policy file
    file: PathBuf,
    /// serial:PORT[@BAUD], or qemu:CORE to rehearse on an emulated chip
    #[arg(long, value_name = "TARGET")]
    on: Target,
    /// Leave it on trial: a restart reverts it, and the same command without --trial confirms it
    #[arg(long)]
    trial: bool,
}

#[derive(Serialize)]
pub(super) struct Updated {
    previous_crc: String,
    crc: String,
    on_trial: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<Updated> {
    let file = PolicyFile::read(&arguments.file)?;
    let mut device = Runner::from(arguments.on.clone()).device()?;
    let previous = device.status.crc;
    let wanted = file.model().crc;
    if device.status.is_on_trial && previous != wanted {
        eprintln!("reverting the policy {previous:08x}, which was still on trial");
        device.restart()?;
    }
    if device.status.crc != wanted {
        eprintln!("sending {} bytes", file.bytes().len());
        device.try_out(&file)?;
    }
    if !arguments.trial {
        device.confirm()?;
    }
    if let Target::Qemu { .. } = arguments.on {
        eprintln!("this was a rehearsal: an emulated chip keeps nothing once the command ends");
    }
    let [previous_crc, crc] = [previous, device.status.crc].map(|crc| format!("{crc:08x}"));
    Ok(Updated { previous_crc, crc, on_trial: device.status.is_on_trial })
}

impl fmt::Display for Updated {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "was      {}", self.previous_crc)?;
        writeln!(f, "running  {}, {}", self.crc, if self.on_trial { "on trial" } else { "confirmed" })
    }
}
