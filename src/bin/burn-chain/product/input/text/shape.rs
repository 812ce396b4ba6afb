//! Noticing that a list is really in columns, which would be interleaved if every cell were taken.

/// Lines whose words have only spaces between them are judged by the first this many.
const JUDGED_LINES: u64 = 64;
const ADVICE: &str = "pass --column NUMBER, or --flatten if every cell is an index";

/// What is known of a list's lines. Those with no index are not counted.
#[derive(Default)]
pub struct Shape {
    /// Whether the header has several words.
    has_headings: bool,
    lines: u64,
    /// The latest line with a delimiter between two indices, and that delimiter.
    delimited: Option<(u64, u8)>,
    /// How many lines have several indices, and the most that one has.
    wide_lines: u64,
    widest: u64,
    /// How many indices the lines have in all.
    indices: u64,
    /// The first entry of the latest line, and how many lines start one above the line before.
    start: u32,
    rises: u64,
}

impl Shape {
    pub fn under(headings: usize) -> Self {
        Self { has_headings: headings > 1, ..Self::default() }
    }

    /// Notes a tab, comma or semicolon between two indices.
    pub fn delimiter(&mut self, line: u64, delimiter: u8) {
        self.delimited = Some((line, delimiter));
    }

    /// Notes a line that has `width` indices, of which `start` is the first.
    #[inline]
    pub fn line(&mut self, width: u64, start: u32) -> Result<(), String> {
        self.lines += 1;
        if let Some((line, delimiter)) = self.delimited.filter(|_| self.lines > 1) {
            let comma = if delimiter == b',' { ", or a decimal comma" } else { "" };
            return Err(format!(
                "line {line} has several cells{comma}, and is not the only row; {ADVICE}"
            ));
        }
        if self.lines > JUDGED_LINES {
            return Ok(());
        }
        self.wide_lines += u64::from(width > 1);
        self.widest = self.widest.max(width);
        self.indices += width;
        self.rises += u64::from(self.lines > 1 && start.checked_sub(1) == Some(self.start));
        self.start = start;
        if self.lines == JUDGED_LINES { self.judge() } else { Ok(()) }
    }

    /// Refuses lines of pairs, lines that are numbered, lines that all have as many indices, and wide lines under
    /// several headings, some of which may have lost an empty cell. Other lines are a list that was wrapped.
    pub fn judge(&self) -> Result<(), String> {
        let lines = self.lines.min(JUDGED_LINES);
        if self.wide_lines > 1 && self.widest == 2 {
            return Err(format!("its lines have two columns; {ADVICE}"));
        }
        if self.wide_lines > 2 && self.rises + 1 == lines {
            return Err(format!("its first column numbers the lines; {ADVICE}"));
        }
        let is_even = self.indices == self.widest * lines;
        if self.wide_lines > 1 && (is_even || self.has_headings) {
            return Err(format!("its lines have {} columns; {ADVICE}", self.widest));
        }
        Ok(())
    }
}
