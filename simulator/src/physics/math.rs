//! Vectors and small matrices in two dimensions.

use std::ops::{Add, AddAssign, Mul, Neg, Sub};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Vec2 {
    pub x: f32,
    pub y: f32,
}

impl Vec2 {
    pub(crate) const ZERO: Self = Self { x: 0.0, y: 0.0 };

    pub(crate) fn rounded(x: f64, y: f64) -> Self {
        Self { x: x as f32, y: y as f32 }
    }

    pub(super) fn dot(self, other: Self) -> f32 {
        self.x * other.x + self.y * other.y
    }

    pub(super) fn cross(self, other: Self) -> f32 {
        self.x * other.y - self.y * other.x
    }

    /// Returns the vector turned a quarter anticlockwise.
    pub(super) fn left(self) -> Self {
        Self { x: -self.y, y: self.x }
    }

    pub(super) fn length(self) -> f32 {
        self.dot(self).sqrt()
    }

    pub(super) fn unit(self) -> Self {
        self * (1.0 / self.length())
    }
}

impl Add for Vec2 {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { x: self.x + other.x, y: self.y + other.y }
    }
}

impl AddAssign for Vec2 {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Vec2 {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { x: self.x - other.x, y: self.y - other.y }
    }
}

impl Neg for Vec2 {
    type Output = Self;
    fn neg(self) -> Self {
        Self { x: -self.x, y: -self.y }
    }
}

impl Mul<f32> for Vec2 {
    type Output = Self;
    fn mul(self, factor: f32) -> Self {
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
pub(super) struct Symmetric {
    pub xx: f32,
    pub xy: f32,
    pub yy: f32,
}

impl Symmetric {
    pub(super) fn determinant(self) -> f32 {
        self.xx * self.yy - self.xy * self.xy
    }

    pub(super) fn inverse(self) -> Self {
        let scale = 1.0 / self.determinant();
        Self { xx: scale * self.yy, xy: -scale * self.xy, yy: scale * self.xx }
    }

    pub(super) fn apply(self, v: Vec2) -> Vec2 {
        Vec2 { x: self.xx * v.x + self.xy * v.y, y: self.xy * v.x + self.yy * v.y }
    }
}
