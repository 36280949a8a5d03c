//! Takes a new policy in the field, so that a power cut at any moment leaves the old one or the new.

mod error;
mod slot;

use core::ops::Range;

use embedded_storage::nor_flash::NorFlash;

use crate::interface::Interface;
use crate::model::Model;
use crate::{Aligned, Error, Policy};
pub use error::{FieldName, UpdateError};
use slot::{ERASED, FILE_OFFSET, Mark, Record, Slot, UNIT};

/// Where the two slots are.
#[derive(Debug, Clone)]
pub struct SlotLayout {
    address: usize,
    slots: [Range<u32>; 2],
    sector_bytes: Option<u32>,
}

impl SlotLayout {
    /// `address` is where the flash's offset zero appears in memory. Each slot is a range of offsets,
    /// made of whole sectors, and holds 192 bytes besides its policy.
    pub const fn new(address: usize, slots: [Range<u32>; 2]) -> Self {
        Self { address, slots, sector_bytes: None }
    }

    /// Erases this much at a time, instead of the driver's `ERASE_SIZE`.
    pub const fn with_sector_bytes(self, sector_bytes: u32) -> Self {
        Self { sector_bytes: Some(sector_bytes), ..self }
    }
}

/// Owns two slots of flash. One may hold the running policy, and the spare one takes the next.
///
/// The steps are [`erase_next`](Self::erase_next), [`write`](Self::write) and
/// [`finish`](Self::finish), all while the old policy runs. The next boot starts the new one on
/// trial, and the boot after that goes back to the old one unless it was [confirmed](Self::confirm).
///
/// Whatever a power cut may have torn is read through the driver, and an error there counts as torn. On flash
/// with ECC, the driver's `read` must therefore return an error for a torn word, and not fault. After a write or
/// an erase, the driver must invalidate any cache of those bytes, because a policy runs from the memory map.
pub struct Updater<F> {
    flash: F,
    sector_bytes: u32,
    /// The built-in policy's, which every update must have too.
    interface: Interface<'static>,
    prove: fn(&Model) -> Result<(), Error>,
    trial: Option<(Slot, Record)>,
    spare: Slot,
    /// Whether the spare slot holds a file for the next boot to try.
    is_waiting: bool,
    next_sequence: u32,
    /// In bytes from the spare slot's start, and zero once it has been used.
    erased: u32,
    received: u32,
    /// The received bytes that do not yet fill a unit.
    pending: Aligned<[u8; UNIT]>,
}

impl<F: NorFlash> Updater<F> {
    /// Returns the newest policy in the slots that is sound and has not been reverted, or else
    /// `built_in`. Fails only if the layout is wrong.
    ///
    /// # Safety
    ///
    /// Both slots must be readable where `layout` says, and nothing but this updater may change them.
    /// No policy from an earlier call may be used again.
    pub unsafe fn boot<const INPUTS: usize, const OUTPUTS: usize, const SCRATCH: usize>(
        flash: F,
        layout: SlotLayout,
        built_in: Policy<'static, INPUTS, OUTPUTS, SCRATCH>,
    ) -> Result<(Policy<'static, INPUTS, OUTPUTS, SCRATCH>, Self), UpdateError> {
        let prove = |model: &Model| Policy::<INPUTS, OUTPUTS, SCRATCH>::new(*model)?.self_test();
        // SAFETY: the caller has promised the same.
        let (model, updater) = unsafe { Self::boot_model(flash, layout, built_in.model(), &mut { prove }) }?;
        Ok((Policy::new(model)?, Self { prove, ..updater }))
    }

