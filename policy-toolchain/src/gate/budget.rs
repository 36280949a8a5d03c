//! The flash and the RAM that a policy may take.

use anyhow::{Result, ensure};

use crate::file::PolicyFile;

/// In bytes, as `policy inspect` counts them.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Budget {
    pub flash: Option<u64>,
    pub ram: Option<u64>,
}

impl Budget {
    pub(crate) fn check(&self, file: &PolicyFile) -> Result<()> {
        for (needed, allowed, memory, flag) in [
            (file.bytes().len(), self.flash, "flash", "--max-flash"),
            (file.ram_bytes(), self.ram, "RAM", "--max-ram"),
        ] {
            let allowed = allowed.unwrap_or(u64::MAX);
            ensure!(
                needed as u64 <= allowed,
                "the policy needs {needed} bytes of {memory}, and {flag} allows {allowed}"
            );
        }
        Ok(())
    }
}
