//! Pictures, within what every provider takes.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use selvedge_core::{Result, invalid, types::Image};

pub(crate) const MAX_IMAGE_BYTES: usize = 20 << 20;
/// Anthropic's limits, which are the strictest: on a side, and 5 MB as base64.
const MAX_SENT_PIXELS: u32 = 2000;
const MAX_SENT_BYTES: usize = 3_700_000;
const FORMATS: [ImageFormat; 4] =
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];

fn type_of(bytes: &[u8]) -> Result<&'static str> {
    match image::guess_format(bytes) {
        Ok(format) if FORMATS.contains(&format) => Ok(format.to_mime_type()),
        _ => invalid("the picture is not a PNG, JPEG, GIF or WebP; convert it to one of these"),
    }
}

/// The picture as it is stored and sent.
pub(crate) fn fit(mut bytes: Vec<u8>) -> Result<(Image, Vec<u8>)> {
    type_of(&bytes)?;
    if bytes.len() > MAX_IMAGE_BYTES {
        return invalid(format!(
            "the picture is larger than {MAX_IMAGE_BYTES} bytes; scale it down"
        ));
    }
    let size = reader(&bytes).and_then(ImageReader::into_dimensions).unwrap_or_default();
    if size.0.max(size.1) > MAX_SENT_PIXELS || bytes.len() > MAX_SENT_BYTES {
        bytes = scaled(&bytes).or_else(|error| {
            invalid(format!("the picture cannot be scaled down ({error}); do that yourself"))
        })?;
    }
    Ok((Image::of(type_of(&bytes)?, &bytes), bytes))
}

fn reader(bytes: &[u8]) -> ImageResult<ImageReader<Cursor<&[u8]>>> {
    Ok(ImageReader::new(Cursor::new(bytes)).with_guessed_format()?)
}

fn scaled(bytes: &[u8]) -> ImageResult<Vec<u8>> {
    let mut decoder = reader(bytes)?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if picture.width().max(picture.height()) > MAX_SENT_PIXELS {
        picture = picture.thumbnail(MAX_SENT_PIXELS, MAX_SENT_PIXELS);
    }
    picture.apply_orientation(orientation);
    let mut encoded = Cursor::new(Vec::new());
    // PNG keeps a screenshot's text sharp, and JPEG keeps a photograph small.
    if image::guess_format(bytes)? != ImageFormat::Jpeg {
        picture.write_to(&mut encoded, ImageFormat::Png)?;
    }
    if !(1..=MAX_SENT_BYTES).contains(&encoded.get_ref().len()) {
        encoded = Cursor::default();
        picture.into_rgb8().write_to(&mut encoded, ImageFormat::Jpeg)?;
    }
    Ok(encoded.into_inner())
}
