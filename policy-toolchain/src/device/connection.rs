//! Requests and replies over a line that may lose or garble them.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use policy_runtime::internal::{Frame, LINK_BYTES, Receiver, Reply, Request};

use super::device_error;

/// One read of a transport waits at most this long.
pub(super) const READ_TIMEOUT: Duration = Duration::from_millis(50);
/// A device has this long to answer, beyond the time on the wire, before the request is sent again.
const RETRY_AFTER: Duration = Duration::from_millis(500);
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
/// However slow the line is, there is time for this many of the longest exchanges.
const MIN_ATTEMPTS: u32 = 3;
/// No frame is longer than this.
const MAX_FRAME_BYTES: usize = LINK_BYTES + 32;

/// A stream of bytes to and from a device. Reads time out after [`READ_TIMEOUT`].
pub(super) trait Transport: Read + Write + Send {
    /// Returns how long one byte spends on the wire.
    fn byte_time(&self) -> Duration {
        Duration::ZERO
    }

    /// Returns the current time, which tests simulate.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// Returns what the device has logged, where that can be heard.
    fn log(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

pub(super) struct Connection {
    transport: Box<dyn Transport>,
    byte_time: Duration,
    receiver: Receiver,
    sequence: u32,
}

impl Connection {
    pub(super) fn new(transport: Box<dyn Transport>) -> Self {
        Self { byte_time: transport.byte_time(), transport, receiver: Receiver::default(), sequence: 0 }
    }

    pub(super) fn log(&self) -> Result<Vec<String>> {
        self.transport.log()
    }

    pub(super) fn ask(&mut self, request: &Request) -> Result<Reply> {
        self.sequence = self.sequence.wrapping_add(1);
        match self.exchange(&Frame::new(self.sequence, request)) {
            Ok(Reply::Failed(error)) => Err(device_error(anyhow!("on the device, {error}"))),
            Ok(reply) => Ok(reply),
            Err(error) => {
                let log = self.log().unwrap_or_default();
                let log: String = log.iter().flat_map(|line| ["\n  ", line]).collect();
                Err(device_error(anyhow!("{error}{log}")))
            }
        }
    }

    fn exchange(&mut self, frame: &Frame) -> Result<Reply> {
        let start = self.transport.now();
        let length = frame.bytes().len();
        let patience = GIVE_UP_AFTER + MIN_ATTEMPTS * self.wire_time(length + MAX_FRAME_BYTES);
        while self.transport.now() < start + patience {
            // A write returns as soon as the bytes are queued, long before a slow line has carried them.
            let deadline = self.transport.now() + self.wire_time(length) + RETRY_AFTER;
            let reply = match self.transport.write_all(frame.bytes()) {
                Err(error) if !is_transient(&error) => Err(error),
                _ => self.listen(deadline),
            };
            if let Some(reply) = reply.map_err(|error| anyhow!("the device has stopped: {error}"))? {
                return Ok(reply);
            }
        }
        bail!("timed out: the device has not answered for {} s", patience.as_secs())
    }

    fn wire_time(&self, bytes: usize) -> Duration {
        self.byte_time * bytes as u32
    }

    /// Waits for the reply to the latest request. Bytes that arrive put the deadline off by their time on the wire.
    fn listen(&mut self, deadline: Instant) -> io::Result<Option<Reply>> {
        let (mut heard, mut buffer) = (0, [0; 256]);
        while self.transport.now() < deadline + self.wire_time(heard) {
            let count = match self.transport.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if is_transient(&error) => 0,
                result => result?,
            };
            // A stale reply may come first. More than that is chatter, which must not hold the host for ever.
            heard = (heard + count).min(2 * MAX_FRAME_BYTES);
            let replies = buffer[..count].iter().filter_map(|&byte| self.receiver.push(byte));
            if let Some((_, reply)) = replies.filter(|(sequence, _)| *sequence == self.sequence).last() {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// A device on a slow line, in simulated time. It answers each request with the longest reply.
    struct SlowTransport {
        now: Instant,
        byte_time: Duration,
        /// The bytes on their way to the host, each with its time of arrival.
        arriving: VecDeque<(Instant, u8)>,
        requests_to_lose: usize,
    }

    fn max_length_values<T: FromIterator<f32>>() -> T {
        [0.1; LINK_BYTES / 4].into_iter().collect()
    }

    impl Transport for SlowTransport {
        fn byte_time(&self) -> Duration {
            self.byte_time
        }

        fn now(&self) -> Instant {
            self.now
        }
    }

    impl Write for SlowTransport {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            assert!(self.arriving.is_empty(), "a request was repeated while its reply was on the way");
            if self.requests_to_lose > 0 {
                self.requests_to_lose -= 1;
                return Ok(bytes.len());
            }
            let mut receiver = Receiver::default();
            let (sequence, _) = bytes.iter().find_map(|&byte| receiver.push::<Request>(byte)).unwrap();
            let reply = Frame::new(sequence, &Reply::Action(max_length_values()));
            let arrivals = (bytes.len() as u32..).map(|index| self.now + self.byte_time * index);
            self.arriving = arrivals.zip(reply.bytes().iter().copied()).collect();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Read for SlowTransport {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.now += READ_TIMEOUT;
            let (arrival, byte) =
                self.arriving.pop_front_if(|(arrival, _)| *arrival <= self.now).ok_or(ErrorKind::TimedOut)?;
            self.now = arrival;
            buffer[0] = byte;
            Ok(1)
        }
    }

    fn connect(baud: u32, requests_to_lose: usize) -> Connection {
        let byte_time = Duration::from_secs(10) / baud;
        let transport =
            SlowTransport { now: Instant::now(), byte_time, arriving: VecDeque::new(), requests_to_lose };
        Connection::new(Box::new(transport))
    }

    #[test]
    fn a_request_is_repeated_only_when_it_is_lost_at_any_baud_rate() {
        for baud in [300, 9600, 115_200] {
            for requests_to_lose in [0, 2] {
                let reply = connect(baud, requests_to_lose).ask(&Request::Act(max_length_values())).unwrap();
                assert_eq!(reply, Reply::Action(max_length_values()), "{baud}");
            }
        }
    }

    #[test]
    fn the_time_to_give_up_allows_for_the_baud_rate() {
        for (baud, wait) in [(9600, "for 13 s"), (115_200, "for 10 s")] {
            let error = connect(baud, usize::MAX).ask(&Request::Hello).unwrap_err().to_string();
            assert!(error.ends_with(wait), "{error}");
        }
    }
}
