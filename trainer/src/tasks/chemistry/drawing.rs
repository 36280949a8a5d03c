//! Draws two causal graphs side by side.

use std::f64::consts::TAU;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use policy_toolchain::internal::figure::{COLOURS, FONT};
use simulator::tasks::chemistry::Edges;

const SIDE: u32 = 360;
// These sizes are in pixels.
const RING: f64 = 125.0;
const NODE: f64 = 18.0;
const BARB: [f64; 2] = [13.0, 5.0];

/// Returns the graphs as an SVG, under their titles. An edge that only one of them has is highlighted.
pub(super) fn draw_graphs(graphs @ [(_, left), (_, right)]: [(&str, &Edges); 2]) -> Result<String> {
    let mut svg = String::new();
    let objects = left.objects();
    let place = |object: usize| {
        let (sin, cos) = (TAU * object as f64 / objects as f64).sin_cos();
        [f64::from(SIDE) / 2.0 + RING * sin, f64::from(SIDE) / 2.0 - RING * cos - NODE]
    };
    let pixel = |[x, y]: [f64; 2]| (x.round() as i32, y.round() as i32);
    let whole = SVGBackend::with_string(&mut svg, (2 * SIDE, SIDE)).into_drawing_area();
    whole.fill(&WHITE)?;
    for ((title, edges), area) in graphs.into_iter().zip(whole.split_evenly((1, 2))) {
        let area = area.titled(title, (FONT, 22))?;
        for pair @ [parent, child] in edges.pairs() {
            let colour =
                if left.joins(parent, child) == right.joins(parent, child) { BLACK } else { COLOURS[3] };
            let [from, to] = pair.map(place);
            let (sin, cos) = (from[1] - to[1]).atan2(from[0] - to[0]).sin_cos();
            let at = |back: f64, aside: f64| {
                pixel([to[0] + back * cos - aside * sin, to[1] + back * sin + aside * cos])
            };
            area.draw(&PathElement::new([pixel(from), at(NODE + BARB[0], 0.0)], colour.stroke_width(2)))?;
            let head = [at(NODE, 0.0), at(NODE + BARB[0], BARB[1]), at(NODE + BARB[0], -BARB[1])];
            area.draw(&Polygon::new(head, colour.filled()))?;
        }
        let label = (FONT, 20).into_font().color(&WHITE).pos(Pos::new(HPos::Center, VPos::Center));
        for object in 0..objects {
            area.draw(&Circle::new(pixel(place(object)), NODE as i32, COLOURS[0].filled()))?;
            area.draw_text(&object.to_string(), &label, pixel(place(object)))?;
        }
    }
    whole.present()?;
    drop(whole);
    Ok(svg)
}
