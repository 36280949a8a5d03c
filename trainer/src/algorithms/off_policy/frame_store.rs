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
    pages: Vec<Box<[Packed]>>,
    /// The frames that each copy observed last, most of which it is about to observe again.
    latest: Vec<Vec<(Frame, Packed)>>,
}

impl FrameStore {
    /// `place` is at most one past the last.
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
        let page: Box<[Packed]> = stacks.into_iter().flatten().map(&mut pack).collect();
        self.latest[copy] = stacks[1].iter().cloned().zip(page[stacks[0].len()..].iter().cloned()).collect();
        match self.pages.get_mut(place) {
            Some(old) => *old = page,
            None => self.pages.push(page),
        }
    }

    /// Adds the frames of the observation at `first`, and of the one that followed that at `last`.
    pub(super) fn unpack(&self, [first, last]: [usize; 2], stacks: [&mut Vec<Frame>; 2]) -> Result<()> {
        let (Some(first), Some(last)) = (self.pages.get(first), self.pages.get(last)) else { return Ok(()) };
        let stack = first.len() / 2;
        for (packed, frames) in [&first[..stack], &last[stack..]].into_iter().zip(stacks) {
            for packed in packed {
                frames.push(lz4_flex::decompress_size_prepended(packed)?.into());
            }
        }
        Ok(())
    }

    /// Each frame once, and the pages as indices among them.
    pub(super) fn save(&self, checkpoint: &mut Checkpoint) {
        let (mut indices, mut frames) = (HashMap::new(), Vec::<&[u8]>::new());
        let mut index = |packed| {
            *indices.entry(Arc::as_ptr(packed)).or_insert_with(|| {
                frames.push(packed);
                frames.len() as u32 - 1
            })
        };
        let pages = self.pages.iter().flatten().flat_map(|packed| index(packed).to_le_bytes()).collect();
        let lengths = frames.iter().flat_map(|frame| (frame.len() as u32).to_le_bytes()).collect();
        for (name, bytes) in [("pages", pages), ("frame_lengths", lengths), ("frames", frames.concat())] {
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
        let pages = numbers("replay.pages")?.map(|index| frames.get(index).cloned());
        let pages: Vec<_> = pages.collect::<Option<_>>().context("it lacks a frame")?;
        Ok(Self {
            pages: pages.chunks(pages.len().div_ceil(places)).map(Box::from).collect(),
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
        let mut film = || (0..104).map(|_| (0..FRAME_BYTES).map(|_| rng.random::<u8>()).collect()).collect();
        let (films, mut frame_store): ([Vec<Frame>; 2], _) = ([film(), film()], FrameStore::default());
        // Two copies for 100 steps, in a buffer that keeps the last 50 of each.
        for (time, copy) in (0..100).flat_map(|time| [(time, 0), (time, 1)]) {
            frame_store.set(
                (2 * time + copy) % 100,
                copy,
                [&films[copy][time..][..4], &films[copy][time + 1..][..4]],
            );
        }
        let mut checkpoint = Checkpoint::default();
        frame_store.save(&mut checkpoint);
        let stored = checkpoint.blob("replay.frames").unwrap().len() as f64;
        assert!((1.0..1.01).contains(&(stored / (2 * 54 * FRAME_BYTES) as f64)), "{stored}");

        let (mut first, mut last) = (Vec::new(), Vec::new());
        FrameStore::restore(&checkpoint, 100).unwrap().unpack([1, 5], [&mut first, &mut last]).unwrap();
        assert_eq!([first, last], [&films[1][50..54], &films[1][53..57]]);
    }
}
