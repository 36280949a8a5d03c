//! Arm's MPS2 and MPS3 boards, with their CMSDK UART and their FPGA's counter.

use embedded_storage::nor_flash::NorFlash;
use policy_runtime::SlotLayout;

use super::Board;
use super::mapped_flash::MappedFlash;
use super::register::{Alarm, Register};

/// Where a board has its parts.
struct Layout {
    slots: usize,
    uart: usize,
    /// The interrupt that the UART raises for a byte that it has received.
    uart_line: usize,
    fpga: usize,
}

#[cfg(feature = "mps2")]
const LAYOUT: Layout = Layout { slots: 0x2010_0000, uart: 0x4000_4000, uart_line: 0, fpga: 0x4002_8000 };
#[cfg(feature = "mps2-an505")]
const LAYOUT: Layout = Layout { slots: 0x3810_0000, uart: 0x5020_0000, uart_line: 32, fpga: 0x5030_2000 };
#[cfg(feature = "mps3-an547")]
const LAYOUT: Layout = Layout { slots: 0x3110_0000, uart: 0x5930_3000, uart_line: 33, fpga: 0x5930_2000 };

pub const SLOTS: SlotLayout = FLASH.layout();
const FLASH: MappedFlash = MappedFlash::in_ram(LAYOUT.slots, 1 << 20);

const UART_DATA: Register = Register::at(LAYOUT.uart);
const UART_STATE: Register = Register::at(LAYOUT.uart + 0x04);
const UART_CONTROL: Register = Register::at(LAYOUT.uart + 0x08);
const UART_INTERRUPT_CLEAR: Register = Register::at(LAYOUT.uart + 0x0c);
const UART_DIVIDER: Register = Register::at(LAYOUT.uart + 0x10);
const UART_ALARM: Alarm = Alarm { line: LAYOUT.uart_line };
const TRANSMIT: u32 = 1;
const RECEIVE: u32 = 2;
const RECEIVE_INTERRUPT: u32 = 8;

const COUNTER: Register = Register::at(LAYOUT.fpga + 0x18);

struct Mps;

pub fn start() -> (impl Board, impl NorFlash) {
    UART_ALARM.set();
    UART_DIVIDER.write(25_000_000 / 115_200);
    UART_CONTROL.write(TRANSMIT | RECEIVE | RECEIVE_INTERRUPT);
    // This read tells QEMU that the UART now takes input.
    UART_DATA.read();
    (Mps, FLASH)
}

impl Board for Mps {
    fn read(&mut self) -> u8 {
        while UART_STATE.read() & RECEIVE == 0 {
            cortex_m::asm::wfi();
            UART_INTERRUPT_CLEAR.write(RECEIVE);
            UART_ALARM.clear();
        }
        UART_DATA.read() as u8
    }

    fn write(&mut self, byte: u8) {
        while UART_STATE.read() & TRANSMIT != 0 {}
        UART_DATA.write(byte.into());
    }

    /// At the board's clock rate.
    #[inline(always)]
    fn time(&mut self, work: impl FnOnce()) -> u32 {
        let start = COUNTER.read();
        work();
        COUNTER.read().wrapping_sub(start)
    }
}
