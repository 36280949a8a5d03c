//! Stable-Baselines3 moves an image's channels first before it stores the space, so an agent's file does not show where its
//! environment had them. Recorded images do, as neighbouring pixels are alike.

use anyhow::{Result, ensure};

use super::Agent;
use crate::observer::Observer;

const MAX_ROWS: usize = 256;
/// One order is clearly the right one if its pixels differ from those below them by at most this share of the other's.
const CLEARLY_SMOOTHER: f64 = 0.7;

impl Agent {
    /// Fails if the rows have an image's channels last.
    pub(crate) fn check_channels_come_first(&self, rows: &[Vec<f32>], observer: &dyn Observer) -> Result<()> {
        let mut start = 0;
        for part in &self.observations {
            let columns = start..start + part.fields.len();
            start = columns.end;
            let (true, &[channels @ (2..), height, width]) = (part.is_image, &part.shape[..]) else {
                continue;
            };
            let roughness = |stride: usize| -> f64 {
                let images = rows
                    .iter()
                    .step_by(rows.len().div_ceil(MAX_ROWS).max(1))
                    .filter_map(|row| row.get(columns.clone()));
                images
                    .flat_map(|image| image.iter().zip(image.iter().skip(stride)))
                    .map(|(above, below)| f64::from((above - below).abs()))
                    .sum()
            };
            ensure!(
                roughness(width * channels) >= CLEARLY_SMOOTHER * roughness(width),
                "the rows seem to hold images of {height}x{width}x{channels}, and the agent takes {channels}x{height}x{width}: \
                 record them with their channels first, or import with --env"
            );
            observer.note(format!(
                "the policy takes its image with the channels first, as {channels}x{height}x{width}"
            ));
        }
        Ok(())
    }
}
