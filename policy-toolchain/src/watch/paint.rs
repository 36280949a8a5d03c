//! Turns a scene into pixels.

use simulator::internal::{Raster, Scene};
use tiny_skia::{
    Color, FillRule, FilterQuality, IntSize, Paint, PathBuilder, Pixmap, PixmapPaint, Transform,
};

/// Paints the scene as large as fits in `bounds`, which are a width and a height.
pub fn paint(scene: &Scene, bounds: [u32; 2]) -> Pixmap {
    let [[left, bottom], [right, top]] = scene.corners;
    let scale = (f64::from(bounds[0]) / (right - left)).min(f64::from(bounds[1]) / (top - bottom));
    let [width, height] = [right - left, top - bottom].map(|length| ((length * scale + 1e-6) as u32).max(1));
    let mut pixmap = Pixmap::new(width, height).expect("neither size is zero");
    let colour = |[red, green, blue]: [u8; 3]| Color::from_rgba8(red, green, blue, u8::MAX);
    pixmap.fill(colour(scene.background));
    if let Some(raster) = &scene.raster {
        paint_raster(&mut pixmap, raster, scale as f32);
    }
    for (fill, points) in &scene.polygons {
        let mut outline = PathBuilder::new();
        let mut brush = Paint::default();
        for (index, [x, y]) in points.iter().enumerate() {
            let draw = if index == 0 { PathBuilder::move_to } else { PathBuilder::line_to };
            draw(&mut outline, ((x - left) * scale) as f32, ((top - y) * scale) as f32);
        }
        brush.set_color(colour(*fill));
        if let Some(outline) = outline.finish() {
            pixmap.fill_path(&outline, &brush, FillRule::Winding, Transform::identity(), None);
        }
    }
    pixmap
}

fn paint_raster(pixmap: &mut Pixmap, Raster { size: [width, height], pixels }: &Raster, scale: f32) {
    let opaque = pixels.as_chunks().0.iter().flat_map(|&[red, green, blue]| [red, green, blue, u8::MAX]);
    let size = IntSize::from_wh(*width, *height).expect("neither size is zero");
    let image = Pixmap::from_vec(opaque.collect(), size).expect("it has every pixel");
    // Enlarged pixels stay sharp, and thin lines survive shrinking.
    let quality = if scale < 1.0 { FilterQuality::Bicubic } else { FilterQuality::Nearest };
    let brush = PixmapPaint { quality, ..PixmapPaint::default() };
    pixmap.draw_pixmap(0, 0, image.as_ref(), &brush, Transform::from_scale(scale, scale), None);
}
