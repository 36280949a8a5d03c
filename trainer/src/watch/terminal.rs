//! Shows a run's events on standard error: with a bar on a terminal, and a line now and then in a file.

use std::io::{Write, stderr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar};
use policy_toolchain::{Event, Observer};

use super::screen::{Screen, style};

const BAR: &str = "{wide_bar} {percent:>3}%  {msg}";
const BETWEEN_LINES: Duration = Duration::from_secs(10);

/// The observer of the `trainer` command.
pub(crate) struct Terminal(Mutex<Display>);

struct Display {
    bar: ProgressBar,
    last_line: Instant,
}

impl Terminal {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Display { bar: ProgressBar::hidden(), last_line: Instant::now() }))
    }

    /// Returns a screen above the progress bar, or warns that standard error is not a terminal.
    pub(crate) fn screen(&self) -> Option<Screen> {
        let screen = Screen::above(&self.display().bar, BAR);
        if screen.is_none() {
            self.on_event(&Event::Warning(Screen::MISSING));
        }
        screen
    }

    fn display(&self) -> MutexGuard<'_, Display> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Terminal {
    fn on_event(&self, event: &Event) {
        let mut display = self.display();
        match *event {
            Event::TrainingStarted { steps, total_steps } => display.start(steps, total_steps),
            Event::Update { steps, mean_return, .. } => display.update(steps, mean_return),
            Event::TrainingFinished => display.bar.finish_and_clear(),
            _ => {
                if let Some(line) = event.line() {
                    display.print(&line);
                }
            }
        }
    }
}

impl Display {
    fn print(&self, line: &str) {
        // A failed write to standard error must not stop a run.
        self.bar.suspend(|| writeln!(stderr(), "{line}").ok());
    }

    fn start(&mut self, steps: u64, total_steps: u64) {
        self.bar = ProgressBar::new(total_steps).with_style(style(BAR)).with_position(steps);
        // Without a tick before the reset, the steps of a resumed run would count towards its speed.
        self.bar.tick();
        self.bar.reset_eta();
    }

    fn update(&mut self, steps: u64, mean_return: Option<f64>) {
        self.bar.set_position(steps);
        let mean_return = mean_return.map_or("-".into(), |mean_return| format!("{mean_return:.1}"));
        let status = format!(
            "return {mean_return}  {:.0} steps/s  {:#} left",
            self.bar.per_sec(),
            HumanDuration(self.bar.eta())
        );
        if self.bar.is_hidden() && self.last_line.elapsed() >= BETWEEN_LINES {
            self.last_line = Instant::now();
            self.print(&format!("step {steps}  {status}"));
        }
        self.bar.set_message(status);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_steps_do_not_count_towards_a_resumed_runs_speed() {
        let terminal = Terminal::new();
        let steps = 1_000_000_000;
        terminal.on_event(&Event::TrainingStarted { steps, total_steps: 2 * steps });
        std::thread::sleep(Duration::from_millis(10));
        let bar = &terminal.display().bar;
        bar.set_position(steps + 10);
        bar.tick();
        assert!(bar.per_sec() <= 1000.0, "{}", bar.per_sec());
    }
}
