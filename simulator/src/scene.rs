//! A scene draws an environment as filled polygons or as pixels, which any screen can paint.

use std::f64::consts::TAU;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

/// A point in the environment's own units, with y upwards.
pub type Point = [f64; 2];
/// A colour is its red, green and blue values.
pub type Colour = [u8; 3];

pub(crate) const PAPER: Colour = [247, 247, 242];
pub(crate) const INK: Colour = [45, 52, 64];
pub(crate) const BLUE: Colour = [52, 120, 190];
pub(crate) const ORANGE: Colour = [240, 140, 40];
pub(crate) const GREY: Colour = [185, 190, 196];

const CIRCLE_CORNERS: u32 = 24;

/// What an environment looks like now.
pub struct Scene {
    /// The view spans from the lower left corner to the upper right one.
    pub corners: [Point; 2],
    /// This colour shows where no polygon does.
    pub background: Colour,
    /// The polygons are ordered from the back to the front.
    pub polygons: Vec<(Colour, Vec<Point>)>,
    /// An environment that draws itself gives these pixels, which fill the view.
    pub raster: Option<Raster>,
    /// This explains the drawing. It is empty for an environment that draws itself.
    pub legend: Legend,
    /// This sentence says what is particular to the episode or to this moment of it, if anything is.
    pub caption: String,
    is_slow: bool,
}

/// Says in words what a task is about, and what its drawing shows.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Legend {
    /// This sentence says what the policy is to do.
    pub goal: &'static str,
    /// Each entry is a colour of the drawing, and what is drawn in it.
    pub key: &'static [(Colour, &'static str)],
    /// This is the outcome if the task ends the episode here.
    pub if_terminated: &'static str,
    /// This is the outcome if the time limit does.
    pub if_truncated: &'static str,
}

impl Legend {
    /// Says how an episode that ends in this scene has gone.
    pub fn outcome(&self, is_terminated: bool) -> &'static str {
        if is_terminated { self.if_terminated } else { self.if_truncated }
    }
}

/// An image that an environment has rendered.
#[derive(Clone)]
pub struct Raster {
    /// The image has this many columns, and this many rows.
    pub size: [u32; 2],
    /// The red, green and blue of each pixel, row by row from the top.
    pub pixels: Arc<[u8]>,
}

impl Scene {
    pub(crate) fn new(corners: [Point; 2], background: Colour) -> Self {
        Self {
            corners,
            background,
            polygons: Vec::new(),
            raster: None,
            legend: Legend::default(),
            caption: String::new(),
            is_slow: false,
        }
    }

    pub(crate) fn explained(self, legend: Legend) -> Self {
        Self { legend, ..self }
    }

    pub(crate) fn of_raster(raster: Raster) -> Self {
        let corners = [[0.0; 2], raster.size.map(f64::from)];
        Self { raster: Some(raster), ..Self::new(corners, PAPER) }
    }

    /// Marks the scene of a task whose steps take no time, so that each is shown long enough to be read.
    pub(crate) fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    /// Returns how long to show the scene, which is the control period within what an eye can follow.
    pub fn time(&self, period: Duration, longest: Duration) -> Duration {
        if self.is_slow { Duration::from_secs(1) } else { period.clamp(Duration::from_millis(20), longest) }
    }

    pub(crate) fn polygon(&mut self, colour: Colour, points: impl IntoIterator<Item = Point>) {
        self.polygons.push((colour, points.into_iter().collect()));
    }

    pub(crate) fn square(&mut self, colour: Colour, [x, y]: Point, side: f64) {
        let corners = [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]];
        self.polygon(colour, corners.map(|[right, up]| [x + side * right, y + side * up]));
    }

    pub(crate) fn disc(&mut self, colour: Colour, centre: Point, radius: f64) {
        let corner = |index| towards(centre, TAU * f64::from(index) / f64::from(CIRCLE_CORNERS), radius);
        self.polygon(colour, (0..CIRCLE_CORNERS).map(corner));
    }

    pub(crate) fn bar(&mut self, colour: Colour, [from, to]: [Point; 2], width: f64) {
        let across = libm::atan2(from[0] - to[0], to[1] - from[1]);
        let corners = [(from, -0.5), (from, 0.5), (to, 0.5), (to, -0.5)];
        self.polygon(colour, corners.map(|(end, side)| towards(end, across, side * width)));
    }

    /// Draws a bar with round ends, pinned at the first.
    pub(crate) fn link(&mut self, colour: Colour, ends: [Point; 2], width: f64) {
        self.bar(colour, ends, width);
        ends.into_iter().for_each(|end| self.disc(colour, end, width / 2.0));
        self.disc(INK, ends[0], width / 4.0);
    }

    /// Draws a pole with a pennant, which stands on the given point.
    pub(crate) fn flag(&mut self, pole: Colour, [x, y]: Point, height: f64) {
        self.bar(pole, [[x, y], [x, y + height]], height / 25.0);
        let pennant = [[0.0, 1.0], [0.5, 0.85], [0.0, 0.7]];
        self.polygon(ORANGE, pennant.map(|[right, up]| [x + right * height, y + up * height]));
    }
}

/// Returns the point at this distance and angle from another. The angle is anticlockwise from the x axis.
pub(crate) fn towards([x, y]: Point, angle: f64, distance: f64) -> Point {
    let (sin, cos) = libm::sincos(angle);
    [x + distance * cos, y + distance * sin]
}
