//! Draws curves as SVG, for the reports and for the trainer's own figures.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use serde::Serialize;

const PANEL: (u32, u32) = (560, 380);
/// The height of a legend's row, as a fraction of the height that the curves take.
const LEGEND_ROW: f64 = 0.11;
/// The width of a legend beside the curves, as a fraction of their width.
const LEGEND_COLUMN: f64 = 0.3;
/// Every figure has this font.
pub const FONT: &str = "sans-serif";
/// This is Okabe and Ito's palette, whose colours colour-blind readers can tell apart.
pub const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// The axes and the layout that all panels of a figure share.
#[derive(Clone, Copy)]
pub struct Axes {
    /// This names the horizontal axis.
    pub time: &'static str,
    /// This names the vertical axis.
    pub quantity: &'static str,
    /// A row has at most this many panels.
    pub max_columns: usize,
    /// Whether the quantity runs from 0 to 1, which every panel then shows.
    pub is_share: bool,
    /// Whether the lines should coincide. The first is then broad and pale, so that it shows beneath the others.
    pub are_alike: bool,
}

impl Axes {
    /// Returns the axes of a learning curve.
    pub fn by_step(quantity: &'static str) -> Self {
        Self { time: "environment steps", quantity, max_columns: 3, is_share: false, are_alike: false }
    }
}

/// One chart of a figure.
pub struct Panel {
    /// This stands above the chart.
    pub title: String,
    /// Later lines are drawn over earlier ones.
    pub lines: Vec<Line>,
}

/// One curve of a panel.
pub struct Line {
    /// A line with no label is left out of the legend.
    pub label: Option<String>,
    /// The points are in the order of their steps.
    pub points: Vec<Point>,
}

/// One point of a line. Only learning curves are serialized, so the keys are those of returns.
#[derive(Serialize, Clone, Copy)]
pub struct Point {
    /// This is the place on the horizontal axis.
    pub steps: u64,
    /// The line passes through this value.
    #[serde(rename = "mean_return")]
    pub value: f64,
    /// The band around the line reaches this far.
    #[serde(rename = "std_return")]
    pub spread: f64,
}

impl Line {
    /// Returns a labelled line with no band.
    pub fn through(label: &str, points: impl IntoIterator<Item = (u64, f64)>) -> Self {
        let points = points.into_iter().map(|(steps, value)| Point { steps, value, spread: 0.0 });
        Self { label: Some(label.into()), points: points.collect() }
    }
}

impl Point {
    fn at(&self, spreads: f64) -> (f64, f64) {
        (self.steps as f64, self.value + spreads * self.spread)
    }
}

/// Returns a separate SVG for each panel.
pub fn draw_apart(panels: &[Panel], axes: Axes) -> Result<Vec<String>> {
    panels.chunks(1).map(|panel| draw(panel, panels, axes)).collect()
}

/// Returns one SVG with all the panels.
pub fn draw_together(panels: &[Panel], axes: Axes) -> Result<String> {
    draw(panels, panels, axes)
}

/// Draws `panels` as one SVG. They are a part of `all`, whose labels decide the colours.
fn draw(panels: &[Panel], all: &[Panel], axes: Axes) -> Result<String> {
    let rows = panels.len().div_ceil(axes.max_columns);
    let columns = panels.len().div_ceil(rows);
    let mut svg = String::new();
    // A label keeps its colour from panel to panel.
    let labels: BTreeSet<_> = all.iter().flat_map(|panel| &panel.lines).map(|line| &line.label).collect();
    let colour =
        |line: &Line| COLOURS[labels.range::<&Option<String>, _>(..&line.label).count() % COLOURS.len()];
    {
        let size = (PANEL.0 * columns as u32, PANEL.1 * rows as u32);
        let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        whole.fill(&WHITE)?;
        for (panel, area) in panels.iter().zip(whole.split_evenly((rows, columns))) {
            draw_panel(panel, axes, &area, colour)?;
        }
        whole.present()?;
    }
    Ok(svg)
}

fn draw_panel(
    panel: &Panel,
    axes: Axes,
    area: &DrawingArea<SVGBackend, Shift>,
    colour: impl Fn(&Line) -> RGBColor,
) -> Result<()> {
    let points = || panel.lines.iter().flat_map(|line| &line.points);
    let last_step = points().map(|point| point.steps).max().unwrap_or_default().max(1) as f64;
    // Leave room for the legend, beside the lines or below them.
    let (right, returns) = if axes.is_share {
        (last_step * (1.0 + LEGEND_COLUMN), span([0.0, 1.0].into_iter()))
    } else {
        let Range { start, end } = span(points().flat_map(|point| [point.at(-1.0).1, point.at(1.0).1]));
        let labels = panel.lines.iter().filter(|line| line.label.is_some()).count();
        (last_step, start - (end - start) * (LEGEND_ROW * labels as f64).min(1.0)..end)
    };
    let mut chart = ChartBuilder::on(area)
        .caption(printable(&panel.title), (FONT, 22))
        .margin(12)
        .margin_right(28)
        .x_label_area_size(44)
        .y_label_area_size(68)
        .build_cartesian_2d(0.0..right, returns)?;
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT).bold_line_style(BLACK.mix(0.1)).label_style((FONT, 15)).x_labels(6);
    mesh.x_label_formatter(&|&steps| abbreviated(steps)).y_label_formatter(&|&value| abbreviated(value));
    mesh.x_desc(axes.time).y_desc(axes.quantity).draw()?;
    for (index, line) in panel.lines.iter().enumerate() {
        let colour = colour(line);
        let stroke = match axes.are_alike && index == 0 {
            true => colour.mix(0.35).filled().stroke_width(7),
            false => colour.filled().stroke_width(2),
        };
        let edge = |spreads| line.points.iter().map(move |point| point.at(spreads));
        chart.draw_series([Polygon::new(
            edge(1.0).chain(edge(-1.0).rev()).collect::<Vec<_>>(),
            colour.mix(0.18),
        )])?;
        let dot = if line.points.len() == 1 { 3 } else { 0 };
        let drawn = chart.draw_series(LineSeries::new(edge(0.0), stroke).point_size(dot))?;
        if let Some(label) = &line.label {
            drawn.label(printable(label)).legend(move |(x, y)| {
                PathElement::new([(x, y), (x + 20, y)], stroke.stroke_width(stroke.stroke_width + 1))
            });
        }
    }
    if panel.lines.iter().any(|line| line.label.is_some()) {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::LowerRight)
            .label_font((FONT, 15))
            .background_style(WHITE.mix(0.8))
            .draw()?;
    }
    Ok(())
}

/// Returns an axis range that covers the values with a margin, and is never empty.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let ends = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (least, greatest) = ends.unwrap_or_default();
    let margin = (0.05 * (greatest - least)).max(1e-3 * greatest.abs()).max(1e-3);
    least - margin..greatest + margin
}

fn abbreviated(value: f64) -> String {
    match value.abs() {
        1e6.. => format!("{}M", (value / 1e6) as f32),
        1e4.. => format!("{}k", (value / 1e3) as f32),
        _ => ((value * 1e6).round() as f32 / 1e6 + 0.0).to_string(),
    }
}

/// Replaces control characters, which XML cannot hold even when they are escaped.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
