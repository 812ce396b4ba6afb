//! A matrix's power, and the product of a list of matrices, in f64.

use rayon::prelude::*;

use crate::inputs::Case;
use crate::picks::Picks;
use crate::probes::Part;
use crate::recurrence::{multiply, times};

/// The whole power, by squaring from the exponent's leading bit.
pub fn power(Case { workload, inputs }: &Case) -> Part {
    let mut power: Vec<f64> = inputs.table.iter().map(|&entry| entry.into()).collect();
    for bit in (0..workload.len.ilog2()).rev() {
        power = times(&power, &power, workload.size);
        if (workload.len >> bit) & 1 == 1 {
            power = times(&power, &inputs.table, workload.size);
        }
    }
    Part::whole(power)
}

/// The picked rows of the product, each from a unit vector.
pub fn product(Case { workload, inputs }: &Case) -> Part {
    let factors = inputs.list(workload);
    let row = |&first: &usize| {
        let unit = (0..workload.sides[0]).map(|column| f64::from(column == first)).collect();
        factors.iter().fold(unit, |row: Vec<f64>, &(factor, [_, columns])| {
            let mut next = vec![0.0; columns];
            multiply(&row, factor, &mut next);
            next
        })
    };
    Part::whole(Picks::all(workload)[0].rows.par_iter().flat_map_iter(row).collect())
}