    /// [`Self::boot`] for sizes known at run time. `prove` checks that a policy fits, and self-tests it.
    ///
    /// # Safety
    ///
    /// As for [`Self::boot`].
    #[doc(hidden)]
    pub unsafe fn boot_model(
        mut flash: F,
        layout: SlotLayout,
        built_in: Model<'static>,
        prove: &mut dyn FnMut(&Model) -> Result<(), Error>,
    ) -> Result<(Model<'static>, Self), UpdateError> {
        const { assert!(UNIT.is_multiple_of(F::WRITE_SIZE), "the flash's WRITE_SIZE must divide 64") };
        const { assert!(UNIT.is_multiple_of(F::READ_SIZE), "the flash's READ_SIZE must divide 64") };
        let sector_bytes = layout.sector_bytes.unwrap_or(F::ERASE_SIZE as u32);
        let [first, second] =
            &checked_slots(layout, sector_bytes, flash.capacity()).ok_or(UpdateError::Layout)?;
        let mut sequence =
            |slot: &Slot| slot.record(&mut flash, Mark::Installed).map_or(0, |record| record.sequence);
        let sequences = [sequence(first), sequence(second)];
        let (newer, older) = if sequences[0] < sequences[1] { (second, first) } else { (first, second) };

        let chosen = [(newer, older), (older, newer)].into_iter().find_map(|(slot, other)| {
            let record = slot.record(&mut flash, Mark::Installed)?;
            let is_confirmed = slot.record(&mut flash, Mark::Confirmed) == Some(record);
            if !is_confirmed {
                // Marked before it is so much as loaded, so that a file which hangs the chip does so once.
                // Marking fails if the slot has been tried before.
                slot.mark(&mut flash, Mark::Tried, record).ok()?;
            }
            // SAFETY: a slot whose policy is kept is never the spare, and only the spare's file changes.
            let model = Model::load(unsafe { slot.file(&mut flash, record.length) }?).ok()?;
            error::compare(built_in.interface, model.interface).ok()?;
            prove(&model).ok()?;
            Some((model, (!is_confirmed).then(|| (slot.clone(), record)), other))
        });
        let (model, trial, spare) = chosen.unwrap_or((built_in, None, older));
        let updater = Self {
            flash,
            sector_bytes,
            interface: built_in.interface,
            prove: |_| Err(Error::SelfTest(0)),
            trial,
            spare: spare.clone(),
            is_waiting: false,
            next_sequence: sequences[0].max(sequences[1]).saturating_add(1),
            erased: 0,
            received: 0,
            pending: Aligned([ERASED; UNIT]),
        };
        Ok((model, updater))
    }

    /// Whether the running policy will be reverted by the next boot.
    pub fn is_on_trial(&self) -> bool {
        self.trial.is_some()
    }

    /// Keeps the running policy for good. Does nothing if it is not on trial.
    pub fn confirm(&mut self) -> Result<(), UpdateError> {
        if let Some((slot, record)) = &self.trial {
            if slot.record(&mut self.flash, Mark::Confirmed) != Some(*record) {
                slot.mark(&mut self.flash, Mark::Confirmed, *record)?;
            }
            self.trial = None;
        }
        Ok(())
    }

    /// Erases one sector of the spare slot, and returns whether the whole slot is now ready.
    ///
    /// This is the only slow call, and on many chips it stalls the core. Make it when the machine
    /// can bear that, at any time between a boot and a file's arrival. It abandons a file that is under
    /// way. Fails while a policy is on trial, or is waiting for one.
    pub fn erase_next(&mut self) -> Result<bool, UpdateError> {
        self.check_spare_is_free()?;
        if self.received > 0 {
            (self.erased, self.received) = (0, 0);
        }
        if !self.is_erased() {
            let start = self.spare.offsets.start + self.erased;
            self.flash.erase(start, start + self.sector_bytes).or(Err(UpdateError::Flash))?;
            self.erased += self.sector_bytes;
        }
        Ok(self.is_erased())
    }

    /// Appends the next part of the new file. Parts may have any length. After a failure, erase again.
    pub fn write(&mut self, part: &[u8]) -> Result<(), UpdateError> {
        self.check_erased()?;
        let written = self.append(part);
        if written.is_err() {
            self.erased = 0;
        }
        written
    }

