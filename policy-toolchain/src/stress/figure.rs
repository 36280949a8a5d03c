//! Draws a stress test: for each key the return, and beneath it the survival rate.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Stress, Trial};
use crate::figure::FONT;
use crate::statistics::significant;

const PANEL: (u32, u32) = (380, 400);
const MAX_COLUMNS: usize = 4;
// These are from Okabe and Ito's palette, whose colours colour-blind readers can tell apart.
const RETURN: RGBColor = RGBColor(0, 114, 178);
const SURVIVAL: RGBColor = RGBColor(213, 94, 0);
const KEPT: RGBColor = RGBColor(0, 158, 115);

struct Panel<'a> {
    title: String,
    points: Vec<(f64, &'a Trial)>,
    /// The range that keeps the return is shaded.
    kept: [f64; 2],
}

/// One of a panel's two charts.
struct Quantity {
    name: &'static str,
    colour: RGBColor,
    range: Range<f64>,
    /// Gives a trial's value, and the ends of its interval.
    read: fn(&Trial) -> [f64; 3],
    /// A level line is drawn here.
    mark: Option<f64>,
}

impl Stress {
    /// Returns the figure as SVG. Bands show the intervals, and a shade the range that keeps the return.
    pub fn to_svg(&self) -> crate::Result<String> {
        Ok(self.draw(&self.panels())?)
    }

    /// Returns a separate SVG for each panel, so that a page can lay them out for its width.
    pub(super) fn draw_apart(&self) -> Result<Vec<String>> {
        self.panels().chunks(1).map(|panel| self.draw(panel)).collect()
    }

    fn panels(&self) -> Vec<Panel<'_>> {
        let alone = self.alone.iter().map(|sweep| Panel {
            title: sweep.key.replace(char::is_control, "?"),
            points: sweep.points.iter().map(|point| (point.value, &point.trial)).collect(),
            kept: sweep.kept,
        });
        let together = self.together.iter().map(|together| {
            let margins = together.margins.iter().map(|margin| (100.0 * margin.share, &margin.trial));
            let points: Vec<_> = [(0.0, &self.nominal)].into_iter().chain(margins).collect();
            let kept =
                points.iter().take_while(|(_, trial)| trial.is_kept).last().map_or(0.0, |(share, _)| *share);
            Panel { title: "together, % of the way to the corners".into(), points, kept: [0.0, kept] }
        });
        alone.chain(together).filter(|panel| !panel.points.is_empty()).collect()
    }

    fn draw(&self, panels: &[Panel]) -> Result<String> {
        let all = self.panels();
        let rows = panels.len().div_ceil(MAX_COLUMNS).max(1);
        let columns = panels.len().div_ceil(rows).max(1);
        let returns = all.iter().flat_map(|panel| &panel.points).flat_map(|(_, trial)| trial.return_interval);
        let quantities = [
            Quantity {
                name: "return",
                colour: RETURN,
                range: padded(returns.chain([self.least_kept_return])),
                read: |trial| [trial.mean_return, trial.return_interval[0], trial.return_interval[1]],
                mark: Some(self.least_kept_return),
            },
            Quantity {
                name: "survival, %",
                colour: SURVIVAL,
                range: padded([0.0, 100.0].into_iter()),
                read: |trial| {
                    [trial.survival, trial.survival_interval[0], trial.survival_interval[1]]
                        .map(|share| 100.0 * share)
                },
                mark: None,
            },
        ];
        let mut svg = String::new();
        {
            let size = (PANEL.0 * columns as u32, PANEL.1 * rows as u32);
            let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
            whole.fill(&WHITE)?;
            for (area, panel) in whole.split_evenly((rows, columns)).iter().zip(panels) {
                let charts = area.margin(12, 4, 0, 0).titled(&panel.title, (FONT, 17))?.split_evenly((2, 1));
                charts
                    .iter()
                    .zip(&quantities)
                    .try_for_each(|(area, quantity)| draw_chart(area, panel, quantity))?;
            }
        }
        Ok(svg)
    }
}

fn padded(values: impl Iterator<Item = f64> + Clone) -> Range<f64> {
    let [low, high] = [values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max)];
    let padding = if high > low { 0.04 * (high - low) } else { 1.0 };
    low - padding..high + padding
}

fn draw_chart(area: &DrawingArea<SVGBackend, Shift>, panel: &Panel, quantity: &Quantity) -> Result<()> {
    let Quantity { name, colour, range, read, mark } = quantity;
    let across = padded(panel.points.iter().map(|(value, _)| *value));
    let mut chart = ChartBuilder::on(area)
        .margin(6)
        .x_label_area_size(22)
        .y_label_area_size(58)
        .build_cartesian_2d(across.clone(), range.clone())?;
    let label = |value: &f64| (significant(*value, 4) + 0.0).to_string();
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh().x_labels(5).y_labels(5).x_label_formatter(&label).y_label_formatter(&label);
    mesh.y_desc(*name).label_style((FONT, 13)).draw()?;

    let shade = [(panel.kept[0], range.start), (panel.kept[1], range.end)];
    chart.draw_series([Rectangle::new(shade, KEPT.mix(0.15).filled())])?;
    chart.draw_series(
        mark.map(|level| PathElement::new([(across.start, level), (across.end, level)], KEPT)),
    )?;
    let line = |part: usize| panel.points.iter().map(move |(value, trial)| (*value, read(trial)[part]));
    chart.draw_series([Polygon::new(line(1).chain(line(2).rev()).collect::<Vec<_>>(), colour.mix(0.2))])?;
    chart.draw_series(LineSeries::new(line(0), colour.stroke_width(2)))?;
    chart.draw_series(line(0).map(|point| Circle::new(point, 2, colour.filled())))?;
    Ok(())
}
