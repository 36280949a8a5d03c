//! Many velocity passes at once, for bodies that touch nothing.
//!
//! A motor on a light leg takes all of Box2D's passes, and does not quite converge in them. What is
//! left shows in the flight, so an exact solution will not do. But until a limit is met or left, each
//! pass adds a fixed linear function of the impulses that the one before added, and the sum of many
//! passes is a geometric series of matrices.

use super::HINGES;
use super::body::{Body, Velocity};
use super::hinge::{Hinge, Impulses};

const UNKNOWNS: usize = HINGES * size_of::<Impulses>() / size_of::<f32>();

/// A vector holds each hinge's [`Impulses`] in turn.
pub(super) type Vector = [f32; UNKNOWNS];
/// A matrix is stored by columns.
type Matrix = [Vector; UNKNOWNS];

/// Does `passes` more after the one that added `latest`. If a limit would come into play, it does
/// nothing and returns false.
pub(super) fn leap(
    hinges: &mut [Hinge; HINGES],
    bodies: &mut [Body],
    latest: Vector,
    mut passes: usize,
) -> bool {
    let mut power = pass_matrix(hinges, bodies);
    // The sum over the first 1, 2, 4, ... passes.
    let mut stretch = times(&power, latest);
    let mut total = [0.0; UNKNOWNS];
    while passes > 0 {
        if passes % 2 == 1 {
            total = plus(stretch, times(&power, total));
        }
        stretch = plus(stretch, times(&power, stretch));
        let root = power;
        power.iter_mut().for_each(|column| *column = times(&root, *column));
        passes /= 2;
    }
    let totals = total.as_chunks().0;
    let is_linear = hinges.iter().zip(totals).all(|(hinge, &total)| hinge.stays_linear(total));
    if is_linear {
        hinges.iter_mut().zip(totals).for_each(|(hinge, &total)| hinge.add(bodies, total));
    }
    is_linear
}

/// Returns the matrix that maps the impulses that one pass adds to those that the next adds.
fn pass_matrix(hinges: &[Hinge; HINGES], bodies: &[Body]) -> Matrix {
    let mut matrix = [[0.0; UNKNOWNS]; UNKNOWNS];
    for (unknown, column) in matrix.iter_mut().enumerate() {
        column[unknown] = 1.0;
        let mut changes = [Velocity::default(); HINGES + 1];
        let parts = column.as_chunks_mut().0;
        let pushed = unknown * HINGES / UNKNOWNS;
        hinges[pushed].push(bodies, &mut changes, parts[pushed]);
        for (hinge, part) in hinges.iter().zip(parts) {
            *part = plus(*part, hinge.linear_pass(bodies, &mut changes));
        }
    }
    matrix
}

fn plus<const N: usize>(mut sum: [f32; N], other: [f32; N]) -> [f32; N] {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += other);
    sum
}

#[inline(always)]
fn times(matrix: &Matrix, vector: Vector) -> Vector {
    let mut product = [0.0; UNKNOWNS];
    for (column, factor) in matrix.iter().zip(vector) {
        product.iter_mut().zip(column).for_each(|(sum, value)| *sum += value * factor);
    }
    product
}
