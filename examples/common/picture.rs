//! Pictures of temperatures.

use std::error::Error;
use std::path::Path;
use symheap::ndarray::Array2;

/// Writes a PNG file in which 0 is black, and the highest value white.
pub fn save(values: &Array2<f64>, path: &Path) -> Result<(), Box<dyn Error>> {
    let highest = values.fold(f64::MIN_POSITIVE, |highest, &value| highest.max(value));
    let colour = |value: &f64| {
        [0.0, 1.0, 2.0].map(|channel| ((3.0 * value / highest - channel) * 255.0) as u8)
    };
    let (pixels, mut bytes) = (Vec::from_iter(values.iter().flat_map(colour)), Vec::new());
    let mut encoder = png::Encoder::new(&mut bytes, values.ncols() as u32, values.nrows() as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&pixels)?;
    std::fs::write(path, bytes)
        .map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}
