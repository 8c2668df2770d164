//! Turns text in another encoding into UTF-8.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding};

const STEP_BYTES: usize = 1 << 20;
/// Stands for bytes that the encoding lacks. It is not UTF-8 either, so the fault is found in its row.
const MALFORMED: u8 = 0xFF;

pub struct Decoded<R> {
    source: BufReader<R>,
    /// `None` once the source has ended.
    decoder: Option<Decoder>,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl<R: Read> Decoded<R> {
    pub fn new(source: R, encoding: &'static Encoding) -> Self {
        let (source, decoder) =
            (BufReader::with_capacity(STEP_BYTES, source), encoding.new_decoder_without_bom_handling());
        Self { source, decoder: Some(decoder), buffer: vec![0; STEP_BYTES + 1], unread: 0..0 }
    }
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.source.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut self.buffer[..STEP_BYTES], is_last);
            self.source.consume(read);
            self.buffer[written] = MALFORMED;
            self.unread = 0..written + usize::from(matches!(result, DecoderResult::Malformed(..)));
            if is_last && result == DecoderResult::InputEmpty {
                self.decoder = None;
            }
        }
        let count = (&self.buffer[self.unread.clone()]).read(target)?;
        self.unread.start += count;
        Ok(count)
    }
}
