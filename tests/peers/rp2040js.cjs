// Runs the Cortex-M0 image on rp2040js's Cortex-M0+ core, and prints the cycles of each call to some functions.
//
// Usage: node rp2040js.cjs FLASH REQUESTS ADDRESS... FLASH is the flash's contents, REQUESTS the bytes that
// the UART receives, and each ADDRESS the start of a function.

const fs = require("node:fs");
const { RP2040 } = require("rp2040js");

const RAM = 0x20000000;
const PERIPHERALS = 0x40000000;
// These are the registers that firmware/src/board/microbit.rs uses.
const UART_HAS_RECEIVED = 0x40002108;
const UART_HAS_SENT = 0x4000211c;
const UART_RECEIVED = 0x40002518;
const SEMIHOSTING_OPEN = 1;

const flash = Buffer.alloc(4 << 20);
fs.readFileSync(process.argv[2]).copy(flash);
const ram = Buffer.alloc(1 << 20);
const requests = [...fs.readFileSync(process.argv[3])];
const functions = process.argv.slice(4).map(Number);

const chip = new RP2040();
const core = chip.core;

function read(address, bytes) {
  address >>>= 0;
  if (address < RAM) return flash.readUIntLE(address, bytes);
  if (address < PERIPHERALS) return ram.readUIntLE(address - RAM, bytes);
  if (address === UART_HAS_RECEIVED) return Number(requests.length > 0);
  if (address === UART_RECEIVED) return requests.shift();
  return Number(address === UART_HAS_SENT);
}

function write(address, value, bytes) {
  address >>>= 0;
  if (address < PERIPHERALS) ram.writeUIntLE((value >>> 0) % 2 ** (8 * bytes), address - RAM, bytes);
}

for (const bytes of [1, 2, 4]) {
  chip[`readUint${8 * bytes}`] = (address) => read(address, bytes);
  chip[`writeUint${8 * bytes}`] = (address, value) => write(address, value, bytes);
}
// The log is opened with success, and then thrown away.
chip.onBreak = () => {
  core.registers[0] = Number(core.registers[0] === SEMIHOSTING_OPEN);
};

core.reset();
const calls = [];
// The firmware sleeps only when it has answered every request.
while (!core.waiting) {
  if (functions.includes(core.PC & ~1)) {
    const start = core.cycles;
    const caller = core.LR & ~1;
    while ((core.PC & ~1) !== caller) core.executeInstruction();
    calls.push(core.cycles - start);
  }
  core.executeInstruction();
}
console.log(JSON.stringify(calls));
