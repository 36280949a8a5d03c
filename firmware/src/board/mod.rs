//! The hardware that the link needs. To add a board, write a module like these and a memory map.

#[cfg_attr(feature = "mps", path = "mps.rs")]
#[cfg_attr(feature = "microbit", path = "microbit.rs")]
#[cfg_attr(feature = "virt", path = "virt.rs")]
#[cfg_attr(feature = "nucleo-f411re", path = "nucleo_f411re.rs")]
mod chosen;
#[cfg(feature = "emulated")]
mod mapped_flash;
#[cfg(feature = "emulated")]
mod register;

pub use chosen::{SLOTS, start};

/// A serial line and a stopwatch.
pub trait Board {
    /// Whether [`Self::time`] counts the core's cycles.
    const COUNTS_CYCLES: bool = false;

    /// Waits for the next byte.
    fn read(&mut self) -> u8;

    fn write(&mut self, byte: u8);

    /// The ticks that `work` takes.
    fn time(&mut self, work: impl FnOnce()) -> u32;
}
