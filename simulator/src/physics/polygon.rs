//! Convex outlines and their mass properties.

use super::math::Vec2;

/// A convex outline, anticlockwise.
pub(crate) struct Polygon {
    pub(super) vertices: Vec<Vec2>,
    /// The outward normal of the face that starts at each vertex.
    pub(super) normals: Vec<Vec2>,
}

/// A polygon's mass properties at unit density.
pub(super) struct Moments {
    pub area: f32,
    pub centroid: Vec2,
    /// The inertia is taken about the centroid.
    pub inertia: f32,
}

impl Polygon {
    pub(crate) fn new(vertices: Vec<Vec2>) -> Self {
        let mut polygon = Self { vertices, normals: Vec::new() };
        polygon.normals = polygon.faces().map(|[a, b]| (a - b).left().unit()).collect();
        polygon
    }

    pub(super) fn face(&self, index: usize) -> [Vec2; 2] {
        [self.vertices[index], self.vertices[(index + 1) % self.vertices.len()]]
    }

    pub(super) fn faces(&self) -> impl Iterator<Item = [Vec2; 2]> {
        (0..self.vertices.len()).map(|index| self.face(index))
    }

    /// Sums over the triangles that each face makes with the origin.
    pub(super) fn moments(&self) -> Moments {
        let mut area = 0.0;
        let mut first_moment = Vec2::ZERO;
        let mut inertia = 0.0;
        for [a, b] in self.faces() {
            let triangle = 0.5 * a.cross(b);
            area += triangle;
            first_moment += (a + b) * (triangle / 3.0);
            inertia += triangle / 6.0 * (a.dot(a) + a.dot(b) + b.dot(b));
        }
        let centroid = first_moment * (1.0 / area);
        Moments { area, centroid, inertia: inertia - area * centroid.dot(centroid) }
    }
}
