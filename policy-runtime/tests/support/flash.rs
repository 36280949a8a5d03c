//! NOR flash in memory. Like flash with error correction, it lets no word be written twice.

use std::cell::Cell;

use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};
use policy_runtime::SlotLayout;
use rand::{RngExt, SeedableRng};

use crate::memory_map::{MARKS_BYTES, MemoryMap, SLOT_STRIDE};

const SLOT_BYTES: usize = 2048;
const BYTES: usize = 2 * SLOT_BYTES;
/// Each word of this size has its own error-correcting code.
const WORD_BYTES: usize = 8;

/// How much of an operation is done when the power fails during it.
#[derive(Clone, Copy, Debug)]
pub enum Tear {
    Nothing,
    /// This many bytes from the start.
    Start(usize),
    /// All but this many bytes from the start.
    End(usize),
    /// Each bit has an even chance.
    RandomBits,
    Everything,
}

impl Tear {
    pub const ALL: [Self; 10] = [
        Self::Nothing,
        Self::Start(1),
        Self::Start(15),
        Self::Start(40),
        Self::End(8),
        Self::End(64),
        Self::End(128),
        Self::End(MARKS_BYTES),
        Self::RandomBits,
        Self::Everything,
    ];
}

#[derive(Clone, Copy)]
enum Power {
    On,
    FailsAfter(usize, Tear),
    Off,
}

pub struct Chip {
    /// One slot and then the other.
    memory: [Cell<u8>; BYTES],
    has_ecc: bool,
    /// The words whose code is wrong, which the driver fails to read and the core faults on.
    torn: [Cell<bool>; BYTES / WORD_BYTES],
    map: MemoryMap,
    power: Cell<Power>,
    erases: Cell<usize>,
}

impl Default for Chip {
    /// Not erased, as it might come from another program.
    fn default() -> Self {
        Self::holding(&[0x5a; BYTES])
    }
}

impl Chip {
    pub fn holding(contents: &[u8; BYTES]) -> Self {
        let chip = Self {
            memory: contents.map(Cell::new),
            has_ecc: false,
            torn: [false; _].map(Cell::new),
            map: MemoryMap::new(),
            power: Cell::new(Power::On),
            erases: Cell::new(0),
        };
        (0..2).for_each(|slot| chip.map_slot(slot));
        chip
    }

    /// With ECC, a word that an interrupted operation has touched is unreadable until it is erased.
    pub fn with_ecc(self, has_ecc: bool) -> Self {
        Self { has_ecc, ..self }
    }

    pub fn layout(&self) -> SlotLayout {
        let slots = [0, SLOT_STRIDE as u32].map(|start| start..start + SLOT_BYTES as u32);
        SlotLayout::new(self.map.address(), slots)
    }

    pub fn contents(&self) -> Vec<u8> {
        self.memory.iter().map(Cell::get).collect()
    }

    pub fn erases(&self) -> usize {
        self.erases.get()
    }

    /// `index` is one into [`Self::contents`].
    pub fn flip_bit(&self, index: usize) {
        self.memory[index].update(|byte| byte ^ 1);
        self.map_slot(index / SLOT_BYTES);
    }

    pub fn cut_power_after(&self, operations: usize, tear: Tear) {
        self.power.set(Power::FailsAfter(operations, tear));
    }

    /// Returns whether it had failed.
    pub fn restore_power(&self) -> bool {
        matches!(self.power.replace(Power::On), Power::Off)
    }

    fn map_slot(&self, slot: usize) {
        let (start, length) = (slot * SLOT_BYTES + MARKS_BYTES, SLOT_BYTES - MARKS_BYTES);
        let file: Vec<u8> = self.memory[start..][..length].iter().map(Cell::get).collect();
        self.map.set_file(slot, &file, self.is_torn(start, length));
    }

    fn is_torn(&self, start: usize, length: usize) -> bool {
        self.torn[start / WORD_BYTES..][..length / WORD_BYTES].iter().any(Cell::get)
    }

    fn change(&self, offset: u32, wanted: &[u8]) -> Result<(), NorFlashErrorKind> {
        let (tear, power) = match self.power.get() {
            Power::On => (Tear::Everything, Power::On),
            Power::FailsAfter(0, tear) => (tear, Power::Off),
            Power::FailsAfter(left, tear) => (Tear::Everything, Power::FailsAfter(left - 1, tear)),
            Power::Off => (Tear::Nothing, Power::Off),
        };
        self.power.set(power);
        let mut rng = rand_pcg::Pcg32::seed_from_u64(offset.into());
        let start = index_of(offset);
        for (index, (cell, wanted)) in self.memory[start..].iter().zip(wanted).enumerate() {
            let done: u8 = match tear {
                Tear::RandomBits => rng.random(),
                Tear::Start(bytes) if index < bytes => !0,
                Tear::End(bytes) if index >= bytes => !0,
                Tear::Everything => !0,
                _ => 0,
            };
            cell.update(|old| old & !done | wanted & done);
            if done != 0 {
                self.torn[(start + index) / WORD_BYTES]
                    .set(self.has_ecc && !matches!(tear, Tear::Everything));
            }
        }
        self.map_slot(start / SLOT_BYTES);
        if matches!(power, Power::Off) { Err(NorFlashErrorKind::Other) } else { Ok(()) }
    }
}

/// Where one of the driver's offsets is in the chip's memory.
fn index_of(offset: u32) -> usize {
    let (slot, within) = (offset as usize / SLOT_STRIDE, offset as usize % SLOT_STRIDE);
    assert!(within < SLOT_BYTES, "offset {offset} is in no slot");
    slot * SLOT_BYTES + within
}

impl ErrorType for &Chip {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for &Chip {
    const READ_SIZE: usize = WORD_BYTES;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, offset, bytes.len()).unwrap();
        let start = index_of(offset);
        // A failed read still fills the buffer, and its bytes may well look right.
        bytes.iter_mut().zip(&self.memory[start..]).for_each(|(byte, cell)| *byte = cell.get());
        if self.is_torn(start, bytes.len()) { Err(NorFlashErrorKind::Other) } else { Ok(()) }
    }

    fn capacity(&self) -> usize {
        SLOT_STRIDE + SLOT_BYTES
    }
}

impl NorFlash for &Chip {
    const WRITE_SIZE: usize = WORD_BYTES;
    const ERASE_SIZE: usize = 512;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to).unwrap();
        self.erases.update(|erases| erases + 1);
        self.change(from, &vec![0xff; (to - from) as usize])
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        check_write(self, offset, bytes.len()).unwrap();
        let start = index_of(offset);
        let is_blank = self.memory[start..][..bytes.len()].iter().all(|cell| cell.get() == 0xff)
            && !self.is_torn(start, bytes.len());
        assert!(is_blank || matches!(self.power.get(), Power::Off), "offset {offset} is written twice");
        self.change(offset, bytes)
    }
}
