//! Reads the policy that a path stands for. It sits above `tasks`, as a task may name the files in a folder its own way.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::file::PolicyFile;
use crate::tasks;

impl PolicyFile {
    /// Reads and validates a `.policy` file. The folder of a run or of an agent stands for the policy in it.
    ///
    /// ```
    /// use policy_toolchain::{ErrorKind, PolicyFile};
    ///
    /// assert_eq!(PolicyFile::read("missing.policy").unwrap_err().kind(), ErrorKind::Io);
    /// ```
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(tasks::read_policy(path.as_ref())?)
    }

    /// Returns the file that [`Self::read`] reads for this path.
    #[doc(hidden)]
    pub fn named_by(path: &Path) -> PathBuf {
        tasks::policy_path(path)
    }
}
