//! NumPy's arrays, as pickles hold them.

use super::pickle::Node;
use crate::foreign::MAX_IMAGE_VALUES;

pub(super) struct Array {
    /// NumPy's code for its type, such as `f4`.
    pub kind: String,
    /// The values in row-major order. A very long array is cut to one value more than an image may have, so it still
    /// fails that limit.
    pub values: Vec<f64>,
}

/// Returns the values of an array, of a NumPy scalar, or of a plain number.
pub(super) fn numbers(node: Node) -> Option<Vec<f64>> {
    Some(array(node)?.values)
}

/// Returns the value of a NumPy scalar or of a plain number.
pub(super) fn number(node: Node) -> Option<f64> {
    numbers(node)?.first().copied()
}

/// Returns the sizes in a tuple.
pub(super) fn shape(tuple: Node) -> Vec<usize> {
    tuple.items().into_iter().filter_map(number).map(|size| size as usize).collect()
}

pub(super) fn array(node: Node) -> Option<Array> {
    let Some((function, arguments)) = node.call() else {
        return Some(Array { kind: "f8".into(), values: vec![node.number()?] });
    };
    let state = node.state().map(Node::items).unwrap_or_default();
    let (dtype, data, column_major) = match (function, &arguments[..], &state[..]) {
        ("_reconstruct", _, &[_, sizes, dtype, is_fortran, data]) => {
            (dtype, data, (is_fortran.number()? != 0.0).then_some(sizes))
        }
        ("_frombuffer", &[data, dtype, sizes, order], _) => {
            (dtype, data, (order.text()? == "F").then_some(sizes))
        }
        ("scalar", &[dtype, data], _) => (dtype, data, None),
        _ => return None,
    };
    let kind = dtype.call()?.1.first()?.text()?;
    let bytes = data.bytes()?;
    if dtype.state()?.items().get(1)?.text()? == ">" {
        return None;
    }
    macro_rules! each {
        ($kind:ty) => {
            bytes
                .as_chunks()
                .0
                .iter()
                .take(MAX_IMAGE_VALUES + 1)
                .map(|bytes| <$kind>::from_le_bytes(*bytes) as f64)
                .collect()
        };
    }
    let mut values: Vec<f64> = match kind {
        "f4" => each!(f32),
        "f8" => each!(f64),
        "i1" => each!(i8),
        "i2" => each!(i16),
        "i4" => each!(i32),
        "i8" => each!(i64),
        "b1" | "u1" => each!(u8),
        "u2" => each!(u16),
        "u4" => each!(u32),
        "u8" => each!(u64),
        _ => return None,
    };
    if let Some(sizes) = column_major {
        values = row_major(&values, &shape(sizes))?;
    }
    Some(Array { kind: kind.into(), values })
}

fn row_major(values: &[f64], shape: &[usize]) -> Option<Vec<f64>> {
    let size = shape.iter().try_fold(1, |all: usize, &size| all.checked_mul(size))?;
    let value = |mut index: usize| {
        let mut place = 0;
        for size in shape.iter().rev() {
            place = place * size + index % size;
            index /= size;
        }
        values[place]
    };
    (size == values.len()).then(|| (0..size).map(value).collect())
}
