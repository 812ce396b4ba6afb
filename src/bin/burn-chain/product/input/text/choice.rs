//! Choosing the column of indices. Each choice comes with the columns that may hold other values.

use std::ops::Range;

use super::cell;
use super::head::Head;
use crate::Result;

/// A message lists at most this many columns.
const MOST_LISTED: usize = 12;

/// The column with a heading, in the same case if one is so and else in any, and all headed columns.
pub fn headed(head: &Head, name: &str) -> Result<(usize, Range<usize>)> {
    let Some(headings) = &head.headings else {
        let advice = "pass the column's number, or --header if the first line is one";
        return Err(format!("it has no header to find `{name}` in; {advice}").into());
    };
    let is_exact = headings.iter().any(|heading| heading == name);
    let matches = |&at: &usize| {
        headings[at] == name || (!is_exact && headings[at].to_lowercase() == name.to_lowercase())
    };
    let fault = match (0..headings.len()).filter(matches).collect::<Vec<_>>()[..] {
        [position] => return Ok((position, 0..headings.len())),
        [] => "no column",
        _ => "several columns",
    };
    let all = listed(headings);
    Err(format!("it has {fault} named `{name}`; pass --column with one of {all}").into())
}

/// The one column that has a heading or a value, and the row labels if there are any. They are a
/// first column with no heading.
pub fn only_column(head: &Head) -> Result<(usize, Range<usize>)> {
    let cells = head.headings.as_ref().unwrap_or(&head.first);
    match (0..cells.len()).filter(|&at| !cells[at].is_empty()).collect::<Vec<_>>()[..] {
        [position] => Ok((position, 0..usize::from(head.headings.is_some() && position > 0))),
        _ => Err(format!(
            "it has several columns: {}; pass --column NAME or --column NUMBER, or --flatten if \
             every cell is an index",
            listed(cells)
        )
        .into()),
    }
}

fn listed(headings: &[String]) -> String {
    let each = headings.iter().zip(1..).map(|(name, at)| format!("{at} {}", cell::shown(name)));
    let more = (headings.len() > MOST_LISTED).then(|| "…".into());
    each.take(MOST_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}
