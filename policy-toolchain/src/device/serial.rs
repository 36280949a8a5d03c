//! A real board, on a serial port.

use std::time::Duration;

use anyhow::{Context, Result};
use serialport::{ClearBuffer, SerialPort, TTYPort};

use super::connection::{READ_TIMEOUT, Transport};

pub(crate) const DEFAULT_BAUD: u32 = 115_200;
/// A byte takes a start bit, eight data bits and a stop bit.
const BITS_PER_BYTE: u64 = 10;

pub(super) fn open(path: &str, baud: u32) -> Result<TTYPort> {
    let port = serialport::new(path, baud).timeout(READ_TIMEOUT).open_native();
    // What waits there was meant for an earlier host.
    let port = port.and_then(|port| port.clear(ClearBuffer::Input).map(|()| port));
    port.with_context(|| format!("cannot open the serial port {path}"))
}

impl Transport for TTYPort {
    fn byte_time(&self) -> Duration {
        let baud = self.baud_rate().unwrap_or(DEFAULT_BAUD);
        Duration::from_secs(BITS_PER_BYTE).checked_div(baud).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_knows_how_long_a_byte_takes() {
        let (_device, host) = TTYPort::pair().unwrap();
        assert_eq!(open(&host.name().unwrap(), 9600).unwrap().byte_time().as_micros(), 1041);
    }
}
