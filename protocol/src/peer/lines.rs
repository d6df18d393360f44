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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_give_the_same_lines_however_they_arrive_and_in_bounded_memory() {
        for seed in 0..3000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let bytes = Vec::from_iter((0..random.usize(..200)).map(|_| b"\n\r{a\xff\0"[random.usize(..6)]));
            let (limit, chunk_size) = (random.usize(1..40), random.usize(1..20));
            let fits = |line: &&[u8]| line.strip_suffix(b"\n").unwrap_or(line).len() <= limit;
            let written = Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n'));
            let mut expected =
                Vec::from_iter(written.iter().copied().take_while(fits).map(|it| Line::Whole(it.into())));
            expected.extend((expected.len() < written.len()).then_some(Line::TooLong));

            let (mut lines, mut buffer, mut read) = (Lines::new(limit), BytesMut::new(), Vec::new());
            for chunk in bytes.chunks(chunk_size).map(Some).chain([None]) {
                buffer.extend_from_slice(chunk.unwrap_or_default());
                let decode = if chunk.is_some() { Lines::decode } else { Lines::decode_eof };
                while read.last() != Some(&Line::TooLong)
                    && let Some(line) = decode(&mut lines, &mut buffer).unwrap()
                {
                    read.push(line);
                }
                assert!(buffer.len() <= limit || read.last() == Some(&Line::TooLong), "seed {seed}");
            }
            assert_eq!(read, expected, "seed {seed}");
        }
    }
}
