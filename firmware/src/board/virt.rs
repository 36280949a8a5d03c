//! QEMU's RISC-V `virt` machine, with its 16550 UART.

use embedded_storage::nor_flash::NorFlash;
use policy_runtime::SlotLayout;

use super::Board;
use super::mapped_flash::MappedFlash;
use super::register::Register;

pub const SLOTS: SlotLayout = FLASH.layout();
const FLASH: MappedFlash = MappedFlash::in_ram(0x8050_0000, 1 << 20);

const UART_DATA: Register<u8> = Register::at(0x1000_0000);
const UART_INTERRUPTS: Register<u8> = Register::at(0x1000_0001);
const UART_STATE: Register<u8> = Register::at(0x1000_0005);
const HAS_RECEIVED: u8 = 1;
const CAN_SEND: u8 = 0x20;

const UART_LINE: u32 = 10;
const PLIC_UART_PRIORITY: Register = Register::at(0x0c00_0000 + 4 * UART_LINE as usize);
const PLIC_ENABLE: Register = Register::at(0x0c00_2000);
const PLIC_CLAIM: Register = Register::at(0x0c20_0004);

const TIME: Register = Register::at(0x0200_bff8);

struct Virt;

pub fn start() -> (impl Board, impl NorFlash) {
    PLIC_UART_PRIORITY.write(1);
    PLIC_ENABLE.write(1 << UART_LINE);
    UART_INTERRUPTS.write(HAS_RECEIVED);
    // SAFETY: interrupts stay off as a whole, so this one only wakes the core.
    unsafe { riscv::register::mie::set_mext() };
    (Virt, FLASH)
}

impl Board for Virt {
    fn read(&mut self) -> u8 {
        while UART_STATE.read() & HAS_RECEIVED == 0 {
            riscv::asm::wfi();
            PLIC_CLAIM.write(PLIC_CLAIM.read());
        }
        UART_DATA.read()
    }

    fn write(&mut self, byte: u8) {
        while UART_STATE.read() & CAN_SEND == 0 {}
        UART_DATA.write(byte);
    }

    /// At 10 MHz.
    #[inline(always)]
    fn time(&mut self, work: impl FnOnce()) -> u32 {
        let start = TIME.read();
        work();
        TIME.read().wrapping_sub(start)
    }
}
