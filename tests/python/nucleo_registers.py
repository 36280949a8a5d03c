"""Boots a raw image on a model of the STM32F411's registers, until it waits for its first serial byte.

Prints each write to a register that sets a clock, in order, as JSON. Addresses and reset values are from RM0383.
"""

import json
import sys
from pathlib import Path

from unicorn import UC_ARCH_ARM, UC_MODE_MCLASS, UC_MODE_THUMB, Uc, arm_const

FLASH = 0x0800_0000
PERIPHERALS = 0x4000_0000
FLASH_SIZE = 0x1FFF_7A22
USART2_SR = 0x4000_4400
ADDRESSES = {
    "USART2_BRR": 0x4000_4408,
    "PWR_CR": 0x4000_7000,
    "PWR_CSR": 0x4000_7004,
    "RCC_CR": 0x4002_3800,
    "RCC_PLLCFGR": 0x4002_3804,
    "RCC_CFGR": 0x4002_3808,
    "RCC_APB1ENR": 0x4002_3840,
    "FLASH_ACR": 0x4002_3C00,
}
NAMES = {address: name for name, address in ADDRESSES.items()}
BIT_BAND = 0x4200_0000
PLL_ON, PLL_READY, REGULATOR_READY = 1 << 24, 1 << 25, 1 << 14

registers = {"PWR_CR": 0x8000, "RCC_CR": 0x83, "RCC_PLLCFGR": 0x2400_3010}
writes = []
is_listening = False


def read(core, offset, _size, _data):
    global is_listening
    if PERIPHERALS + offset == USART2_SR:
        is_listening = True
        core.emu_stop()
    name = NAMES.get(PERIPHERALS + offset)
    value = registers.get(name, 0)
    if registers["RCC_CR"] & PLL_ON:
        value |= {"RCC_CR": PLL_READY, "PWR_CSR": REGULATOR_READY}.get(name, 0)
    return value


def write(_core, offset, _size, value, _data):
    if name := NAMES.get(PERIPHERALS + offset):
        registers[name] = value
        writes.append([name, value])


def write_bit(core, alias, size, value, data):
    offset, bit = alias // 128 * 4, alias // 4 % 32
    others = read(core, offset, size, data) & ~(1 << bit)
    write(core, offset, size, others | (value & 1) << bit, data)


image = Path(sys.argv[1]).read_bytes()
core = Uc(UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS)
core.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
for start, kibibytes in [
    (FLASH, 512),
    (0x1FFF_0000, 32),
    (0x2000_0000, 128),
    (0xE000_0000, 64),
]:
    core.mem_map(start, kibibytes * 1024)
core.mem_write(FLASH, image.ljust(512 * 1024, b"\xff"))
core.mem_write(FLASH_SIZE, (512).to_bytes(2, "little"))
core.mmio_map(PERIPHERALS, 0x8_0000, read, None, write, None)
core.mmio_map(BIT_BAND, 0x100_0000, None, None, write_bit, None)
core.reg_write(arm_const.UC_ARM_REG_SP, int.from_bytes(image[:4], "little"))
core.emu_start(int.from_bytes(image[4:8], "little"), 0, count=20_000_000)
assert is_listening, "the firmware never came to read its serial port"
print(json.dumps(writes))
