//! Shows a run's progress in a terminal, and episodes as they are played.

mod screen;
mod spectator;
mod terminal;

pub(crate) use screen::Screen;
pub(crate) use spectator::Spectator;
pub(crate) use terminal::Terminal;
