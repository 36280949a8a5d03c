//! Installs the system packages that some benchmark tasks need. `trainer` and `policy` install the Python ones.

use std::ffi::OsString;

use anyhow::Result;

use crate::packages::{self, Package};

const JAVA: Package = Package { proof: "java", debian: "default-jre-headless", homebrew: "openjdk" };
const QT: Package =
    Package { proof: "/usr/share/doc/libqt5gui5/copyright", debian: "libqt5gui5", homebrew: "qt@5" };

/// MuJoCo draws with this where there is no display.
const OSMESA: Package =
    Package { proof: "/usr/share/doc/libosmesa6/copyright", debian: "libosmesa6", homebrew: "mesa" };

pub fn install_all() -> Result<()> {
    packages::install(&[&JAVA, &QT, &OSMESA])
}

/// Installs only the packages for the tasks that a command's arguments name.
pub fn install_for(arguments: &[OsString]) -> Result<()> {
    let is_named =
        |word| arguments.iter().any(|argument| argument.to_string_lossy().to_lowercase().contains(word));
    let needs = [("microrts", &JAVA), ("procgen", &QT)].into_iter().filter(|(word, _)| is_named(*word));
    packages::install(&needs.map(|(_, package)| package).collect::<Vec<_>>())
}
