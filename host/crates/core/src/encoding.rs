//! Text as editors and shells save it.

#[derive(Debug, thiserror::Error)]
pub enum EncodingError {
    #[error("invalid UTF-8")]
    Utf8 { line: u64 },
    #[error("invalid UTF-16")]
    Utf16,
}

/// UTF-8 or UTF-16, told apart as YAML says: by a byte-order mark, or by where the zeros are.
pub fn decode(bytes: &[u8]) -> Result<String, EncodingError> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| rest.is_empty()).ok_or(EncodingError::Utf16)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.into()).map_err(|error| {
            let breaks = memchr::memchr_iter(b'\n', &bytes[..error.utf8_error().valid_up_to()]).count();
            EncodingError::Utf8 { line: breaks as u64 + 1 }
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}
