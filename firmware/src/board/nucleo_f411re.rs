//! ST's NUCLEO-F411RE. Its clock set-up is tested in an emulator, but it has NOT been run on hardware.
//!
//! The link is on USART2, which the board's ST-LINK shows as a USB serial port. The log is on RTT.

use cortex_m::peripheral::DWT;
use defmt_rtt as _;
use embedded_storage::nor_flash::{ErrorType, NorFlash, ReadNorFlash};
use policy_runtime::SlotLayout;
use stm32f4xx_hal::flash::{self, FlashExt};
use stm32f4xx_hal::pac;
use stm32f4xx_hal::prelude::*;
use stm32f4xx_hal::rcc::{self, Enable, Rcc};
use stm32f4xx_hal::serial::Serial;

use super::Board;

/// Sectors 6 and 7.
pub const SLOTS: SlotLayout = SlotLayout::new(0x0800_0000, [0x4_0000..0x6_0000, 0x6_0000..0x8_0000]);

struct Nucleo(Serial<pac::USART2>);

pub fn start() -> (impl Board, impl NorFlash) {
    let (Some(mut core), Some(device)) = (cortex_m::Peripherals::take(), pac::Peripherals::take()) else {
        defmt::panic!("the board is started once")
    };
    core.DCB.enable_trace();
    core.DWT.enable_cycle_counter();
    let mut rcc = start_clocks(device.RCC, &device.PWR);
    let port = device.GPIOA.split(&mut rcc);
    let serial = device.USART2.serial((port.pa2, port.pa3), 115_200.bps(), &mut rcc);
    (Nucleo(defmt::unwrap!(serial.ok())), Flash(device.FLASH))
}

/// Runs the core at 100 MHz. The HAL sets the flash's wait states and the bus dividers, but not the regulator.
fn start_clocks(mut rcc: pac::RCC, power: &pac::PWR) -> Rcc {
    // The regulator starts in Scale 2, which allows 84 MHz. Its scale can change only while the PLL is off.
    pac::PWR::enable(&mut rcc);
    power.cr().modify(|_, w| w.vos().scale1());
    let rcc = rcc.freeze(rcc::Config::hsi().sysclk(100.MHz()));
    while power.csr().read().vosrdy().is_not_ready() {}
    rcc
}

impl Board for Nucleo {
    const COUNTS_CYCLES: bool = true;

    fn read(&mut self) -> u8 {
        loop {
            // An overrun or a framing error costs one frame, which the host sends again.
            if let Ok(byte) = self.0.read() {
                return byte;
            }
        }
    }

    fn write(&mut self, byte: u8) {
        while self.0.write(byte).is_err() {}
    }

    #[inline(always)]
    fn time(&mut self, work: impl FnOnce()) -> u32 {
        let start = DWT::cycle_count();
        work();
        DWT::cycle_count().wrapping_sub(start)
    }
}

/// Unlocked only while it is being changed.
struct Flash(pac::FLASH);

impl Flash {
    /// The data cache may still hold what a slot had before.
    fn flush_cache(&mut self) {
        let control = self.0.acr();
        control.modify(|_, w| w.dcen().clear_bit());
        control.modify(|_, w| w.dcrst().set_bit());
        control.modify(|_, w| w.dcrst().clear_bit());
        control.modify(|_, w| w.dcen().set_bit());
    }
}

impl ErrorType for Flash {
    type Error = flash::Error;
}

impl ReadNorFlash for Flash {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        // This flash has no ECC, so a plain load of a torn word is harmless.
        bytes.copy_from_slice(&self.0.read()[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.0.len()
    }
}

impl NorFlash for Flash {
    const WRITE_SIZE: usize = 1;
    const ERASE_SIZE: usize = 128 * 1024;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        let erased = NorFlash::erase(&mut self.0.unlocked(), from, to);
        self.flush_cache();
        erased
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        let written = NorFlash::write(&mut self.0.unlocked(), offset, bytes);
        self.flush_cache();
        written
    }
}

/// A restart also reverts a policy that is on trial.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    cortex_m::peripheral::SCB::sys_reset()
}
