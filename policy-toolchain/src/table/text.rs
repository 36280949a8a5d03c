//! The lines of a text file, one at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, stdin};
use std::path::Path;

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_LINE_BYTES: usize = 256 << 20;

/// A line that is not blank.
pub(super) struct TextLine {
    pub number: usize,
    pub text: String,
    /// Whether a line break follows the line.
    pub is_ended: bool,
}

/// Reads lines that end in LF, CR or both, and never waits for a byte past the end of the present one.
pub(crate) struct TextLines {
    reader: Box<dyn BufRead>,
    number: usize,
    follows_cr: bool,
    is_finished: bool,
}

impl TextLines {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(decoded(File::open(path)?)))
    }

    pub(crate) fn standard_input() -> Result<Self> {
        let mut input = stdin().lock();
        // The decoder waits for the three bytes of a byte-order mark, and a first row may be shorter.
        let is_plain = input.fill_buf()?.first().is_none_or(u8::is_ascii);
        Ok(Self::new(if is_plain { Box::new(input) } else { decoded(input) }))
    }

    fn new(reader: Box<dyn BufRead>) -> Self {
        Self { reader, number: 0, follows_cr: false, is_finished: false }
    }

    /// Returns the next line that is not blank, or `None` at the end of the file.
    pub(super) fn read(&mut self) -> Result<Option<TextLine>> {
        while !self.is_finished {
            self.number += 1;
            let bytes = self.read_bytes()?;
            let text = String::from_utf8_lossy(&bytes);
            // A logger that loses power leaves zeros at the end.
            let text = text.trim_matches('\0');
            if !text.trim().is_empty() {
                return Ok(Some(TextLine {
                    number: self.number,
                    text: text.into(),
                    is_ended: !self.is_finished,
                }));
            }
        }
        Ok(None)
    }

    fn read_bytes(&mut self) -> Result<Vec<u8>> {
        if self.follows_cr && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        let mut bytes = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            if let Some(end) = buffer.iter().position(|byte| b"\r\n".contains(byte)) {
                bytes.extend(&buffer[..end]);
                self.follows_cr = buffer[end] == b'\r';
                self.reader.consume(end + 1);
                return Ok(bytes);
            }
            let length = buffer.len();
            if length == 0 {
                self.is_finished = true;
                return Ok(bytes);
            }
            ensure!(
                bytes.len() + length <= MAX_LINE_BYTES,
                "line {} is longer than {} MiB",
                self.number,
                MAX_LINE_BYTES >> 20
            );
            bytes.extend(buffer);
            self.reader.consume(length);
        }
    }
}

fn decoded(source: impl Read + 'static) -> Box<dyn BufRead> {
    Box::new(BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(source)))
}
