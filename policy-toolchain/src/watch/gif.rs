//! An episode as an animated GIF.

use std::time::Duration;

use anyhow::{Context, Result};
use gif::{Encoder, Frame, Repeat};
use simulator::internal::Scene;
use tiny_skia::Pixmap;

use super::paint::paint;

const BOUNDS: [u32; 2] = [480, 320];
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
        let mut pixels = pixmap.data().to_vec();
        // What has not changed is left transparent, which takes next to no room.
        let before = self.latest.iter().flat_map(|latest| latest.data().chunks(4));
        pixels
            .chunks_mut(4)
            .zip(before)
            .filter(|(now, before)| now == before)
            .for_each(|(now, _)| now.fill(0));
        let mut frame =
            Frame::from_rgba_speed(pixmap.width() as u16, pixmap.height() as u16, &mut pixels, PALETTE_SPEED);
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
        let last = self.frames.last_mut().context("nothing was recorded")?;
        last.delay = FINAL_PAUSE;
        let mut encoder = Encoder::new(Vec::new(), last.width, last.height, &[])?;
        encoder.set_repeat(Repeat::Infinite)?;
        self.frames.iter().try_for_each(|frame| encoder.write_lzw_pre_encoded_frame(frame))?;
        Ok(encoder.into_inner()?)
    }
}
