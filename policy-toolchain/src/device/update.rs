//! The host's side of a field update.

use anyhow::{Result, ensure};
use policy_runtime::internal::{LINK_PART_BYTES, Request};

use super::{Device, status};
use crate::file::PolicyFile;

impl Device {
    /// Sends `file`, and restarts the device with it on trial.
    pub fn try_out(&mut self, file: &PolicyFile) -> Result<()> {
        self.command(&Request::Erase)?;
        for part in file.bytes().chunks(LINK_PART_BYTES) {
            self.command(&Request::Write(part.iter().copied().collect()))?;
        }
        self.command(&Request::Finish)?;
        self.restart()?;
        ensure!(
            self.status.crc == file.model().crc,
            "the device took the file, but went back to its old policy when it restarted"
        );
        Ok(())
    }

    /// Keeps the policy that is on trial.
    pub fn confirm(&mut self) -> Result<()> {
        let on_trial = self.status.crc;
        self.command(&Request::Confirm)?;
        self.status = status(&mut self.connection)?;
        ensure!(
            self.status.crc == on_trial,
            "the device restarted before it was told to keep the policy, and so reverted it"
        );
        Ok(())
    }

    /// Reverts a policy that is on trial.
    pub fn restart(&mut self) -> Result<()> {
        self.command(&Request::Restart)?;
        self.status = status(&mut self.connection)?;
        Ok(())
    }
}
