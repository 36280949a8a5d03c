/// A memory-mapped register.
#[derive(Clone, Copy)]
pub(super) struct Register<T = u32>(*mut T);

impl<T> Register<T> {
    pub(super) const fn at(address: usize) -> Self {
        Self(address as *mut T)
    }

    pub(super) fn read(self) -> T {
        // SAFETY: only the board modules make a `Register`, each from an address in its board's manual.
        unsafe { self.0.read_volatile() }
    }

    pub(super) fn write(self, value: T) {
        // SAFETY: as in `read`, and none of those addresses reaches memory that the program uses.
        unsafe { self.0.write_volatile(value) }
    }
}

/// Lets an interrupt line wake the core, without the interrupt ever being taken.
#[cfg(target_arch = "arm")]
pub(super) struct Alarm {
    pub line: usize,
}

#[cfg(target_arch = "arm")]
impl Alarm {
    const ENABLE: usize = 0xe000_e100;
    const UNPEND: usize = 0xe000_e280;

    pub(super) fn set(&self) {
        cortex_m::interrupt::disable();
        self.write_bit(Self::ENABLE);
    }

    pub(super) fn clear(&self) {
        self.write_bit(Self::UNPEND);
    }

    fn write_bit(&self, registers: usize) {
        Register::at(registers + 4 * (self.line / 32)).write(1u32 << (self.line % 32));
    }
}
