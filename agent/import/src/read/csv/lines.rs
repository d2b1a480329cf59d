//! Ends every line with one `\n`, because the CSV parser counts only those, and messages name lines by number.

use std::io::{self, Read};

struct Lines<R> {
    input: R,
    after_return: bool,
}

pub(super) fn plain_lines(input: impl Read) -> impl Read {
    Lines { input, after_return: false }.chain(&b"\n"[..])
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.input.read(buffer)?;
            if length == 0 || !self.after_return && !buffer[..length].contains(&b'\r') {
                return Ok(length);
            }
            let mut kept = 0;
            for at in 0..length {
                let byte = buffer[at];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.after_return && byte == b'\n'));
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
