//! Frames on the device. Each is uploaded once, as bytes, and stays for as long as the host has a use for it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use simulator::internal::Frame;
use tch::{Device, Kind, Tensor};

use super::Computed;
use super::transfer::{upload_frames, upload_indices};

/// At most this many frames wait on the host to be uploaded together.
const MAX_PENDING: usize = 256;

/// A frame's row in the pool. The row is not given to another frame while a clone of this is kept.
pub(crate) type Slot = Arc<usize>;

pub(super) struct FramePool {
    device: Device,
    /// There is a row of bytes for each slot.
    bytes: Option<Tensor>,
    slots: Vec<Slot>,
    free: Vec<Slot>,
    /// The slot of each frame, by its address. The weak pointer keeps another frame from taking that address.
    known: HashMap<usize, (Weak<[u8]>, Slot)>,
    /// The known frames are next looked over for dropped ones, whose memory they hold, when they are this many.
    sweep_at: usize,
    pending: Vec<(Frame, Slot)>,
}

impl FramePool {
    pub(super) fn new(device: Device) -> Self {
        let (slots, free, known, pending) = Default::default();
        Self { device, bytes: None, slots, free, known, sweep_at: MAX_PENDING, pending }
    }

    /// Makes room for at least `count` frames of this length.
    pub(super) fn reserve(&mut self, count: usize, length: usize) -> Computed<()> {
        let before = self.slots.len();
        if count <= before {
            return Ok(());
        }
        let bytes = Tensor::f_empty([count as i64, length as i64], (Kind::Uint8, self.device))?;
        if let Some(old) = &self.bytes {
            bytes.f_narrow(0, 0, before as i64)?.f_copy_(old)?;
        }
        self.bytes = Some(bytes);
        self.slots.extend((before..count).map(Slot::new));
        self.free.extend(self.slots[before..].iter().rev().cloned());
        Ok(())
    }

    /// Returns a frame's slot, and queues its upload if it is new.
    pub(super) fn slot_of(&mut self, frame: &Frame) -> Computed<Slot> {
        let address = Arc::as_ptr(frame).addr();
        if let Some((_, slot)) = self.known.get(&address) {
            return Ok(slot.clone());
        }
        if self.free.is_empty() || self.known.len() >= self.sweep_at {
            self.known.retain(|_, (frame, _)| frame.strong_count() > 0);
            self.sweep_at = 2 * self.known.len() + MAX_PENDING;
        }
        if self.free.is_empty() {
            self.free.extend(self.slots.iter().filter(|slot| Arc::strong_count(slot) == 1).cloned());
            // A pool that is nearly full would be looked over again at once.
            if self.free.len() <= self.slots.len() / 32 {
                self.reserve(self.slots.len() + self.slots.len() / 4 + MAX_PENDING, frame.len())?;
            }
        }
        let slot = self.free.pop().expect("the pool has grown if it was full");
        self.known.insert(address, (Arc::downgrade(frame), slot.clone()));
        self.pending.push((frame.clone(), slot.clone()));
        if self.pending.len() == MAX_PENDING {
            self.flush()?;
        }
        Ok(slot)
    }

    /// Uploads the frames that are queued.
    pub(super) fn flush(&mut self) -> Computed<()> {
        let Some(bytes) = self.bytes.as_ref().filter(|_| !self.pending.is_empty()) else { return Ok(()) };
        let frames: Vec<&[u8]> = self.pending.iter().map(|(frame, _)| &frame[..]).collect();
        let rows = upload_indices(self.pending.iter().map(|(_, slot)| **slot), self.device)?;
        // Copying eight bytes at a time is several times faster.
        let kind = if frames[0].len().is_multiple_of(8) { Kind::Int64 } else { Kind::Uint8 };
        let new = upload_frames(&frames.concat(), frames.len(), self.device)?;
        _ = bytes.f_view_dtype(kind)?.f_index_copy_(0, &rows, &new.f_view_dtype(kind)?)?;
        self.pending.clear();
        Ok(())
    }

    /// Returns the pool's rows, with every frame that has been given a slot.
    pub(super) fn bytes(&mut self) -> Computed {
        self.flush()?;
        Ok(self.bytes.as_ref().expect("a frame has been given a slot").shallow_clone())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::nn::torch::transfer::download;

    #[test]
    fn a_frame_keeps_its_row_while_it_or_its_slot_is_held_and_the_other_rows_are_used_again() {
        let frame = |number: usize| Frame::from([(number % 251) as u8; 5]);
        let mut pool = FramePool::new(Device::Cpu);
        let first = frame(7);
        let first_row = *pool.slot_of(&first).unwrap();
        let mut held = VecDeque::new();
        for number in 0..5000 {
            held.push_front((number, pool.slot_of(&frame(number)).unwrap()));
            held.truncate(300);
        }
        assert_eq!(*pool.slot_of(&first).unwrap(), first_row);
        assert!(pool.slots.len() < 1000, "{}", pool.slots.len());
        let bytes = download(&pool.bytes().unwrap().to_kind(Kind::Float)).unwrap();
        for (number, row) in held.iter().map(|(number, slot)| (*number, **slot)).chain([(7, first_row)]) {
            assert_eq!(bytes[5 * row..][..5], [f32::from(frame(number)[0]); 5]);
        }
    }
}
