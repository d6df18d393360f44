//! Splits a byte stream into lines of bounded length.

use bytes::BytesMut;
use tokio_util::codec::Decoder;

pub struct Lines {
    max_bytes: usize,
    /// How much of the buffer is known to hold no newline, so that a long line is searched once.
    searched: usize,
}

/// An over-long line is an item, not an error, to tell it from a failure of the pipe.
#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(BytesMut),
    TooLong,
}

impl Lines {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, searched: 0 }
    }
}

impl Decoder for Lines {
    type Item = Line;
    type Error = std::io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Line>> {
        let end = memchr::memchr(b'\n', &buffer[self.searched..]).map(|offset| self.searched + offset);
        if end.unwrap_or(buffer.len()) > self.max_bytes {
            return Ok(Some(Line::TooLong));
        }
        self.searched = if end.is_some() { 0 } else { buffer.len() };
        Ok(end.map(|end| Line::Whole(buffer.split_to(end + 1))))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> std::io::Result<Option<Line>> {
        let line = self.decode(buffer)?;
        self.searched = 0;
        Ok(line.or_else(|| (!buffer.is_empty()).then(|| Line::Whole(buffer.split()))))
    }
}
