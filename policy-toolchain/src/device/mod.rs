//! A chip that answers over the link.

mod agent;
mod connection;
mod images;
mod qemu;
mod serial;
mod update;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use policy_runtime::internal::{Reply, Request, Status};

use crate::chip::Chip;
use crate::error::{Error, ErrorKind};
use crate::file::PolicyFile;
use connection::{Connection, Transport};
pub(crate) use images::built_in_image;
use qemu::Emulator;
pub use qemu::decode_log;
pub(crate) use serial::DEFAULT_BAUD;

/// Firmware that has booted and passed its self-test.
pub struct Device {
    connection: Connection,
    /// The device reported this status at its last boot or update.
    pub status: Status,
    /// If this is set, the device samples its actions, from each episode's seed.
    pub samples: bool,
}

impl Device {
    /// Boots `image` in QEMU, with any `file` in the place of its own policy. QEMU also gets the `arguments`.
    pub fn emulate(
        chip: &Chip,
        image: &Path,
        file: Option<&PolicyFile>,
        arguments: &[String],
    ) -> Result<Self> {
        Self::greet(Emulator::boot(chip, image, file, arguments).map_err(device_error)?)
    }

    pub(crate) fn open(port: &str, baud: u32) -> Result<Self> {
        Self::greet(serial::open(port, baud).map_err(device_error)?)
            .with_context(|| format!("no working firmware answers on {port} at {baud} baud"))
    }

    fn greet(transport: impl Transport + 'static) -> Result<Self> {
        let mut connection = Connection::new(Box::new(transport));
        Ok(Self { status: status(&mut connection)?, connection, samples: false })
    }

    pub(crate) fn check_runs(&self, file: &PolicyFile) -> Result<()> {
        let running = self.status.crc;
        let wanted = file.model().crc;
        ensure!(
            running == wanted,
            "the device runs the policy with CRC {running:08x}, and this file has {wanted:08x}: build it into the firmware, or send it with `policy update`"
        );
        Ok(())
    }

    /// Returns the counter's ticks for the fixed-point and the `f32` entry, on one self-test vector.
    pub fn ticks(&mut self, vector: usize) -> Result<[u32; 2]> {
        let Reply::Cost { fixed, float } = self.connection.ask(&Request::Bench(vector as u32))? else {
            bail!(unexpected_reply())
        };
        Ok([fixed, float])
    }

    /// Returns what the device itself counted as clamped in its latest action.
    pub fn count_saturations(&mut self) -> Result<u32> {
        let Reply::Count(count) = self.connection.ask(&Request::Saturations)? else {
            bail!(unexpected_reply())
        };
        Ok(count)
    }

    /// Returns what the firmware has logged since it booted, where that can be heard.
    pub fn log(&self) -> Result<Vec<String>> {
        self.connection.log()
    }

    fn command(&mut self, request: &Request) -> Result<()> {
        ensure!(self.connection.ask(request)? == Reply::Done, unexpected_reply());
        Ok(())
    }
}

/// Marks a failure as one of a board or an emulator.
pub(crate) fn device_error(cause: anyhow::Error) -> anyhow::Error {
    Error::new(ErrorKind::Device, cause).into()
}

fn unexpected_reply() -> anyhow::Error {
    device_error(anyhow!("the device's reply does not answer the request"))
}

fn status(connection: &mut Connection) -> Result<Status> {
    let Reply::Hello(status) = connection.ask(&Request::Hello)? else { bail!(unexpected_reply()) };
    Ok(status)
}
