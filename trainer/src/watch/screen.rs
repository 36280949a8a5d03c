//! Draws images in a terminal, with two pixels to a character.

use std::fmt::Write;
use std::time::{Duration, Instant};

use console::Term;
use indicatif::{ProgressBar, ProgressStyle};
use policy_toolchain::internal::paint;
use simulator::internal::Scene;

/// This many rows are left free below the image, for the status line and the cursor.
const SPARE_ROWS: u16 = 3;
const MAX_COLUMNS: u16 = 160;

pub(super) fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

pub(crate) struct Screen {
    bar: ProgressBar,
    last_frame: Instant,
}

impl Screen {
    pub(crate) const MISSING: &str = "standard error is no terminal, so --render shows nothing";

    /// Makes a screen that is part of `bar`, above its status `line`, so that neither overwrites the other.
    /// Returns `None` if the bar is hidden.
    pub(crate) fn above(bar: &ProgressBar, line: &str) -> Option<Self> {
        (!bar.is_hidden()).then(|| {
            bar.set_style(style(&format!("{{prefix}}\n{line}")));
            Self { bar: bar.clone(), last_frame: Instant::now() }
        })
    }

    /// Shows a scene, once the previous one has been visible for `frame_time`.
    pub(crate) fn show(&mut self, scene: &Scene, frame_time: Duration) {
        let (rows, columns) = Term::stderr().size();
        let pixmap =
            paint(scene, [columns.min(MAX_COLUMNS).into(), 2 * u32::from(rows.saturating_sub(SPARE_ROWS))]);
        let mut lines = Vec::new();
        for pair in pixmap.pixels().chunks_exact(2 * pixmap.width() as usize) {
            let (upper, lower) = pair.split_at(pair.len() / 2);
            let mut line = String::new();
            let mut current = None;
            for cell in upper.iter().zip(lower) {
                if current.replace(cell) != Some(cell) {
                    for (layer, pixel) in [(38, cell.0), (48, cell.1)] {
                        write!(line, "\x1b[{layer};2;{};{};{}m", pixel.red(), pixel.green(), pixel.blue())
                            .ok();
                    }
                }
                line.push('▀');
            }
            lines.push(line + "\x1b[0m");
        }
        std::thread::sleep(frame_time.saturating_sub(self.last_frame.elapsed()));
        self.last_frame = Instant::now();
        self.bar.set_prefix(lines.join("\n"));
    }
}
