//! Writes a figure as an SVG or a PNG file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::internal::OutputKind;
use policy_toolchain::internal::figure::{Axes, Panel, draw_together};
use resvg::{tiny_skia, usvg};

use crate::files::write_with_folders;

pub(crate) const MAX_PANELS: usize = 60;
const PNG_ZOOM: f32 = 1.5;

/// Returns the image format that a path's extension asks for.
pub(super) fn kind_of(path: &Path) -> Result<OutputKind> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("svg") => Ok(OutputKind::Svg),
        Some("png") => Ok(OutputKind::Png),
        _ => bail!("{} must end in .png or .svg", path.display()),
    }
}

pub(super) fn render(panels: &[Panel], axes: Axes, kind: OutputKind) -> Result<Vec<u8>> {
    ensure!(panels.len() <= MAX_PANELS, "{} environments are over the limit of {MAX_PANELS}", panels.len());
    let svg = draw_together(panels, axes)?;
    if matches!(kind, OutputKind::Png) { rasterize(&svg) } else { Ok(svg.into_bytes()) }
}

/// Writes a figure in the folder of a run or a sweep.
pub(crate) fn save(panels: &[Panel], axes: Axes, path: &Path) -> Result<()> {
    write_with_folders(path, &render(panels, axes, kind_of(path)?)?)
}

/// Renders an SVG as a PNG. The font is built in, so a machine with no fonts draws the same figure.
fn rasterize(svg: &str) -> Result<Vec<u8>> {
    let font = usvg::FontdbResolver::new(|| {
        let mut fonts = usvg::fontdb::Database::new();
        fonts.load_font_data(dejavu::sans::regular().to_vec());
        fonts.set_sans_serif_family("DejaVu Sans");
        fonts
    });
    let resolvers = usvg::Resolvers { font: &font, ..Default::default() };
    let tree = usvg::Tree::from_str(svg, &usvg::Options::default(), &resolvers)?;
    let [width, height] =
        [tree.size().width(), tree.size().height()].map(|length| (length * PNG_ZOOM) as u32);
    let mut pixmap = tiny_skia::Pixmap::new(width, height).context("the figure is empty")?;
    resvg::render(&tree, tiny_skia::Transform::from_scale(PNG_ZOOM, PNG_ZOOM), &mut pixmap.as_mut());
    Ok(pixmap.encode_png()?)
}
