//! Shapes, windows and matrix products: what the operators of the float graph compute with.

mod dot;
mod image;
mod patches;
mod product;
mod window;

use std::fmt;

pub(crate) use dot::{dot, dots};
pub(crate) use image::ImageInput;
pub(crate) use patches::{Matrix, Patches};
pub(crate) use product::Product;
pub use window::Window;

/// The shape of a tensor whose values are in the order row, column, channel. A vector is one pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Shape {
    /// Returns the shape of a vector.
    pub fn vector(channels: usize) -> Self {
        Self { height: 1, width: 1, channels }
    }

    /// Returns the rows times the columns.
    pub fn pixels(&self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// Returns the number of values.
    pub fn size(&self) -> usize {
        self.pixels().saturating_mul(self.channels)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}x{}x{}", self.height, self.width, self.channels)
    }
}

/// Returns whether no value is NaN or infinite.
pub(crate) fn finite<T: Copy + Into<f64>>(values: &[T]) -> bool {
    values.iter().all(|&value| value.into().is_finite())
}

/// Returns the shortest start of the values that gives them all when it is repeated.
pub(crate) fn shortest_period<T: PartialEq>(mut values: Vec<T>) -> Vec<T> {
    let length = values.len();
    let repeats =
        |&period: &usize| length.is_multiple_of(period) && values[period..] == values[..length - period];
    values.truncate((1..length).find(repeats).unwrap_or(length));
    values
}

/// Returns the least common multiple of some periods, none of which is zero.
pub(crate) fn common_period(periods: &[usize]) -> usize {
    let join =
        |common: usize, &period: &usize| (common..).step_by(common).find(|all| all.is_multiple_of(period));
    periods.iter().try_fold(1, join).expect("the range has no end")
}

/// Returns the entry for a value, from a list that repeats.
pub(crate) fn cyclic<T: Copy>(period: &[T], index: usize) -> T {
    period[index % period.len()]
}
