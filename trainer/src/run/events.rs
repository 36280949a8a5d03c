//! Records of TensorBoard's event files.

use crc::{CRC_32_ISCSI, Crc};
use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    scalars: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// The value is optional, so that protobuf writes a zero too.
    #[prost(float, optional, tag = "2")]
    value: Option<f32>,
}

/// Returns the first record of an event file.
pub(super) fn header() -> Vec<u8> {
    record(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })
}

pub(super) fn scalars(step: u64, values: impl Iterator<Item = (String, f32)>) -> Vec<u8> {
    let scalars = values.map(|(tag, value)| Scalar { tag, value: Some(value) }).collect();
    record(Event { step: step as i64, summary: Some(Summary { scalars }), ..Event::default() })
}

/// Returns the record's bytes: the length and the event, each followed by its masked checksum.
fn record(event: Event) -> Vec<u8> {
    const CASTAGNOLI: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
    let checksum =
        |bytes: &[u8]| CASTAGNOLI.checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let body =
        Event { wall_time: jiff::Timestamp::now().as_duration().as_secs_f64(), ..event }.encode_to_vec();
    let length = (body.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &body, &checksum(&body)].concat()
}
