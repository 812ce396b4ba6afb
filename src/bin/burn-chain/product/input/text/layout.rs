//! The flags that say where in a text file the indices are, and how they are written.

use std::str::FromStr;

use clap::Args;

#[derive(Args, Default, PartialEq)]
pub struct Layout {
    /// The column of a text file that holds the indices: its heading, or its number from 1
    #[arg(long, value_name = "NAME|NUMBER", conflicts_with = "factors")]
    pub column: Option<ColumnName>,

    /// Take every cell of a text file as an index, row by row
    #[arg(long, conflicts_with_all = ["factors", "column"])]
    pub flatten: bool,

    /// The text starts with a header, even if that looks like indices
    #[arg(long, conflicts_with = "factors")]
    pub header: bool,

    /// The text has no header
    #[arg(long, conflicts_with_all = ["factors", "header"])]
    pub no_header: bool,

    /// The text has no thousands separators, so 1.000 is 1
    #[arg(long, conflicts_with = "factors")]
    pub no_thousands: bool,
}

/// What `--column` names.
#[derive(Clone, PartialEq)]
pub enum ColumnName {
    Heading(String),
    /// From 0.
    Position(usize),
}

impl FromStr for ColumnName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<usize>() {
            Ok(0) => Err("columns count from 1"),
            Ok(number) => Ok(Self::Position(number - 1)),
            Err(_) => Ok(Self::Heading(text.trim().into())),
        }
    }
}