    /// Checks the new file and, if it passes, makes the next boot try it.
    ///
    /// The checks are its CRC and structure, `is_authentic`, the interface, the scratch that it needs
    /// and its self-test. `is_authentic` gets the whole file: verify your signature there. The
    /// self-test puts a second `Policy` on the stack.
    pub fn finish(&mut self, is_authentic: impl FnOnce(&[u8]) -> bool) -> Result<(), UpdateError> {
        self.finish_model(is_authentic, &mut { self.prove })
    }

    /// [`Self::finish`] for an updater from [`Self::boot_model`].
    #[doc(hidden)]
    pub fn finish_model(
        &mut self,
        is_authentic: impl FnOnce(&[u8]) -> bool,
        prove: &mut dyn FnMut(&Model) -> Result<(), Error>,
    ) -> Result<(), UpdateError> {
        self.check_erased()?;
        self.erased = 0;
        if !(self.received as usize).is_multiple_of(UNIT) {
            self.flush()?;
        }
        // SAFETY: the borrow ends with this call, which writes only a mark.
        let file = unsafe { self.spare.file(&mut self.flash, self.received) }.ok_or(UpdateError::Flash)?;
        let model = Model::load(file)?;
        is_authentic(file).then_some(()).ok_or(UpdateError::Signature)?;
        error::compare(self.interface, model.interface)?;
        prove(&model)?;
        self.spare.mark(
            &mut self.flash,
            Mark::Installed,
            Record { sequence: self.next_sequence, length: self.received },
        )?;
        self.is_waiting = true;
        Ok(())
    }

    /// Gives the flash back.
    pub fn into_flash(self) -> F {
        self.flash
    }

    fn is_erased(&self) -> bool {
        self.erased as usize == self.spare.offsets.len()
    }

    fn check_spare_is_free(&self) -> Result<(), UpdateError> {
        (!self.is_on_trial()).then_some(()).ok_or(UpdateError::OnTrial)?;
        (!self.is_waiting).then_some(()).ok_or(UpdateError::Waiting)
    }

    fn check_erased(&self) -> Result<(), UpdateError> {
        self.check_spare_is_free()?;
        self.is_erased().then_some(()).ok_or(UpdateError::NotErased)
    }

    fn append(&mut self, part: &[u8]) -> Result<(), UpdateError> {
        if part.len() > (self.spare.capacity() - self.received) as usize {
            return Err(UpdateError::TooLarge(self.spare.capacity()));
        }
        for &byte in part {
            self.pending.0[self.received as usize % UNIT] = byte;
            self.received += 1;
            if (self.received as usize).is_multiple_of(UNIT) {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Writes the unit that holds the last byte received.
    fn flush(&mut self) -> Result<(), UpdateError> {
        let offset = self.spare.offsets.start + FILE_OFFSET + (self.received - 1) / UNIT as u32 * UNIT as u32;
        self.flash.write(offset, &self.pending.0).or(Err(UpdateError::Flash))
    }
}

fn checked_slots(layout: SlotLayout, sector_bytes: u32, capacity: usize) -> Option<[Slot; 2]> {
    let [first, second] = &layout.slots;
    let is_whole = |slot: &Range<u32>| {
        slot.len() > FILE_OFFSET as usize
            && slot.end as usize <= capacity
            && [slot.start, slot.end]
                .iter()
                .all(|end| end.is_multiple_of(sector_bytes) && end.is_multiple_of(UNIT as u32))
    };
    let is_apart = first.end <= second.start || second.end <= first.start;
    let is_valid = is_whole(first) && is_whole(second) && is_apart && layout.address.is_multiple_of(4);
    is_valid.then(|| {
        layout
            .slots
            .map(|offsets| Slot { address: layout.address.wrapping_add(offsets.start as usize), offsets })
    })
}
