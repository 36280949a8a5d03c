//! Vectors and small matrices in two dimensions.

use std::ops::{Add, AddAssign, Mul, Neg, Sub};

use super::lanewise::lanewise;
use crate::real::Number;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Vec2<T = f32> {
    pub x: T,
    pub y: T,
}
lanewise!(Vec2: x, y);

impl Vec2 {
    pub(crate) const ZERO: Self = Self { x: 0.0, y: 0.0 };

    pub(crate) fn rounded(x: f64, y: f64) -> Self {
        Self { x: x as f32, y: y as f32 }
    }

    pub(super) fn length(self) -> f32 {
        self.dot(self).sqrt()
    }

    pub(super) fn unit(self) -> Self {
        self * (1.0 / self.length())
    }
}

impl<T: Number> Vec2<T> {
    #[inline(always)]
    pub(super) fn dot(self, other: Self) -> T {
        self.x * other.x + self.y * other.y
    }

    #[inline(always)]
    pub(super) fn cross(self, other: Self) -> T {
        self.x * other.y - self.y * other.x
    }

    /// Returns the vector turned a quarter anticlockwise.
    #[inline(always)]
    pub(super) fn left(self) -> Self {
        Self { x: -self.y, y: self.x }
    }
}

impl<T: Number> Add for Vec2<T> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }
}

impl<T: Number> AddAssign for Vec2<T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<T: Number> Sub for Vec2<T> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { x: self.x - other.x, y: self.y - other.y }
    }
}

impl<T: Number> Neg for Vec2<T> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self { x: -self.x, y: -self.y }
    }
}

impl<T: Number> Mul<T> for Vec2<T> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: T) -> Self {
        Self { x: self.x * factor, y: self.y * factor }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Rotation {
    sin: f32,
    cos: f32,
}

impl Rotation {
    pub(super) fn new(angle: f32) -> Self {
        let (sin, cos) = libm::sincosf(angle);
        Self { sin, cos }
    }

    pub(super) fn apply(self, v: Vec2) -> Vec2 {
        Vec2 { x: self.cos * v.x - self.sin * v.y, y: self.sin * v.x + self.cos * v.y }
    }
}

/// A symmetric 2x2 matrix.
#[derive(Clone, Copy, Default)]
pub(super) struct Symmetric<T = f32> {
    pub xx: T,
    pub xy: T,
    pub yy: T,
}
lanewise!(Symmetric: xx, xy, yy);

impl Symmetric {
    pub(super) fn determinant(self) -> f32 {
        self.xx * self.yy - self.xy * self.xy
    }

    pub(super) fn inverse(self) -> Self {
        let scale = 1.0 / self.determinant();
        Self { xx: scale * self.yy, xy: -scale * self.xy, yy: scale * self.xx }
    }
}

impl<T: Number> Symmetric<T> {
    #[inline(always)]
    pub(super) fn apply(self, v: Vec2<T>) -> Vec2<T> {
        Vec2 { x: self.xx * v.x + self.xy * v.y, y: self.xy * v.x + self.yy * v.y }
    }
}
