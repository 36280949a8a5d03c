//! One slot of flash: three marks, then a policy file. docs/chip/update.md says why this survives a power cut.

use core::ops::Range;

use embedded_storage::nor_flash::NorFlash;

use super::UpdateError;
use crate::format::checksum;

/// Every read and write is this long and this aligned, and no byte is written twice between erases.
pub(super) const UNIT: usize = 64;
pub(super) const FILE_OFFSET: u32 = 3 * UNIT as u32;
pub(super) const ERASED: u8 = 0xff;
const BLANK: [u32; UNIT / 4] = [u32::MAX; _];
/// The last letter is the layout's version.
const MAGIC: [u8; 4] = *b"PLS1";

#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// The file is whole and has passed every check.
    Installed,
    /// It has been booted once.
    Tried,
    /// The application has accepted it.
    Confirmed,
}

impl Mark {
    fn offset(self) -> u32 {
        self as u32 * UNIT as u32
    }
}

/// What each mark holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Record {
    /// The higher of the two slots' is the newer.
    pub sequence: u32,
    pub length: u32,
}

impl Record {
    fn encode(self) -> [u32; 4] {
        let fields = [u32::from_le_bytes(MAGIC), self.sequence, self.length];
        [fields[0], fields[1], fields[2], checksum(bytemuck::must_cast_slice(&fields))]
    }
}

#[derive(Clone)]
pub(super) struct Slot {
    /// As the flash driver counts.
    pub offsets: Range<u32>,
    /// Where the slot starts in memory.
    pub address: usize,
}

impl Slot {
    pub(super) fn capacity(&self) -> u32 {
        self.offsets.len() as u32 - FILE_OFFSET
    }

    /// The mark's record, if it was written whole.
    pub(super) fn record(&self, flash: &mut impl NorFlash, mark: Mark) -> Option<Record> {
        let unit = self.read(flash, mark.offset())?;
        let record = Record { sequence: unit[1], length: unit[2] };
        (unit[..4] == record.encode() && record.length <= self.capacity()).then_some(record)
    }

    /// Writes a mark. Fails if an earlier write of it was so much as begun.
    pub(super) fn mark(
        &self,
        flash: &mut impl NorFlash,
        mark: Mark,
        record: Record,
    ) -> Result<(), UpdateError> {
        (self.read(flash, mark.offset()) == Some(BLANK)).then_some(()).ok_or(UpdateError::Flash)?;
        let mut unit = BLANK;
        unit[..4].copy_from_slice(&record.encode());
        let offset = self.offsets.start + mark.offset();
        flash.write(offset, bytemuck::must_cast_slice(&unit)).or(Err(UpdateError::Flash))?;
        // Worn flash can take a write without a word, and not keep it.
        (self.record(flash, mark) == Some(record)).then_some(()).ok_or(UpdateError::Flash)
    }

    /// The file in the memory map, if the driver can read all of it.
    ///
    /// # Safety
    ///
    /// The slot must not be erased, nor its file written, while the result is in use.
    pub(super) unsafe fn file<'a>(&self, flash: &mut impl NorFlash, length: u32) -> Option<&'a [u8]> {
        let length = length.min(self.capacity());
        // An erase that was cut short can tear the file and leave its marks whole.
        for offset in (0..length).step_by(UNIT) {
            self.read(flash, FILE_OFFSET + offset)?;
        }
        let start = core::ptr::with_exposed_provenance(self.address + FILE_OFFSET as usize);
        // SAFETY: the bytes lie within the mapped slot, and the caller keeps them from changing.
        Some(unsafe { core::slice::from_raw_parts(start, length as usize) })
    }

    /// Reads one unit through the driver, because on flash with ECC a plain load of a torn word faults.
    fn read(&self, flash: &mut impl NorFlash, offset: u32) -> Option<[u32; UNIT / 4]> {
        let mut unit = [0; UNIT / 4];
        flash.read(self.offsets.start + offset, bytemuck::must_cast_slice_mut(&mut unit)).ok()?;
        Some(unit)
    }
}
