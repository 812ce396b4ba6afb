//! Noticing a thousands separator. It would make `1.000` the index 1, and `1,000` or `1 000` two indices.

const SEPARATORS: [&str; 7] = [".", ",", " ", "\u{a0}", "\u{202f}", "'", "’"];

/// The largest number that may have been written with one. A larger one is no index.
#[derive(Clone, Copy)]
pub struct Thousands(u64);

impl Thousands {
    pub fn new(entries: u64, is_ruled_out: bool) -> Self {
        Self(if is_ruled_out { 0 } else { entries })
    }

    /// Refuses a number and the three digits after it, if together they are an index too.
    pub fn check(self, high: u64, low: u64) -> Result<(), String> {
        let joined = high * 1000 + low;
        if !(1..1000).contains(&high) || joined > self.0 {
            return Ok(());
        }
        Err(format!(
            "may hold {joined} with a thousands separator; save the file without them, or pass \
             --no-thousands if it has none"
        ))
    }

    /// Refuses a cell or a line that is only a number, a separator and three digits, if together
    /// they are an index too.
    pub fn check_text(self, text: &[u8]) -> Result<(), String> {
        // Most cells are too short, and this keeps them quick.
        if text.len() < "1.000".len() {
            return Ok(());
        }
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (high, rest) = text.split_at(digits);
        let Some((mark, low)) = rest.split_last_chunk::<3>() else { return Ok(()) };
        if !SEPARATORS.iter().any(|separator| separator.as_bytes() == mark) {
            return Ok(());
        }
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u16>().ok();
        number(high).zip(number(low)).map_or(Ok(()), |(a, b)| self.check(a.into(), b.into()))
    }
}
