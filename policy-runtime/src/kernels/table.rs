//! Passes values through a table that spans all 16 bits, with a straight line along each segment.

#[cfg(all(dsp, feature = "smooth-activations"))]
use super::armv7::table::interpolate_each;

/// A segment spans `fraction_bits` bits of a value. Fails if the table is too short for that.
#[inline(always)]
pub fn interpolate(table: &[i16], fraction_bits: u32, values: &mut [i16]) -> Option<()> {
    let half = (1..16).contains(&fraction_bits).then(|| 1 << (15 - fraction_bits))?;
    let middle = table.get(..=2 * half)?.as_ptr().wrapping_add(half);
    // SAFETY: the bits are in range, and the table has both ends of every segment.
    unsafe { interpolate_each(middle, values.as_mut_ptr(), values.len(), fraction_bits) };
    Some(())
}

/// # Safety
///
/// `values` must be valid for `count`, and `fraction_bits` from 1 to 15. The table must reach
/// 2^(15 - `fraction_bits`) entries to either side of `middle`.
#[cfg(not(all(dsp, feature = "smooth-activations")))]
#[inline(always)]
unsafe fn interpolate_each(middle: *const i16, values: *mut i16, count: usize, fraction_bits: u32) {
    let segment = 1 << fraction_bits;
    // SAFETY: the caller vouches for the values.
    for value in unsafe { core::slice::from_raw_parts_mut(values, count) } {
        let position = i32::from(*value);
        // SAFETY: a value's upper bits lead to the start of a segment, on either side of the middle.
        let [start, end] =
            unsafe { middle.offset((position >> fraction_bits) as isize).cast::<[i16; 2]>().read() };
        let rise = (i32::from(end) - i32::from(start)) * (position & (segment - 1));
        *value = (i32::from(start) + ((rise + (segment >> 1)) >> fraction_bits)) as i16;
    }
}
