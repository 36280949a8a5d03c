//! Arm's MPS2 boards, with their CMSDK UART and timer.

use embedded_storage::nor_flash::NorFlash;
use policy_runtime::SlotLayout;

use super::Board;
use super::mapped_flash::MappedFlash;
use super::register::{Alarm, Register};

pub const SCRATCH_BYTES: usize = 768 * 1024;
pub const SLOTS: SlotLayout = FLASH.layout();
const FLASH: MappedFlash = MappedFlash::in_ram(0x2010_0000, 1 << 20);

const UART_DATA: Register = Register::at(0x4000_4000);
const UART_STATE: Register = Register::at(0x4000_4004);
const UART_CONTROL: Register = Register::at(0x4000_4008);
const UART_INTERRUPT_CLEAR: Register = Register::at(0x4000_400c);
const UART_DIVIDER: Register = Register::at(0x4000_4010);
const UART_ALARM: Alarm = Alarm { line: 0 };
const TRANSMIT: u32 = 1;
const RECEIVE: u32 = 2;
const RECEIVE_INTERRUPT: u32 = 8;

const TIMER_CONTROL: Register = Register::at(0x4000_0000);
const TIMER_VALUE: Register = Register::at(0x4000_0004);
const TIMER_RELOAD: Register = Register::at(0x4000_0008);

struct Mps2;

pub fn start() -> (impl Board, impl NorFlash) {
    UART_ALARM.set();
    UART_DIVIDER.write(25_000_000 / 115_200);
    UART_CONTROL.write(TRANSMIT | RECEIVE | RECEIVE_INTERRUPT);
    // This read tells QEMU that the UART now takes input.
    UART_DATA.read();
    TIMER_RELOAD.write(u32::MAX);
    (Mps2, FLASH)
}

impl Board for Mps2 {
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

    /// At 25 MHz.
    #[inline(always)]
    fn time(&mut self, work: impl FnOnce()) -> u32 {
        TIMER_VALUE.write(u32::MAX);
        TIMER_CONTROL.write(1);
        let start = TIMER_VALUE.read();
        work();
        let end = TIMER_VALUE.read();
        TIMER_CONTROL.write(0);
        start - end
    }
}
