//! Requests and replies over a line that may lose or garble them.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use policy_runtime::internal::{Frame, Receiver, Reply, Request};

/// How long a read may wait before the request is sent again.
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(500);
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);

/// Bytes to and from a device. Reads time out after [`RETRY_AFTER`].
pub(super) trait Line: Read + Write + Send {
    /// What the device has logged, where that can be heard.
    fn log(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

pub(super) struct Connection {
    line: Box<dyn Line>,
    receiver: Receiver,
    sequence: u32,
}

impl Connection {
    pub(super) fn new(line: Box<dyn Line>) -> Self {
        Self { line, receiver: Receiver::default(), sequence: 0 }
    }

    pub(super) fn log(&self) -> Result<Vec<String>> {
        self.line.log()
    }

    pub(super) fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.sequence = self.sequence.wrapping_add(1);
        match self.exchange(&Frame::new(self.sequence, request)) {
            Ok(Reply::Failed(error)) => bail!("on the device, {error}"),
            Ok(reply) => Ok(reply),
            Err(error) => {
                let log = self.log().unwrap_or_default();
                Err(anyhow!("{error}{}", log.iter().flat_map(|line| ["\n  ", line]).collect::<String>()))
            }
        }
    }

    fn exchange(&mut self, frame: &Frame) -> Result<Reply> {
        let start = Instant::now();
        while start.elapsed() < GIVE_UP_AFTER {
            let reply = match self.line.write_all(frame.bytes()) {
                Err(error) if !is_passing(&error) => Err(error),
                _ => self.listen(),
            };
            if let Some(reply) = reply.map_err(|error| anyhow!("the device has stopped: {error}"))? {
                return Ok(reply);
            }
        }
        bail!("timed out: the device has not answered for {} s", GIVE_UP_AFTER.as_secs())
    }

    /// The reply to the latest request, unless it is late.
    fn listen(&mut self) -> io::Result<Option<Reply>> {
        let (start, mut buffer) = (Instant::now(), [0; 256]);
        while start.elapsed() < RETRY_AFTER {
            let count = match self.line.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if is_passing(&error) => 0,
                result => result?,
            };
            let replies = buffer[..count].iter().filter_map(|&byte| self.receiver.push(byte));
            if let Some((_, reply)) = replies.filter(|(sequence, _)| *sequence == self.sequence).last() {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
