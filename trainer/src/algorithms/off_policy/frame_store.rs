//! The frames of a replay buffer. Each is kept once, however many stacks it is in, and compressed.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use simulator::internal::Frame;

use crate::checkpoint::Checkpoint;

/// A frame as LZ4 packs it, after its length.
type Packed = Arc<[u8]>;

#[derive(Default)]
pub(super) struct FrameStore {
    /// For each of the buffer's places, the frames of its observation and then those of the next.
    stacks_by_place: Vec<Box<[Packed]>>,
    /// The frames that each copy observed last, most of which it is about to observe again.
    latest: Vec<Vec<(Frame, Packed)>>,
}

impl FrameStore {
    /// Stores a step's two stacks of frames. `place` is at most one past the last.
    pub(super) fn set(&mut self, place: usize, copy: usize, stacks: [&[Frame]; 2]) {
        self.latest.resize(self.latest.len().max(copy + 1), Vec::new());
        let mut known = std::mem::take(&mut self.latest[copy]);
        let mut pack = |frame: &Frame| {
            let found =
                known.iter().find(|(known, _)| Arc::ptr_eq(known, frame)).map(|(_, packed)| packed.clone());
            found.unwrap_or_else(|| {
                known.push_mut((frame.clone(), lz4_flex::compress_prepend_size(frame).into())).1.clone()
            })
        };
        let entry: Box<[Packed]> = stacks.into_iter().flatten().map(&mut pack).collect();
        self.latest[copy] = stacks[1].iter().cloned().zip(entry[stacks[0].len()..].iter().cloned()).collect();
        match self.stacks_by_place.get_mut(place) {
            Some(old) => *old = entry,
            None => self.stacks_by_place.push(entry),
        }
    }

    /// Adds the frames of the observation at `first`, and of the one that followed that at `last`.
    pub(super) fn unpack(&self, [first, last]: [usize; 2], stacks: [&mut Vec<Frame>; 2]) -> Result<()> {
        let (Some(first), Some(last)) = (self.stacks_by_place.get(first), self.stacks_by_place.get(last))
        else {
            return Ok(());
        };
        let stack = first.len() / 2;
        for (packed, frames) in [&first[..stack], &last[stack..]].into_iter().zip(stacks) {
            for packed in packed {
                frames.push(lz4_flex::decompress_size_prepended(packed)?.into());
            }
        }
        Ok(())
    }

    /// Returns, for each place, what `keep` makes of each of its frames. It is called once for a frame that is in many stacks.
    #[cfg(feature = "torch")]
    pub(super) fn map<T: Clone>(&self, mut keep: impl FnMut(Frame) -> Result<T>) -> Result<Vec<Box<[T]>>> {
        let mut kept = HashMap::<_, T>::new();
        let mut once = |packed: &Packed| match kept.get(&Arc::as_ptr(packed)) {
            Some(known) => Ok(known.clone()),
            None => {
                let new = keep(lz4_flex::decompress_size_prepended(packed)?.into())?;
                Ok(kept.entry(Arc::as_ptr(packed)).or_insert(new).clone())
            }
        };
        self.stacks_by_place.iter().map(|stacks| stacks.iter().map(&mut once).collect()).collect()
    }

    /// Stores each frame once, and the stacks as indices among the frames.
    pub(super) fn save(&self, checkpoint: &mut Checkpoint) {
        let mut indices = HashMap::new();
        let mut frames = Vec::<&[u8]>::new();
        let mut index = |packed| {
            *indices.entry(Arc::as_ptr(packed)).or_insert_with(|| {
                frames.push(packed);
                frames.len() as u32 - 1
            })
        };
        let stacks_by_place =
            self.stacks_by_place.iter().flatten().flat_map(|packed| index(packed).to_le_bytes()).collect();
        let lengths = frames.iter().flat_map(|frame| (frame.len() as u32).to_le_bytes()).collect();
        for (name, bytes) in
            [("pages", stacks_by_place), ("frame_lengths", lengths), ("frames", frames.concat())]
        {
            if !bytes.is_empty() {
                checkpoint.put_blob(&format!("replay.{name}"), bytes);
            }
        }
    }

    pub(super) fn restore(checkpoint: &Checkpoint, places: usize) -> Result<Self> {
        let numbers = |name| -> Result<_> {
            Ok(checkpoint.blob(name)?.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes) as usize))
        };
        let mut bytes = checkpoint.blob("replay.frames")?;
        let frames =
            numbers("replay.frame_lengths")?.map(|length| bytes.split_off(..length).map(Packed::from));
        let frames: Vec<_> = frames.collect::<Option<_>>().context("its frames are cut short")?;
        let stacks_by_place = numbers("replay.pages")?.map(|index| frames.get(index).cloned());
        let stacks_by_place: Vec<_> = stacks_by_place.collect::<Option<_>>().context("it lacks a frame")?;
        Ok(Self {
            stacks_by_place: stacks_by_place
                .chunks(stacks_by_place.len().div_ceil(places))
                .map(Box::from)
                .collect(),
            latest: Vec::new(),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    const FRAME_BYTES: usize = 84 * 84;

    #[test]
    fn a_frame_of_noise_takes_its_own_size_once_and_comes_back_whole() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let mut video = || (0..104).map(|_| (0..FRAME_BYTES).map(|_| rng.random::<u8>()).collect()).collect();
        let (videos, mut frame_store): ([Vec<Frame>; 2], _) = ([video(), video()], FrameStore::default());
        // Two copies for 100 steps, in a buffer that keeps the last 50 of each.
        for (time, copy) in (0..100).flat_map(|time| [(time, 0), (time, 1)]) {
            frame_store.set(
                (2 * time + copy) % 100,
                copy,
                [&videos[copy][time..][..4], &videos[copy][time + 1..][..4]],
            );
        }
        let mut checkpoint = Checkpoint::default();
        frame_store.save(&mut checkpoint);
        let stored = checkpoint.blob("replay.frames").unwrap().len() as f64;
        assert!((1.0..1.01).contains(&(stored / (2 * 54 * FRAME_BYTES) as f64)), "{stored}");

        let mut first = Vec::new();
        let mut last = Vec::new();
        FrameStore::restore(&checkpoint, 100).unwrap().unpack([1, 5], [&mut first, &mut last]).unwrap();
        assert_eq!([first, last], [&videos[1][50..54], &videos[1][53..57]]);
    }
}
