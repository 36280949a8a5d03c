//! Random draws that have the same bits on every platform.

use std::f64::consts::TAU;

use rand::{Rng, RngExt};

/// Draws from a normal distribution with this standard deviation, by the Box-Muller method.
pub(crate) fn normal(rng: &mut impl Rng, std: f64) -> f64 {
    let radius = (-2.0 * libm::log(1.0 - rng.random::<f64>())).sqrt();
    std * radius * libm::cos(TAU * rng.random::<f64>())
}

/// Returns a random matrix whose rows, or else whose columns, are at right angles and `gain` long.
pub fn orthogonal(rows: usize, columns: usize, gain: f32, normal: impl FnMut() -> f32) -> Vec<f32> {
    let basis = orthonormal(rows.min(columns), rows.max(columns), normal);
    let weight =
        |row: usize, column: usize| if rows <= columns { basis[row][column] } else { basis[column][row] };
    (0..rows * columns).map(|index| gain * weight(index / columns, index % columns)).collect()
}

/// Returns random unit vectors at right angles to each other, by Gram and Schmidt's method.
fn orthonormal(count: usize, length: usize, mut normal: impl FnMut() -> f32) -> Vec<Vec<f32>> {
    let dot = |left: &[f32], right: &[f32]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f32>();
    let mut basis: Vec<Vec<f32>> = Vec::new();
    for _ in 0..count {
        let mut vector: Vec<f32> = (0..length).map(|_| normal()).collect();
        for earlier in &basis {
            let overlap = dot(&vector, earlier);
            vector.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= overlap * earlier);
        }
        let norm = dot(&vector, &vector).sqrt();
        basis.push(vector.iter().map(|value| value / norm).collect());
    }
    basis
}
