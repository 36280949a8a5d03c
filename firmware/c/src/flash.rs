//! C's flash callbacks, as a `NorFlash`.

use core::ffi::c_void;

use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};

/// `policy_flash_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flash {
    pub(crate) address: usize,
    pub(crate) slot_offsets: [u32; 2],
    pub(crate) slot_bytes: u32,
    pub(crate) sector_bytes: u32,
    erase_sector: extern "C" fn(*mut c_void, u32) -> bool,
    write: extern "C" fn(*mut c_void, u32, *const u8, usize) -> bool,
    context: *mut c_void,
}

pub type Read = extern "C" fn(*mut c_void, u32, *mut u8, usize) -> bool;

pub(crate) struct Driver {
    pub flash: Flash,
    /// Flash without ECC needs none, as a load from it cannot fault.
    pub read: Option<Read>,
}

fn result(has_succeeded: bool) -> Result<(), NorFlashErrorKind> {
    has_succeeded.then_some(()).ok_or(NorFlashErrorKind::Other)
}

impl ErrorType for Driver {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Driver {
    const READ_SIZE: usize = 64;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        if let Some(read) = self.read {
            return result(read(self.flash.context, offset, bytes.as_mut_ptr(), bytes.len()));
        }
        let start =
            core::ptr::with_exposed_provenance::<u32>(self.flash.address.wrapping_add(offset as usize));
        for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            // SAFETY: the updater reads only within the slots, which C has mapped and `boot` has found to be aligned.
            *word = unsafe { start.add(index).read_volatile() }.to_ne_bytes();
        }
        Ok(())
    }

    fn capacity(&self) -> usize {
        usize::MAX
    }
}

impl NorFlash for Driver {
    const WRITE_SIZE: usize = 64;
    /// The layout gives the real size.
    const ERASE_SIZE: usize = 64;

    fn erase(&mut self, from: u32, _: u32) -> Result<(), Self::Error> {
        result((self.flash.erase_sector)(self.flash.context, from))
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        result((self.flash.write)(self.flash.context, offset, bytes.as_ptr(), bytes.len()))
    }
}
