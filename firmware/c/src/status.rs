use core::ffi::{CStr, c_char};

use policy_runtime::{Error, UpdateError};

macro_rules! statuses {
    ($($name:ident => $text:literal,)*) => {
        /// `policy_status_t`, in the header's order.
        #[derive(Clone, Copy)]
        #[repr(i32)]
        pub enum Status { $($name,)* }

        const TEXTS: &[&CStr] = &[$($text,)*];
    };
}

statuses! {
    Ok => c"no error",
    NotLoaded => c"the policy or the updater has not been set up",
    NotAPolicy => c"this is not a .policy file",
    UnknownVersion => c"the file needs a newer library",
    WrongLength => c"the file has another length than it states",
    Damaged => c"the file is damaged: its CRC does not match",
    Misaligned => c"the file and the memory must start on a multiple of 4",
    Invalid => c"the file's header or one of its layers is not valid",
    UnknownLayer => c"the file has a kind of layer that this library lacks",
    WrongShape => c"the policy has other numbers of inputs or outputs",
    NeedsMemory => c"the policy needs more memory: policy_memory_needed or policy_update_memory_needed says how much",
    NotFinite => c"an observation is NaN or infinite",
    WrongMask => c"the mask must have one entry for each choice",
    NothingAllowed => c"the mask forbids every choice of an action",
    SelfTestFailed => c"a self-test vector gave a wrong result",
    BadSignature => c"the signature check refused the file",
    OtherField => c"the new policy has other fields, or has them in another order",
    OtherUnit => c"the new policy has another unit for a field",
    OtherSpace => c"the new policy has another space or scale for a field",
    OtherPeriod => c"the new policy has another control period",
    TooLarge => c"the file does not fit a slot",
    OnTrial => c"the running policy is on trial: confirm it, or restart to revert it",
    NotErased => c"the spare slot must be erased first",
    FlashFailed => c"the flash could not be erased, written or read back",
    WrongLayout => c"the slots must be two separate runs of whole sectors",
    Waiting => c"a new policy is waiting for its trial: restart to begin that",
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_status_text(status: i32) -> *const c_char {
    TEXTS.get(status as usize).unwrap_or(&c"unknown status").as_ptr()
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::NotAPolicy => Self::NotAPolicy,
            Error::UnknownVersion(_) => Self::UnknownVersion,
            Error::Length { .. } => Self::WrongLength,
            Error::Checksum => Self::Damaged,
            Error::Misaligned => Self::Misaligned,
            Error::UnknownLayer(_) => Self::UnknownLayer,
            Error::Shape { .. } => Self::WrongShape,
            Error::Scratch(_) => Self::NeedsMemory,
            Error::NotFinite(_) => Self::NotFinite,
            Error::MaskLength(_) => Self::WrongMask,
            Error::NothingAllowed => Self::NothingAllowed,
            Error::SelfTest(_) => Self::SelfTestFailed,
            _ => Self::Invalid,
        }
    }
}

impl From<UpdateError> for Status {
    fn from(error: UpdateError) -> Self {
        match error {
            UpdateError::Policy(error) => error.into(),
            UpdateError::Signature => Self::BadSignature,
            UpdateError::OtherField { .. } => Self::OtherField,
            UpdateError::OtherUnit(_) => Self::OtherUnit,
            UpdateError::OtherSpace(_) => Self::OtherSpace,
            UpdateError::OtherPeriod => Self::OtherPeriod,
            UpdateError::TooLarge(_) => Self::TooLarge,
            UpdateError::OnTrial => Self::OnTrial,
            UpdateError::NotErased => Self::NotErased,
            UpdateError::Layout => Self::WrongLayout,
            UpdateError::Waiting => Self::Waiting,
            _ => Self::FlashFailed,
        }
    }
}
