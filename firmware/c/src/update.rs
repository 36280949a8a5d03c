//! Field updates, over flash that C drives.

use core::ffi::{c_char, c_void};
use core::mem::MaybeUninit;

use policy_runtime::internal::{Model, Quad};
use policy_runtime::{Error, SlotLayout, UpdateError};

use crate::flash::{Driver, Flash, Read};
use crate::policy::{Memory, Policy};
use crate::status::Status;
use crate::{Opaque, slice};

const _: () = assert!(Opaque::<Updater>::fits(64));

pub struct Updater {
    slots: policy_runtime::Updater<Driver>,
    outputs: usize,
    /// Of the running policy's memory, in which the new one will have to fit.
    scratch_quads: usize,
    /// The memory that the latest `policy_update_finish` asked for, or zero.
    memory_needed: usize,
    /// Ends with a zero.
    refused_field: [u8; 33],
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_update_boot(
    updater: &mut MaybeUninit<Opaque<Updater>>,
    flash: &Flash,
    policy: &mut Opaque<Policy>,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { policy_update_boot_with_read(updater, flash, None, policy) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_update_boot_with_read(
    updater: &mut MaybeUninit<Opaque<Updater>>,
    flash: &Flash,
    read: Option<Read>,
    policy: &mut Opaque<Policy>,
) -> Status {
    let updater = updater.write(Opaque::EMPTY);
    let driver = Driver { flash: *flash, read };
    policy.with(|Policy { model, memory, .. }| {
        let slots = flash.slot_offsets.map(|start| start..start.wrapping_add(flash.slot_bytes));
        let layout = SlotLayout::new(flash.address, slots).with_sector_bytes(flash.sector_bytes);
        // SAFETY: the header asks that the slots be mapped and left alone, and for one call after each reset.
        let booted = unsafe {
            policy_runtime::Updater::boot_model(driver, layout, *model, &mut |new| memory.self_test(new))
        };
        let slots;
        (*model, slots) = booted?;
        updater.fill(Updater {
            slots,
            outputs: model.outputs(),
            scratch_quads: memory.scratch.len(),
            memory_needed: 0,
            refused_field: [0; _],
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_update_is_on_trial(updater: &Opaque<Updater>) -> bool {
    updater.get().is_some_and(|updater| updater.slots.is_on_trial())
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_update_confirm(updater: &mut Opaque<Updater>) -> Status {
    updater.with(|updater| Ok(updater.slots.confirm()?))
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_update_erase_next(
    updater: &mut Opaque<Updater>,
    is_ready: &mut MaybeUninit<bool>,
) -> Status {
    let is_ready = is_ready.write(false);
    updater.with(|updater| {
        *is_ready = updater.slots.erase_next()?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_update_write(
    updater: &mut Opaque<Updater>,
    part: *const u8,
    count: usize,
) -> Status {
    // SAFETY: the header's rules.
    updater.with(|updater| Ok(updater.slots.write(unsafe { slice(part, count) })?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_update_finish(
    updater: &mut Opaque<Updater>,
    spare_memory: *mut i32,
    memory_bytes: usize,
    is_authentic: Option<extern "C" fn(*mut c_void, *const u8, usize) -> bool>,
    context: *mut c_void,
) -> Status {
    updater.with(|updater| {
        let scratch_quads = updater.scratch_quads;
        let spare_bytes = Memory::bytes(updater.outputs, scratch_quads);
        // Found out later, this would cost the file.
        if spare_memory.is_null() || memory_bytes < spare_bytes {
            updater.memory_needed = spare_bytes;
            return Err(Status::NeedsMemory);
        }
        // SAFETY: the header's rules.
        let mut memory = unsafe { Memory::new(spare_memory, memory_bytes, updater.outputs) }?;
        let mut prove = |new: &Model| {
            new.fits(new.inputs(), new.outputs(), scratch_quads).and_then(|()| memory.self_test(new))
        };
        let is_authentic =
            |file: &[u8]| is_authentic.is_none_or(|check| check(context, file.as_ptr(), file.len()));
        let finished = updater.slots.finish_model(is_authentic, &mut prove);
        updater.memory_needed = match finished {
            Err(UpdateError::Policy(Error::Scratch(bytes))) => {
                Memory::bytes(updater.outputs, bytes as usize / size_of::<Quad>())
            }
            _ => 0,
        };
        let mut letters = finished.as_ref().err().map_or("", refused_field).bytes();
        updater.refused_field.fill_with(|| letters.next().unwrap_or(0));
        Ok(finished?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_update_refused_field(updater: &Opaque<Updater>) -> *const c_char {
    updater.get().map_or(c"".as_ptr(), |updater| updater.refused_field.as_ptr().cast())
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_update_memory_needed(updater: &Opaque<Updater>) -> usize {
    updater.get().map_or(0, |updater| updater.memory_needed)
}

fn refused_field(error: &UpdateError) -> &str {
    match error {
        UpdateError::OtherField { expected, found, .. } if expected.as_str().is_empty() => found.as_str(),
        UpdateError::OtherField { expected: name, .. }
        | UpdateError::OtherUnit(name)
        | UpdateError::OtherSpace(name) => name.as_str(),
        _ => "",
    }
}
