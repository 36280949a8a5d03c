//! Dense layers for x86-64 hosts. A tile, widened to 16 bits, fills one AVX2 register.

use core::arch::x86_64::*;

use bytemuck::must_cast;

use super::{Operands, portable};
use crate::fixed::Quad;
use crate::parameters::Width;

cpufeatures::new!(avx2, "avx2");

pub(super) fn name() -> &'static str {
    if avx2::get() { "avx2" } else { portable::name() }
}

#[inline(always)]
pub(super) fn dense8(operands: Operands) -> bool {
    if avx2::get() {
        // SAFETY: this processor has AVX2.
        unsafe { dense8_blocks(operands) }
    } else {
        portable::dense8(operands)
    }
}

#[inline(always)]
pub(super) fn dense16(operands: Operands) -> bool {
    if avx2::get() {
        // SAFETY: this processor has AVX2.
        unsafe { dense16_blocks(operands) }
    } else {
        portable::dense16(operands)
    }
}

/// A sum has 40 bits, so one register adds up the upper parts of its terms, and another all of it modulo 2^32.
#[target_feature(enable = "avx2")]
fn dense16_blocks(operands: Operands) -> bool {
    portable::for_each_block(Width::Int16, operands, |tiles, input| {
        let (mut upper, mut whole) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for (&tile, &quad) in tiles.as_chunks::<8>().0.iter().zip(input) {
            let pairs = _mm256_madd_epi16(must_cast(tile), _mm256_set1_epi64x(must_cast(quad)));
            // A pair's sum can be 2^31, but not -2^31, so one less than it always fits.
            upper = _mm256_add_epi32(
                upper,
                _mm256_srai_epi32::<8>(_mm256_sub_epi32(pairs, _mm256_set1_epi32(1))),
            );
            whole = _mm256_add_epi32(whole, pairs);
        }
        let rows = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_hadd_epi32(upper, whole));
        let (upper, whole) = (_mm256_castsi256_si128(rows), _mm256_extracti128_si256::<1>(rows));
        let lower = _mm_sub_epi32(whole, _mm_slli_epi32::<8>(upper));
        must_cast(_mm_add_epi32(upper, _mm_srli_epi32::<8>(lower)))
    })
}

#[target_feature(enable = "avx2")]
fn dense8_blocks(operands: Operands) -> bool {
    let floor = _mm256_set1_epi32(if operands.relu { 0 } else { i32::MIN });
    // This has a bit in an upper half if a result lay outside 16 bits.
    let mut beyond = _mm256_setzero_si256();
    let mut clamp = |scaled: __m256i| {
        let results = _mm256_max_epi32(scaled, floor);
        beyond = _mm256_or_si256(beyond, _mm256_add_epi32(results, _mm256_set1_epi32(1 << 15)));
        _mm_packs_epi32(_mm256_castsi256_si128(results), _mm256_extracti128_si256::<1>(results))
    };
    let Operands { blocks, input, output, .. } = operands;
    let mut rest = blocks.as_chunks::<4>().0;
    let (pairs, odd) = output.as_chunks_mut::<2>();
    for pair in pairs {
        let (Some(first), Some(second)) =
            (rest.split_off(..input.len() + 2), rest.split_off(..input.len() + 2))
        else {
            break;
        };
        *pair = must_cast(clamp(two_blocks([first, second], input)));
    }
    if let [last] = odd {
        [*last, _] = must_cast::<_, [Quad; 2]>(clamp(two_blocks([rest, rest], input)));
    }
    _mm256_testz_si256(beyond, _mm256_set1_epi32(!0xffff)) == 0
}

/// Eight rows' scaled sums, so that each input's shuffle is shared and the scaling fills a register.
#[target_feature(enable = "avx2")]
#[inline]
fn two_blocks(blocks: [&[[u32; 4]]; 2], input: &[Quad]) -> __m256i {
    let [[first_biases, first @ .., first_scales], [second_biases, second @ .., second_scales]] = blocks
    else {
        return _mm256_setzero_si256();
    };
    // Puts the inputs in the order of a tile's bytes.
    let order = _mm256_set1_epi64x(i64::from_le_bytes([0, 1, 4, 5, 2, 3, 6, 7]));
    let mut halves = [_mm256_setzero_si256(); 2];
    for ((&first, &second), &quad) in first.iter().zip(second).zip(input) {
        let values = _mm256_shuffle_epi8(_mm256_set1_epi64x(must_cast(quad)), order);
        for (halves, tile) in halves.iter_mut().zip([first, second]) {
            *halves =
                _mm256_add_epi32(*halves, _mm256_madd_epi16(_mm256_cvtepi8_epi16(must_cast(tile)), values));
        }
    }
    let products = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_hadd_epi32(halves[0], halves[1]));
    let sums = _mm256_add_epi32(products, must_cast([*first_biases, *second_biases]));

    // `Scale::times`, eight at a time.
    let scales: __m256i = must_cast([*first_scales, *second_scales]);
    let upper = _mm256_madd_epi16(sums, _mm256_and_si256(scales, _mm256_set1_epi32(!0xffff)));
    let lower = _mm256_mulhi_epu16(sums, _mm256_srli_epi32::<16>(scales));
    _mm256_srav_epi32(_mm256_add_epi32(upper, lower), _mm256_and_si256(scales, _mm256_set1_epi32(31)))
}
