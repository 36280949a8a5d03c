//! LayerNorm and RMS normalisation of each row of values, in place, with a gain and a bias for each column.
//!
//! The parameters are the epsilon in two words, and then the columns.

use bytemuck::{Pod, Zeroable};

#[cfg(feature = "encode")]
use crate::encoded::{Encoded, words};
use crate::fixed::{Number, multiply_by_half_word, saturate_noting, values_mut};
use crate::format::{Layer, records};
use crate::layers::{Frame, Kind, Sizes, inside, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// A row may be this long, which keeps its sums within 64 bits and its deviations within 32.
pub const MAX_LENGTH: usize = 1 << 14;
/// The epsilon must be below this. It counts in the units of the row's variance times the square of its length.
pub const EPSILON_LIMIT: u64 = 1 << 59;
/// A bias must be smaller than this.
pub const BIAS_LIMIT: u32 = 1 << 30;
/// A normalised value of 1, times a gain of 1, adds two to this power to the bias.
#[cfg(feature = "encode")]
pub const UNIT_BITS: u32 = 5;

/// The bits of the layer's option.
const RELU: u32 = 1;
const CENTRED: u32 = 2;

/// What is done to one column after the normalisation.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Column {
    /// Added to the product.
    pub bias: i32,
    /// Multiplies the normalised value.
    pub gain: i16,
    /// The sum is shifted right by this.
    pub shift: u16,
}

/// Returns the layer. It subtracts each row's mean if it `is_centred`.
#[cfg(feature = "encode")]
pub fn encode(columns: &[Column], epsilon: u64, is_centred: bool, relu: bool) -> Encoded {
    let option = RELU * u32::from(relu) + CENTRED * u32::from(is_centred);
    Encoded {
        kind: Norm::NAME,
        option,
        parameters: [words(&[epsilon]), words(columns)].concat(),
        outputs: None,
    }
}

fn split(parameters: &[u32]) -> Option<(u64, &[Column])> {
    let (&epsilon, columns) = parameters.split_first_chunk::<2>()?;
    Some((bytemuck::must_cast(epsilon), records(columns)?))
}

pub(crate) struct Norm;

impl Kind for Norm {
    const NAME: [u32; 2] = name("norm");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        let Some((epsilon, columns)) = split(parameters) else { return false };
        inside(layer.reads(), sizes.scratch)
            && layer.reads() == layer.writes()
            && layer.option <= RELU | CENTRED
            && (1..EPSILON_LIMIT).contains(&epsilon)
            && columns.len() <= MAX_LENGTH
            && layer.outputs.checked_rem(columns.len() as u32) == Some(0)
            && columns.iter().all(|column| column.bias.unsigned_abs() < BIAS_LIMIT && column.shift < 32)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = normalize(layer, parameters, values_mut(frame.scratch))?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        work.add(Step::Pixel(layer.kind()), layer.outputs as usize / split(parameters)?.1.len());
        work.add(Step::Value(layer.kind()), layer.outputs as usize);
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let (epsilon, columns) = split(parameters).context("columns")?;
        let length = columns.len() as f32;
        let values = graph.read(layer.reads())?;
        let mut rows = graph.reshape(values, &[layer.outputs as usize / columns.len(), columns.len()])?;
        let mean = |graph: &mut Graph, rows| {
            let sums = graph.wire(Reduce::new(tvec![1], Reducer::Sum), &[rows])?;
            graph.with(math::div(), sums, &[length])
        };
        if layer.option & CENTRED != 0 {
            let means = mean(graph, rows)?;
            rows = graph.wire(math::sub(), &[rows, means])?;
        }
        let squares = graph.wire(math::mul(), &[rows, rows])?;
        let variances = mean(graph, squares)?;
        let variances = graph.with(math::add(), variances, &[epsilon as f32 / (length * length)])?;
        let deviations = graph.wire(math::sqrt(), &[variances])?;
        rows = graph.wire(math::div(), &[rows, deviations])?;
        let shifted = |value: f32, column: &Column| value / (1u64 << column.shift) as f32;
        let gains =
            cycled(columns, layer.outputs, |own| shifted((i32::from(own.gain) << UNIT_BITS) as f32, own));
        let biases = cycled(columns, layer.outputs, |own| shifted(own.bias as f32, own) - 0.5);
        let mut wire = graph.reshape(rows, &[layer.outputs as usize])?;
        wire = graph.with(math::mul(), wire, &gains)?;
        wire = graph.with(math::add(), wire, &biases)?;
        wire = graph.clamp(wire, layer.option & RELU != 0)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

/// Returns whether a result was clamped.
#[inline(never)]
fn normalize(layer: &Layer, parameters: &[u32], scratch: &mut [i16]) -> Option<bool> {
    let (epsilon, columns) = split(parameters)?;
    let mut values = scratch.get_mut(layer.writes())?;
    let length = columns.len() as i32;
    let floor = if layer.option & RELU == 0 { i32::MIN } else { 0 };
    let mut is_clamped = false;
    while !values.is_empty() {
        let row = values.split_off_mut(..columns.len())?;
        let (sum, squares) = sums(row);
        let sum = if layer.option & CENTRED == 0 { 0 } else { sum };
        let variance = (squares * i64::from(length) - i64::from(sum) * i64::from(sum)) as u64 + epsilon;
        let (inverse, exponent) = inverse_root(variance);
        // The deviations are scaled by 2^(8 - exponent). The products may wrap, but their difference fits.
        let left = (8 - exponent).max(0) as u32;
        let deviation = Deviation {
            factor: length.wrapping_shl(left),
            term: sum.wrapping_shl(left),
            right: (exponent - 8).max(0) as u32,
        };
        is_clamped |= scale(row, columns, deviation, inverse, floor);
    }
    Some(is_clamped)
}

/// Returns the sum of the values, and that of their squares.
#[inline(never)]
fn sums(row: &[i16]) -> (i32, i64) {
    row.iter()
        .map(|&value| i32::from(value))
        .fold((0, 0), |(sum, squares), value| (sum + value, squares + i64::from((value * value) as u32)))
}

/// Writes `variance` as `v × 4^exponent`, with `v` from 2^28 to below 2^30. Returns the greatest 15-bit number that is at
/// most `2^29 / sqrt(v)`, and the exponent.
#[inline(never)]
fn inverse_root(variance: u64) -> (i16, i32) {
    let zeros = variance.leading_zeros() & !1;
    let mantissa = (variance.wrapping_shl(zeros) >> 34) as u32;
    let mut inverse = 1u32 << 14;
    for bit in (0..14).rev() {
        let tried = inverse | 1 << bit;
        inverse |= u32::from(u64::from(tried * tried) * u64::from(mantissa) <= 1 << 58) << bit;
    }
    (inverse as i16, 17 - zeros as i32 / 2)
}

/// A value's distance from its row's mean is `(value × factor - term) >> right`.
#[derive(Clone, Copy)]
struct Deviation {
    factor: i32,
    term: i32,
    right: u32,
}

#[inline(never)]
fn scale(
    row: &mut [i16],
    columns: &[Column],
    Deviation { factor, term, right }: Deviation,
    inverse: i16,
    floor: i32,
) -> bool {
    let mut is_clamped = false;
    for (value, column) in row.iter_mut().zip(columns) {
        let deviation = i32::from(*value).wrapping_mul(factor).wrapping_sub(term).wrapping_shr(right);
        let product = multiply_by_half_word(multiply_by_half_word(deviation, inverse), column.gain);
        *value = saturate_noting(
            (product + column.bias).wrapping_shr(column.shift.into()).max(floor),
            &mut is_clamped,
        );
    }
    is_clamped
}
