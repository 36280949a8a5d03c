//! Runs a firmware image in QEMU, with its UART on a socket and its defmt log in a file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol};
use tempfile::TempDir;

use super::connection::{READ_TIMEOUT, Transport};
use crate::chip::Chip;
use crate::file::PolicyFile;

pub(super) struct Emulator {
    uart: UnixStream,
    process: Process,
    image: Vec<u8>,
}

/// QEMU, and the folder that it runs in.
struct Process {
    child: Child,
    folder: TempDir,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Emulator {
    /// Starts QEMU on the image at `path`. Any `file` is put in the board's flash, unless the image embeds it.
    pub(super) fn boot(
        chip: &Chip,
        path: &Path,
        file: Option<&PolicyFile>,
        arguments: &[String],
    ) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let image = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;

        let folder = TempDir::new()?;
        let mut qemu = chip.qemu(&path);
        qemu.current_dir(&folder).args(["-serial", "unix:uart,server=on,wait=on"]).args(arguments);
        if let Some(file) =
            file.filter(|file| !image.windows(file.bytes().len()).any(|part| part == file.bytes()))
        {
            let start = symbol(&image, "_policy_slot")?;
            let end = symbol(&image, "_policy_slot_end")?;
            ensure!(
                file.bytes().len() as u64 <= end - start,
                "the board has room for {} bytes of policy",
                end - start
            );
            fs::write(folder.path().join("policy"), file.bytes())?;
            qemu.args(["-device", &format!("loader,file=policy,addr={start},force-raw=on")]);
        }
        qemu.stdin(Stdio::null())
            .stdout(File::create(folder.path().join("log"))?)
            .stderr(File::create(folder.path().join("errors"))?);
        let child = qemu.spawn().with_context(|| {
            format!(
                "cannot start {}: install QEMU (on Debian, qemu-system-arm and qemu-system-misc)",
                chip.emulator
            )
        })?;

        let mut process = Process { child, folder };
        let uart = process.connect()?;
        uart.set_read_timeout(Some(READ_TIMEOUT))?;
        Ok(Self { uart, process, image })
    }
}

impl Process {
    fn connect(&mut self) -> Result<UnixStream> {
        loop {
            match UnixStream::connect(self.folder.path().join("uart")) {
                // QEMU has yet to listen.
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                }
                result => return result.context("cannot connect to QEMU"),
            }
            ensure!(
                self.child.try_wait()?.is_none(),
                "QEMU failed: {}",
                fs::read_to_string(self.folder.path().join("errors"))?
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

fn symbol(image: &[u8], name: &str) -> Result<u64> {
    let image = object::File::parse(image)?;
    Ok(image.symbol_by_name(name).with_context(|| format!("the firmware has no symbol {name}"))?.address())
}

/// Returns the lines that `image` logged as these bytes.
pub fn decode_log(image: &[u8], log: &[u8]) -> Result<Vec<String>> {
    let table = defmt_decoder::Table::parse(image)?.context("the firmware has no defmt table")?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(log);
    Ok(std::iter::from_fn(|| decoder.decode().ok().map(|frame| frame.display(false).to_string())).collect())
}

impl Transport for Emulator {
    fn log(&self) -> Result<Vec<String>> {
        let log = fs::read(self.process.folder.path().join("log"))?;
        // An image with no defmt prints text.
        decode_log(&self.image, &log)
            .or_else(|_| Ok(String::from_utf8_lossy(&log).lines().map(str::to_owned).collect()))
    }
}

impl Read for Emulator {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.uart.read(buffer)
    }
}

impl Write for Emulator {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.uart.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.uart.flush()
    }
}
