//! An episode as an animated GIF.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use gif::{Encoder, Frame, Repeat};
use simulator::internal::Scene;
use tiny_skia::Pixmap;

use super::paint::paint;

const BOUNDS: [u32; 2] = [480, 320];
const CLEAR: [u8; 4] = [0; 4];
/// The pause on the last frame, in hundredths of a second.
const FINAL_PAUSE: u16 = 100;
/// The colour quantizer's speed, from 1 (finest) to 30 (fastest). It matters only for a frame with too many colours.
const PALETTE_SPEED: i32 = 10;

/// Gathers scenes as the frames of a GIF.
#[derive(Default)]
pub struct Gif {
    frames: Vec<Frame<'static>>,
    latest: Option<Pixmap>,
}

impl Gif {
    /// Adds a frame, which is shown for `frame_time`.
    pub fn add(&mut self, scene: &Scene, frame_time: Duration) {
        let pixmap = paint(scene, BOUNDS);
        let mut frame = changes(self.latest.as_ref(), &pixmap);
        frame.delay = (frame_time.as_millis() / 10) as u16;
        frame.make_lzw_pre_encoded();
        self.frames.push(frame);
        self.latest = Some(pixmap);
    }

    /// Returns the size of the frames so far.
    pub(crate) fn bytes(&self) -> usize {
        self.frames.iter().map(|frame| frame.buffer.len()).sum()
    }

    /// Returns the file, which plays in a loop.
    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        self.frames.last_mut().context("nothing was recorded")?.delay = FINAL_PAUSE;
        let whole = &self.frames[0];
        let mut encoder = Encoder::new(Vec::new(), whole.width, whole.height, &[])?;
        encoder.set_repeat(Repeat::Infinite)?;
        self.frames.iter().try_for_each(|frame| encoder.write_lzw_pre_encoded_frame(frame))?;
        Ok(encoder.into_inner()?)
    }
}

/// Returns a frame that covers only what has changed, as encoding takes time for every pixel.
fn changes(before: Option<&Pixmap>, now: &Pixmap) -> Frame<'static> {
    let (width, height) = (now.width() as usize, now.height() as usize);
    let mut pixels = now.data().as_chunks::<4>().0.to_vec();
    let (mut columns, mut rows) = (0..width, 0..height);
    if let Some(before) =
        before.filter(|before| (before.width(), before.height()) == (now.width(), now.height()))
    {
        // What has not changed is left transparent, which takes next to no room.
        for (now, before) in pixels.iter_mut().zip(before.data().as_chunks().0) {
            *now = if now == before { CLEAR } else { *now };
        }
        rows = span(height, |row| pixels[row * width..][..width].iter().any(|pixel| *pixel != CLEAR));
        columns = span(width, |column| rows.clone().any(|row| pixels[row * width + column] != CLEAR));
    }
    let mut part: Vec<u8> =
        rows.clone().flat_map(|row| pixels[row * width..][columns.clone()].as_flattened()).copied().collect();
    let frame = Frame::from_rgba_speed(columns.len() as u16, rows.len() as u16, &mut part, PALETTE_SPEED);
    Frame { left: columns.start as u16, top: rows.start as u16, ..frame }
}

/// Returns the range from the first changed line to the last. It is never empty, as a frame needs a pixel.
fn span(lines: usize, has_changed: impl Fn(usize) -> bool) -> Range<usize> {
    let first = (0..lines).find(|&line| has_changed(line)).unwrap_or(0);
    let last = (first..lines).rfind(|&line| has_changed(line)).unwrap_or(first);
    first..last + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_holds_the_changed_pixels_in_their_places() {
        let mut before = Pixmap::new(5, 4).unwrap();
        before.data_mut().fill(u8::MAX);
        let mut now = before.clone();
        for (column, row) in [(3, 1), (1, 2)] {
            now.data_mut()[4 * (5 * row + column)] = 0;
        }
        let drawn = |before| {
            let frame = changes(before, &now);
            let opaque = frame.buffer.iter().map(|&index| u8::from(Some(index) != frame.transparent));
            ([frame.left, frame.top, frame.width, frame.height], opaque.collect::<Vec<_>>())
        };
        assert_eq!(drawn(Some(&before)), ([1, 1, 3, 2], vec![0, 0, 1, 1, 0, 0]));
        assert_eq!(drawn(Some(&now)), ([0, 0, 1, 1], vec![0]));
        assert_eq!(drawn(None), ([0, 0, 5, 4], vec![1; 20]));
    }
}
