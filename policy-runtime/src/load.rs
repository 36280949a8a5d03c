//! Checks a whole file once, so that running it needs no checks that can fail.

use crate::Error;
use crate::format::{Header, Layer, MAGIC, PREAMBLE_BYTES, VERSION, checksum, records};
use crate::interface::Interface;
use crate::layers::{self, Sizes};
use crate::model::Model;
use crate::saturation::Harmless;

/// Keeps a file from making a host that sizes its buffers by the header run out of memory.
const MOST_VALUES: u32 = 1 << 24;

impl<'a> Model<'a> {
    /// Validates `file`, which is then read in place.
    pub fn load(file: &'a [u8]) -> Result<Self, Error> {
        let (body, crc) = unseal(file)?;
        let model = parse(body, crc).ok_or(Error::InvalidHeader)?;
        let harmless = check_layers(model.layers, model.parameters, model.sizes)?;
        Ok(Model { harmless, ..model })
    }
}

/// This and [`unseal`] are out of line, as the loader then takes less code and less stack.
#[inline(never)]
fn check_layers(all: &[Layer], parameters: &[u32], sizes: Sizes) -> Result<Harmless, Error> {
    let mut harmless = Harmless::default();
    for (index, layer) in all.iter().enumerate() {
        let own = layer.parameters(parameters);
        layers::check(layer, own, &sizes)
            .ok_or(Error::UnknownLayer(layer.kind()))?
            .then_some(())
            .ok_or(Error::InvalidLayer(index as u32))?;
        harmless.push(layer, own.unwrap_or_default(), all.get(..index).unwrap_or_default());
    }
    Ok(harmless)
}

/// Checks the preamble, and returns the words that follow it and their CRC.
#[inline(never)]
fn unseal(file: &[u8]) -> Result<(&[u32], u32), Error> {
    let (preamble, body) = file.split_first_chunk::<PREAMBLE_BYTES>().ok_or(Error::NotAPolicy)?;
    let [magic, version, length, crc] = bytemuck::must_cast::<_, [u32; 4]>(*preamble);
    if magic.to_le_bytes() != MAGIC {
        return Err(Error::NotAPolicy);
    }
    if version != VERSION {
        return Err(Error::UnknownVersion(version));
    }
    if length as usize != file.len() {
        return Err(Error::Length { expected: length, found: file.len().try_into().unwrap_or(u32::MAX) });
    }
    if !file.as_ptr().cast::<u32>().is_aligned() {
        return Err(Error::Misaligned);
    }
    if checksum(body) != crc {
        return Err(Error::Checksum);
    }
    Ok((bytemuck::try_cast_slice(body).or(Err(Error::InvalidHeader))?, crc))
}

fn parse(body: &[u32], crc: u32) -> Option<Model<'_>> {
    let (header, rest) = postcard::take_from_bytes::<Header>(bytemuck::must_cast_slice(body)).ok()?;
    let interface = Interface(header.interface);
    let totals = interface.totals()?;
    let consistent = (totals.inputs, totals.outputs) == (header.inputs, header.outputs)
        && header.scratch_bytes % 8 == 0
        && [header.inputs, header.outputs, header.scratch_bytes / 2]
            .iter()
            .all(|&count| count <= MOST_VALUES);
    if !consistent {
        return None;
    }

    let rest = body.get(body.len().checked_sub(rest.len() / 4)?..)?;
    let table_words = header.layers.checked_mul((size_of::<Layer>() / 4) as u32)?;
    let (table, rest) = rest.split_at_checked(table_words as usize)?;
    let test_words = header.test_vectors.checked_mul(header.inputs + header.outputs + 1)?;
    let (test_vectors, parameters) = rest.split_at_checked(test_words as usize)?;
    Some(Model {
        env: header.env,
        interface,
        crc,
        sizes: Sizes {
            inputs: header.inputs as usize,
            outputs: header.outputs as usize,
            scratch: header.scratch_bytes as usize / 2,
            choices: totals.choices as usize,
        },
        layers: records(table)?,
        test_vectors: records(test_vectors)?,
        parameters,
        harmless: Harmless::default(),
    })
}
