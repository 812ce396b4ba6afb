//! `--spectrum`: the Lyapunov exponents of a chain, in place of its product.

use std::io::{self, Write};
use std::time::Instant;

use burn::backend::Flex;
use burn::tensor::{DType, Tensor, TensorData};
use burn_chain::{Chain, Factored};
use indicatif::HumanCount;

use super::input::{Matrices, Piece, Watch};
use super::options::Options;
use super::peers::Place;
use super::setup::Inputs;
use super::stream::upload;
use super::{output, report};
use crate::{Result, progress};

/// Computes the exponents on the CPU, and writes them from the largest.
pub fn run(options: &Options) -> Result<()> {
    if options.out.as_ref().is_some_and(|out| !out.plain) {
        return Err("--spectrum writes an array, so --out must name a .npy file".into());
    }
    let Inputs { mut input, table, watches, complex, .. } = Inputs::open(options, Place::ALONE)?;
    let device = Default::default();
    let table = table.map(Matrices::read_all).transpose()?.map(|all| upload::<Flex>(all, &device));

    let (began, bar) = (Instant::now(), progress::bar(input.length)?);
    let (mut product, mut factors) = (None::<Factored<Flex, 2>>, 0);
    while let Some(piece) = input.next(u64::MAX)? {
        factors += piece.len();
        bar.inc(piece.len());
        let chain = match piece {
            Piece::Factors(stack) => Chain::new(upload(stack, &device)),
            Piece::Indices(indices) => {
                let indices = TensorData::from(&indices[..]);
                let table = table.clone().expect("indices come with a table");
                Chain::indexed(table, Tensor::<_, 1, _>::from_data(indices, (&device, DType::U32)))
            }
        };
        let chain = chain.side(options.side.into());
        product = Some(match product {
            Some(earlier) => chain.factored_from(&earlier)?,
            None => chain.factored()?,
        });
    }
    bar.finish_and_clear();
    watches.iter().try_for_each(Watch::check)?;
    let name = &input.name;
    let product = product.ok_or(format!("{name}: it holds no factors, so it has no exponents"))?;

    report("factors", &HumanCount(factors).to_string());
    report("seconds", &format!("{:.3}", began.elapsed().as_secs_f64()));
    // A complex matrix's real form has each of its singular values twice.
    let repeats = 1 + usize::from(complex);
    report("log|det|", &format!("{:?}", product.log_det()[0].1 / repeats as f64));
    let logs = product.log_singular_values().into_iter().step_by(repeats);
    let exponents: Vec<_> = logs.map(|log| log / factors as f64).collect();
    let lines: String = exponents.iter().map(|exponent| format!("{exponent:?}\n")).collect();
    io::stdout().write_all(lines.as_bytes())?;
    options.out.as_ref().map_or(Ok(()), |out| output::write_list(&exponents, out))
}
