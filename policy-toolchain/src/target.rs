//! Names the places where a policy can run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use simulator::internal::suggestion;

use crate::chip::{CHIPS, Chip};
use crate::device::DEFAULT_BAUD;
use crate::error::{Error, ErrorKind, Result};

/// Where a policy runs. It is parsed from the values that `--on` takes.
///
/// ```
/// use policy_toolchain::Target;
///
/// assert_eq!("qemu:cortex-m4".parse::<Target>()?, Target::Qemu { core: "cortex-m4".into() });
/// assert_eq!("serial:/dev/ttyACM0@9600".parse::<Target>()?, Target::Serial { port: "/dev/ttyACM0".into(), baud: 9600 });
/// # Ok::<(), policy_toolchain::Error>(())
/// ```
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Target {
    /// The integer runtime runs it on this machine.
    #[default]
    Host,
    /// tract runs the file's weights in floats.
    Tract,
    /// Firmware runs it on a board that QEMU emulates.
    Qemu {
        /// The board has this core, such as `cortex-m4`.
        core: String,
    },
    /// Firmware that already holds the policy runs it on a real board.
    Serial {
        /// The board is on the serial port with this path.
        port: String,
        /// The port runs at this baud rate.
        baud: u32,
    },
}

impl Target {
    /// Lists the values that `--on` takes.
    #[doc(hidden)]
    pub fn help() -> String {
        Self::all().map(|target| target.to_string()).collect::<Vec<_>>().join(", ") + "[@BAUD]"
    }

    /// Returns the core, if this target emulates a known one.
    #[doc(hidden)]
    pub fn emulated_chip(&self) -> Option<&'static Chip> {
        if let Self::Qemu { core } = self { Chip::named(core) } else { None }
    }

    pub(crate) fn unknown(name: &str) -> Error {
        let hint = suggestion(name, Self::all().map(|target| target.to_string()));
        Error::message(ErrorKind::InvalidInput, format!("unknown target; {hint}"))
    }

    fn all() -> impl Iterator<Item = Self> {
        [Self::Host, Self::Tract]
            .into_iter()
            .chain(CHIPS.iter().map(|chip| Self::Qemu { core: chip.name.into() }))
            .chain([Self::Serial { port: "PORT".into(), baud: DEFAULT_BAUD }])
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host => formatter.write_str("host"),
            Self::Tract => formatter.write_str("tract"),
            Self::Qemu { core } => write!(formatter, "qemu:{core}"),
            Self::Serial { port, baud: DEFAULT_BAUD } => write!(formatter, "serial:{port}"),
            Self::Serial { port, baud } => write!(formatter, "serial:{port}@{baud}"),
        }
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let Some(port) = name.strip_prefix("serial:") else {
            return Self::all().find(|target| target.to_string() == name).ok_or_else(|| Self::unknown(name));
        };
        let (port, baud) =
            port.rsplit_once('@').map_or((port, Ok(DEFAULT_BAUD)), |(port, baud)| (port, baud.parse()));
        match baud {
            Ok(baud @ 1..) if !port.is_empty() => Ok(Self::Serial { port: port.into(), baud }),
            _ => Err(Error::message(ErrorKind::InvalidInput, "write serial:PORT or serial:PORT@BAUD")),
        }
    }
}

impl TryFrom<String> for Target {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        target.to_string()
    }
}
