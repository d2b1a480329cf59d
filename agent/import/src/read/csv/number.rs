//! Reads numbers with a decimal point or a decimal comma, and notices when a file leaves open which it uses.

use crate::read::{DecimalMark, quoted};

const MISSING: &[&str] = &["", "-", "null", "nan", "na", "n/a", "#n/a", "none", "undefined"];

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// What a file has shown about one of the two marks.
#[derive(Default)]
struct Evidence {
    /// It stood where only a decimal mark can.
    is_decimal: bool,
    /// The first number, and its line, in which it may as well set off thousands.
    doubt: Option<(String, usize)>,
}

pub(super) struct Numbers {
    given: Option<DecimalMark>,
    point: Evidence,
    comma: Evidence,
}

impl Numbers {
    pub(super) fn new(given: Option<DecimalMark>) -> Self {
        Self { given, point: Evidence::default(), comma: Evidence::default() }
    }

    /// What [`Numbers::read`] gives for a cell of a few bare digits and a point, which nearly all are; else none.
    pub(super) fn read_plain(&mut self, cell: &[u8]) -> Option<f64> {
        const TENS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
        if cell.len() > TENS.len() || self.given == Some(DecimalMark::Comma) || !cell.first()?.is_ascii_digit() {
            return None;
        }
        let (mut digits, mut point) = (0, None);
        for (at, &byte) in cell.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
                b'.' if point.is_none() => point = Some(at),
                _ => return None,
            }
        }
        let decimals = point.map_or(0, |point| cell.len() - 1 - point);
        let may_be_news = !self.point.is_decimal || self.point.doubt.is_none() && cell[0] != b'0' && decimals == 3;
        // Both numbers are exact, so their quotient is rounded as a parser would round it.
        (point.is_none() || !may_be_news).then(|| digits as f64 / TENS[decimals])
    }

    /// The finite number in a cell, NaN if it is marked as missing, or none if it holds something else.
    pub(super) fn read(&mut self, cell: &str, line: usize) -> Option<f64> {
        let plain = if self.given == Some(DecimalMark::Comma) { None } else { cell.parse::<f64>().ok() };
        match plain {
            Some(number) if number.is_finite() => {
                if !self.point.is_decimal || self.point.doubt.is_none() {
                    self.point.weigh(cell, '.', line);
                }
                Some(number)
            }
            _ if is_missing(cell) => Some(f64::NAN),
            _ => self.with_commas(cell, line).filter(|number| number.is_finite()),
        }
    }

    fn with_commas(&mut self, cell: &str, line: usize) -> Option<f64> {
        let is_last = cell.rfind(',') > cell.rfind('.') && cell.matches(',').count() == 1;
        let is_grouped = cell.matches('.').count() > 1;
        let is_comma = self.given.map_or(is_last || is_grouped, |mark| mark == DecimalMark::Comma);
        let (mark, grouping, evidence) =
            if is_comma { (',', '.', &mut self.comma) } else { ('.', ',', &mut self.point) };
        let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, "0"));
        let groups = || whole.split([grouping, ' ', '\u{a0}', '\u{202f}']);
        if groups().skip(1).any(|group| group.len() != 3) || groups().count() > 1 && whole.starts_with('0') {
            return None;
        }
        let number = format!("{}.{fraction}", groups().collect::<String>()).parse().ok()?;
        evidence.weigh(cell, mark, line);
        Some(number)
    }

    /// Refuses a file in which a mark that was taken as decimal may have set off thousands.
    pub(super) fn check(&self, separator: u8) -> Result<(), String> {
        // Spreadsheets separate cells with semicolons where the comma is the decimal mark.
        let comma_is_sure = !self.point.is_decimal && (self.comma.is_decimal || separator == b';');
        let point_is_sure = !self.comma.is_decimal && self.comma.doubt.is_none();
        let doubt = self.comma.doubt.as_ref().filter(|_| !comma_is_sure);
        match doubt.or(self.point.doubt.as_ref().filter(|_| !point_is_sure)) {
            Some((cell, line)) if self.given.is_none() => Err(format!(
                "line {line}: {} may be a fraction or thousands; give --decimal point or comma",
                quoted(cell)
            )),
            _ => Ok(()),
        }
    }
}

impl Evidence {
    fn weigh(&mut self, cell: &str, mark: char, line: usize) {
        let Some((whole, fraction)) = cell.split_once(mark) else { return };
        let is_doubtful = fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with(['0', '-']);
        if !is_doubtful || fraction.contains(['e', 'E']) {
            self.is_decimal = true;
        } else if self.doubt.is_none() {
            self.doubt = Some((cell.into(), line));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str], separator: u8, given: Option<DecimalMark>) -> Result<Vec<Option<f64>>, String> {
        let mut numbers = Numbers::new(given);
        let values = cells.iter().map(|cell| numbers.read(cell, 2)).collect();
        numbers.check(separator).map(|()| values)
    }

    #[test]
    fn either_mark_is_read_with_or_without_groups() {
        let expected = Ok(vec![Some(2.5), Some(1234.5), Some(1_234_567.0), None, None]);
        assert_eq!(read(&["2.5", "1,234.5", "1,234,567", "inf", "1,2,3"], b',', None), expected);
        assert_eq!(read(&["2,5", "1.234,5", "1.234.567", "about 2,5", "1.2.3"], b';', None), expected);
    }

    #[test]
    fn the_short_cut_gives_what_the_parser_gives() {
        let mut numbers = Numbers::new(None);
        numbers.read("0.5", 2);
        for seed in 1..50_000u64 {
            let digits = (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) % 10u64.pow(1 + (seed % 14) as u32)).to_string();
            let (whole, fraction) = digits.split_at(1 + seed as usize % digits.len());
            let cell = format!("{whole}.{fraction}");
            let plain = numbers.read_plain(cell.as_bytes());
            assert!(plain == cell.parse().ok() || plain.is_none() && fraction.len() == 3, "{cell}");
        }
        assert_eq!(["", ".", "1.2.3", "-1", "1e3", " 1"].map(|cell| numbers.read_plain(cell.as_bytes())), [None; 6]);
    }

    #[test]
    fn three_digits_after_a_mark_need_evidence() {
        assert_eq!(read(&["1,234", "0,5"], b'\t', None), Ok(vec![Some(1.234), Some(0.5)]));
        assert_eq!(read(&["1,234"], b';', None), Ok(vec![Some(1.234)]));
        for cells in [["1,234", "7"], ["1,234", "0.5"], ["1.234", "0,5"]] {
            assert!(read(&cells, b',', None).unwrap_err().contains("--decimal"), "{cells:?}");
        }
        assert_eq!(read(&["1,234"], b',', Some(DecimalMark::Point)), Ok(vec![Some(1234.0)]));
        assert_eq!(read(&["1.234"], b',', Some(DecimalMark::Comma)), Ok(vec![Some(1234.0)]));
    }
}
