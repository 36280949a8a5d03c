//! The BBC micro:bit's nRF51: a Cortex-M0 with 16 KiB of RAM, and real flash.

use embedded_storage::nor_flash::NorFlash;
use policy_runtime::SlotLayout;

use super::Board;
use super::mapped_flash::MappedFlash;
use super::register::{Alarm, Register};

pub const SLOTS: SlotLayout = FLASH.layout();
const FLASH: MappedFlash = MappedFlash {
    address: 96 * 1024,
    slot_bytes: 24 * 1024,
    erase_page: |page| program(ALLOW_ERASE, FLASH_ERASE_PAGE, page as u32),
    write_word: |word, value| program(ALLOW_WRITE, Register::at(word), value),
};

const FLASH_READY: Register = Register::at(0x4001_e400);
const FLASH_MODE: Register = Register::at(0x4001_e504);
const FLASH_ERASE_PAGE: Register = Register::at(0x4001_e508);
const ALLOW_WRITE: u32 = 1;
const ALLOW_ERASE: u32 = 2;

const UART_START_RECEIVING: Register = Register::at(0x4000_2000);
const UART_START_SENDING: Register = Register::at(0x4000_2008);
const UART_HAS_RECEIVED: Register = Register::at(0x4000_2108);
const UART_HAS_SENT: Register = Register::at(0x4000_211c);
const UART_INTERRUPTS: Register = Register::at(0x4000_2304);
const UART_ENABLE: Register = Register::at(0x4000_2500);
const UART_RECEIVED: Register = Register::at(0x4000_2518);
const UART_SEND: Register = Register::at(0x4000_251c);
const UART_ALARM: Alarm = Alarm { line: 2 };
const ENABLED: u32 = 4;
const ON_RECEIVING: u32 = 4;

const TIMER_START: Register = Register::at(0x4000_8000);
const TIMER_STOP: Register = Register::at(0x4000_8004);
const TIMER_CAPTURE: Register = Register::at(0x4000_8040);
const TIMER_WIDTH: Register = Register::at(0x4000_8508);
const TIMER_PRESCALER: Register = Register::at(0x4000_8510);
const TIMER_CAPTURED: Register = Register::at(0x4000_8540);
const THIRTY_TWO_BITS: u32 = 3;

struct Microbit;

pub fn start() -> (impl Board, impl NorFlash) {
    UART_ALARM.set();
    UART_ENABLE.write(ENABLED);
    UART_INTERRUPTS.write(ON_RECEIVING);
    UART_START_SENDING.write(1);
    UART_START_RECEIVING.write(1);
    TIMER_WIDTH.write(THIRTY_TWO_BITS);
    TIMER_PRESCALER.write(0);
    // Starting a timer wakes QEMU's main loop, which then sees that the UART takes input.
    Microbit.time(|| {});
    (Microbit, FLASH)
}

fn program(mode: u32, register: Register, value: u32) {
    FLASH_MODE.write(mode);
    register.write(value);
    while FLASH_READY.read() == 0 {}
    FLASH_MODE.write(0);
}

impl Board for Microbit {
    fn read(&mut self) -> u8 {
        while UART_HAS_RECEIVED.read() == 0 {
            cortex_m::asm::wfi();
            UART_ALARM.clear();
        }
        UART_HAS_RECEIVED.write(0);
        UART_RECEIVED.read() as u8
    }

    fn write(&mut self, byte: u8) {
        UART_SEND.write(byte.into());
        while UART_HAS_SENT.read() == 0 {}
        UART_HAS_SENT.write(0);
    }

    /// At 16 MHz.
    #[inline(always)]
    fn time(&mut self, work: impl FnOnce()) -> u32 {
        let now = || {
            TIMER_CAPTURE.write(1);
            TIMER_CAPTURED.read()
        };
        TIMER_START.write(1);
        let start = now();
        work();
        let end = now();
        TIMER_STOP.write(1);
        end.wrapping_sub(start)
    }
}
