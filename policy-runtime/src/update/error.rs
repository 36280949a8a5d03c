use core::fmt;

use heapless::String;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::interface::{Field, Interface};

/// Why an update was refused. The running policy is never affected.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum UpdateError {
    // The link sends a variant as its position, so new ones go last.
    /// The new file does not load, needs more scratch, or fails its self-test.
    #[error(transparent)]
    Policy(#[from] Error),
    /// The application's check refused the file.
    #[error("the application's signature check refused the file")]
    Signature,
    /// Fields were renamed, swapped, added or dropped. A missing one has an empty name.
    #[error("the new policy has {found} where the firmware expects {expected}")]
    #[non_exhaustive]
    OtherField {
        /// The field in the firmware's own policy.
        expected: FieldName,
        /// The field in the new one.
        found: FieldName,
    },
    /// This field has another unit.
    #[error("the new policy has another unit for {0}")]
    OtherUnit(FieldName),
    /// This field has other bounds or choices, another length, or another fixed-point scale.
    #[error("the new policy has another space or scale for {0}")]
    OtherSpace(FieldName),
    /// The control period differs.
    #[error("the new policy has another control period")]
    OtherPeriod,
    /// A slot holds no more than this many bytes of policy.
    #[error("a slot has room for only {0} bytes of policy")]
    TooLarge(u32),
    /// The spare slot holds the policy to go back to.
    #[error("the running policy is on trial: confirm it, or restart to revert it")]
    OnTrial,
    /// The spare slot has not been wholly erased since it was last used.
    #[error("the spare slot must be erased first")]
    NotErased,
    /// The flash driver reported an error.
    #[error("the flash could not be erased, written or read back")]
    Flash,
    /// The slots are not two separate runs of whole sectors within the flash.
    #[error("the slots must be two separate runs of whole sectors within the flash")]
    Layout,
    /// The spare slot holds a file that has passed its checks.
    #[error("a new policy is waiting for its trial: restart to begin that")]
    Waiting,
    /// The firmware was built from exported C source, and has no slots.
    #[error("the policy is compiled in and takes no updates: export its source again, and flash that")]
    CompiledIn,
}

/// A field's name, cut to 32 bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct FieldName(String<32>);

impl FieldName {
    fn of(field: Option<Field>) -> Self {
        let name = field.map_or("", |field| field.name);
        Self(
            name.get(..name.floor_char_boundary(32))
                .and_then(|name| name.try_into().ok())
                .unwrap_or_default(),
        )
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for FieldName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() { formatter.write_str("no field") } else { write!(formatter, "`{}`", self.0) }
    }
}

/// Names the first difference between two interfaces.
pub(super) fn compare<'a>(expected: Interface<'a>, found: Interface<'a>) -> Result<(), UpdateError> {
    compare_fields(&mut expected.observations(), &mut found.observations())?;
    compare_fields(&mut expected.actions(), &mut found.actions())?;
    if expected.period() == found.period() { Ok(()) } else { Err(UpdateError::OtherPeriod) }
}

fn compare_fields<'a>(
    expected: &mut dyn Iterator<Item = Field<'a>>,
    found: &mut dyn Iterator<Item = Field<'a>>,
) -> Result<(), UpdateError> {
    loop {
        return Err(match (expected.next(), found.next()) {
            (None, None) => return Ok(()),
            (Some(ours), Some(theirs)) if ours == theirs => continue,
            (Some(ours), Some(theirs)) if ours.name == theirs.name => match ours.unit == theirs.unit {
                true => UpdateError::OtherSpace(FieldName::of(Some(ours))),
                false => UpdateError::OtherUnit(FieldName::of(Some(ours))),
            },
            (ours, theirs) => {
                UpdateError::OtherField { expected: FieldName::of(ours), found: FieldName::of(theirs) }
            }
        });
    }
}
