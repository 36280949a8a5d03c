//! Where a body touches one straight stretch of ground.

use super::SKIN;
use super::body::{Body, Frame};
use super::math::Vec2;

/// A stretch of ground, from left to right.
pub(super) type Segment = [Vec2; 2];

/// One or two points of one shape that lie on a face of the other.
#[derive(Clone, Copy)]
pub(super) struct Manifold {
    /// If this is set, the face is the body's and the points are the ground's.
    face_on_body: bool,
    // Each in the frame of the shape that it belongs to.
    face_normal: Vec2,
    face_point: Vec2,
    points: [Corner; 2],
    pub count: usize,
}

#[derive(Clone, Copy)]
struct Corner {
    position: Vec2,
    feature: Feature,
}

/// What made a point of a manifold, so that it is recognised in the next step.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Feature {
    BodyVertex(usize),
    GroundEnd(usize),
    GroundVertexOnFace { face: usize, end: usize },
    FaceEnd { face: usize, end: usize },
}

/// A point of a manifold, placed in the world.
pub(super) struct Placed {
    pub point: Vec2,
    /// The normal points from the ground to the body.
    pub normal: Vec2,
    /// The gap is measured between the outlines, without their skins.
    pub gap: f32,
    /// This point lies halfway between the outlines.
    pub midpoint: Vec2,
}

impl Manifold {
    pub(super) fn feature(&self, index: usize) -> Feature {
        self.points[index].feature
    }

    pub(super) fn place(&self, index: usize, body: Frame) -> Placed {
        let point = self.points[index].position;
        let (point, face_point, face_normal) = if self.face_on_body {
            (point, body.place(self.face_point), body.rotation.apply(self.face_normal))
        } else {
            (body.place(point), self.face_point, self.face_normal)
        };
        let gap = (point - face_point).dot(face_normal);
        let normal = if self.face_on_body { -face_normal } else { face_normal };
        Placed { point, normal, gap, midpoint: point - face_normal * (0.5 * gap) }
    }
}

/// Returns how far the body lies beyond the ground's line, and that line's normal on the body's side.
pub(super) fn ground_separation(body: &Body, frame: Frame, [start, end]: Segment) -> (f32, Vec2) {
    let up = (end - start).left().unit();
    let normal = if (frame.centre - start).dot(up) > 0.0 { up } else { -up };
    let heights = body.shape.vertices.iter().map(|&vertex| (frame.place(vertex) - start).dot(normal));
    (heights.fold(f32::INFINITY, f32::min), normal)
}

/// Returns how far the ground lies beyond the body's face that parts them best, and that face.
pub(super) fn face_separation(body: &Body, frame: Frame, ground: Segment) -> (f32, usize) {
    let separations = body.shape.vertices.iter().zip(&body.shape.normals).map(|(&vertex, &normal)| {
        let vertex = frame.place(vertex);
        let normal = frame.rotation.apply(normal);
        (ground[0] - vertex).dot(normal).min((ground[1] - vertex).dot(normal))
    });
    greatest(separations)
}

pub(super) fn collide(body: &Body, ground: Segment) -> Option<Manifold> {
    let frame = body.pose.frame();
    let (beyond_ground, ground_normal) = ground_separation(body, frame, ground);
    if beyond_ground > SKIN {
        return None;
    }
    let (beyond_face, face) = face_separation(body, frame, ground);
    if beyond_face > SKIN {
        return None;
    }

    // The ground's face is preferred by a margin, so that a near tie does not flip from step to step.
    let face_on_body = beyond_face > 0.98 * beyond_ground + 0.001;
    let (face_normal, face_point, points) = if face_on_body {
        let ends = [0, 1]
            .map(|end| Corner { position: ground[end], feature: Feature::GroundVertexOnFace { face, end } });
        let outline = body.shape.face(face);
        let points =
            clip(ends, ground, outline.map(|v| frame.place(v)), |end| Feature::FaceEnd { face, end })?;
        (body.shape.normals[face], outline[0], points)
    } else {
        let (_, facing) =
            greatest(body.shape.normals.iter().map(|&n| -frame.rotation.apply(n).dot(ground_normal)));
        let outline = body.shape.face(facing);
        let vertex = |end| Feature::BodyVertex((facing + end) % body.shape.vertices.len());
        let ends = [0, 1].map(|end| Corner { position: outline[end], feature: vertex(end) });
        (ground_normal, ground[0], clip(ends, outline.map(|v| frame.place(v)), ground, Feature::GroundEnd)?)
    };

    let mut manifold = Manifold { face_on_body, face_normal, face_point, points, count: 0 };
    for index in 0..2 {
        if manifold.place(index, frame).gap <= SKIN {
            manifold.points[manifold.count] = manifold.points[index];
            manifold.count += 1;
        }
    }
    (manifold.count > 0).then_some(manifold)
}

/// Cuts a line down to the part that lies across from `face`. `placed` is its two ends in the world.
fn clip(
    ends: [Corner; 2],
    placed: Segment,
    face: Segment,
    cut: impl Fn(usize) -> Feature,
) -> Option<[Corner; 2]> {
    let along = face[1] - face[0];
    let shares = placed.map(|point| (point - face[0]).dot(along) / along.dot(along));
    if shares[0].max(shares[1]) < 0.0 || shares[0].min(shares[1]) > 1.0 {
        return None;
    }
    Some([0, 1].map(|end| {
        let within = shares[end].clamp(0.0, 1.0);
        if within == shares[end] {
            return ends[end];
        }
        let fraction = (within - shares[0]) / (shares[1] - shares[0]);
        let position = ends[0].position + (ends[1].position - ends[0].position) * fraction;
        Corner { position, feature: cut(within as usize) }
    }))
}

/// Returns the greatest value and its first index.
fn greatest(values: impl Iterator<Item = f32>) -> (f32, usize) {
    values.enumerate().fold(
        (f32::NEG_INFINITY, 0),
        |best, (index, value)| if value > best.0 { (value, index) } else { best },
    )
}
