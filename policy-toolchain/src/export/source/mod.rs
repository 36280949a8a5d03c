//! Compiles a policy into C99, in a folder that the usual build systems take as a library.

mod constants;
mod folder;
mod kernels;
mod layers;
mod templates;

use std::path::Path;

use anyhow::{Result, ensure};

use super::macros::identifier;
use crate::error::{Error, ErrorKind};
use crate::file::PolicyFile;

/// The Arduino IDE takes no longer name for a library.
const MAX_NAME_LENGTH: usize = 63;

/// A header of one of these names would hide one that C, Arduino or a project needs, or CMake refuses such a target.
const RESERVED_NAMES: &str = "all alloca arduino assert binary clean client complex config ctype eeprom endian errno esp \
    fcntl features fenv float hardwareserial help install inttypes limits locale main malloc math memory new package print \
    pthread reent sched server servo setjmp signal spi stdarg stdbool stddef stdint stdio stdlib stepper stream string \
    strings test time unistd wchar wifi wire";

/// The files of an exported library.
#[derive(Debug, Clone)]
pub struct CSource {
    name: String,
    files: Vec<(String, String)>,
}

/// Returns the library that `policy export --source` writes. Its files and its identifiers start with `name`, made valid for C.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/LunarLander-v2.policy");
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// let file = policy_toolchain::PolicyFile::read(path)?;
/// policy_toolchain::export_c_source(&file, "lander")?.write("lib/lander")?;
/// assert!(std::fs::read_to_string("lib/lander/src/lander.h")?.contains("int lander_act("));
/// # Ok::<(), anyhow::Error>(())
/// ```
pub fn export_c_source(file: &PolicyFile, name: &str) -> Result<CSource, Error> {
    let name = library_name(name)?;
    Ok(CSource { files: templates::render(&file.model(), &name)?, name })
}

impl CSource {
    /// Returns the name that the files and the functions have.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns each file's path within the library, and its text.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    /// Writes the library as a folder, or as an archive of one if the path ends in `.zip`.
    ///
    /// It replaces an earlier export that has not been edited, and fails on a path that holds anything else.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let written = match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip")) {
            true => folder::write_zip(path, &self.name, &self.files),
            false => folder::write(path, &self.name, &self.files),
        };
        written.map_err(|error| {
            Error::new(ErrorKind::Io, error.context(format!("cannot export to {}", path.display())))
        })
    }
}

fn library_name(given: &str) -> Result<String> {
    let mut name = identifier(given);
    if !name.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        name = identifier(&format!("model {name}"));
    }
    if RESERVED_NAMES.split(' ').any(|reserved| reserved.eq_ignore_ascii_case(&name)) {
        name += "_policy";
    }
    ensure!(
        name.len() <= MAX_NAME_LENGTH,
        "a library's name can have {MAX_NAME_LENGTH} characters, and this one has {}: give a shorter --name",
        name.len()
    );
    Ok(name)
}
