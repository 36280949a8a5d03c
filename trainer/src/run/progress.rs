//! Progress on standard error: a bar on a terminal, and a line now and then in a file.

use std::fmt::Display;
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar};

use crate::episodes::VecEnv;
use crate::watch::{Screen, style};

const BAR: &str = "{wide_bar} {percent:>3}%  {msg}";
const BETWEEN_LINES: Duration = Duration::from_secs(10);

pub(super) struct Progress {
    quiet: bool,
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    pub(super) fn new(quiet: bool) -> Self {
        Self { quiet, bar: ProgressBar::hidden(), last_line: Instant::now() }
    }

    pub(super) fn say(&self, message: impl Display) {
        if !self.quiet {
            // A closed or full standard error must not cost a run.
            self.bar.suspend(|| writeln!(stderr(), "{message}").ok());
        }
    }

    pub(super) fn start(&mut self, done: u64, total: u64) {
        if !self.quiet {
            self.bar = ProgressBar::new(total).with_style(style(BAR)).with_position(done);
            // Without a tick before the reset, the steps of a resumed run would count towards its speed.
            self.bar.tick();
            self.bar.reset_eta();
        }
    }

    /// A place for pictures above the bar, if that is on a terminal.
    pub(super) fn screen(&self) -> Option<Screen> {
        let screen = Screen::above(&self.bar, BAR);
        screen.is_none().then(|| self.say(Screen::MISSING));
        screen
    }

    pub(super) fn update(&mut self, episodes: &VecEnv) {
        self.bar.set_position(episodes.steps());
        let mean_return =
            episodes.recent_means().map_or("-".into(), |[mean_return, _]| format!("{mean_return:.1}"));
        let status = format!(
            "return {mean_return}  {:.0} steps/s  {:#} left",
            self.bar.per_sec(),
            HumanDuration(self.bar.eta())
        );
        if self.bar.is_hidden() && self.last_line.elapsed() >= BETWEEN_LINES {
            self.last_line = Instant::now();
            self.say(format!("step {}  {status}", episodes.steps()));
        }
        self.bar.set_message(status);
    }

    pub(super) fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_steps_do_not_count_towards_a_resumed_runs_speed() {
        let (mut progress, done) = (Progress::new(false), 1_000_000_000);
        progress.start(done, 2 * done);
        std::thread::sleep(std::time::Duration::from_millis(10));
        progress.bar.set_position(done + 10);
        progress.bar.tick();
        assert!(progress.bar.per_sec() <= 1000.0, "{}", progress.bar.per_sec());
    }
}
