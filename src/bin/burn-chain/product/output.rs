//! Writing the result, and never losing it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use npyz::WriterBuilder;
use npyz::num_complex::Complex;

use super::atomic;
use super::float::Float;
use super::outcome::Outcome;
use crate::{Result, spelling};

/// The file that `--out` names.
#[derive(Clone)]
pub struct Destination {
    pub path: PathBuf,
    /// Whether it takes the plain product as .npy, and not the `Partial` as JSON.
    pub plain: bool,
}

impl Destination {
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        PathBufValueParser::new().try_map(|path| {
            match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
                Some("json") => Ok(Self { path, plain: false }),
                Some("npy") => Ok(Self { path, plain: true }),
                _ => Err("expected a name that ends in .json or .npy"),
            }
        })
    }
}

/// Writes the result, which as an array has `shape`. One that cannot go where it was asked for goes
/// elsewhere, and the error says where.
pub fn write(
    product: &Outcome,
    shape: &[u64],
    destination: Option<&Destination>,
    float: Float,
) -> Result<()> {
    let json = || serde_json::to_string(product).map(|json| json + "\n");
    let print = || -> Result<()> { Ok(io::stdout().write_all(json()?.as_bytes())?) };
    let Some(Destination { path, plain }) = destination else { return print() };
    let save = |path: &Path, contents: &[u8]| -> Result<()> {
        let Err(error) = atomic::write(path, contents) else { return Ok(()) };
        let failure = format!("cannot write {}: {error}", path.display());
        print().map_err(|error| format!("{failure}; nor standard output: {error}"))?;
        Err(format!("{failure}; the result is on standard output instead, as JSON").into())
    };
    if !plain {
        return save(path, json()?.as_bytes());
    }
    match values(product, float) {
        Ok(values) if float == Float::F64 => save(path, &array(product, shape, values)?),
        Ok(values) => {
            save(path, &array(product, shape, values.into_iter().map(|x| x as f32).collect())?)
        }
        Err(reason) => {
            let spare = spare_json(path);
            let refusal = format!("{} was not written: {reason}", path.display());
            save(&spare, json()?.as_bytes()).map_err(|error| format!("{refusal}; {error}"))?;
            let spare = spare.display();
            Err(format!("{refusal}; the result is in {spare}, as mantissas and exponents").into())
        }
    }
}

/// Writes some numbers as a .npy array.
pub fn write_list(values: &[f64], Destination { path, .. }: &Destination) -> Result<()> {
    let contents = npy(&[values.len() as u64], values.iter().copied())?;
    Ok(atomic::write(path, &contents)
        .map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}

/// The plain numbers, row-major, unless a row (a column, on the left) is outside the type's range.
/// An entry that is too small for the type, in a row that is not, rounds as the type does.
fn values(product: &Outcome, float: Float) -> std::result::Result<Vec<f64>, String> {
    let (least_exponent, overflows): (_, fn(f64) -> bool) = match float {
        Float::F32 => (f32::MIN_EXP, |x| (x as f32).is_infinite()),
        Float::F64 => (f64::MIN_EXP, f64::is_infinite),
    };
    let value = |((mantissa, own), exponent): ((f64, i64), i64)| {
        let value = libm::scalbn(mantissa, own.clamp(-1 << 16, 1 << 16) as i32);
        let fault = match mantissa.is_finite() {
            true if overflows(value) => "overflow",
            true if mantissa != 0.0 && exponent < least_exponent.into() => "underflow",
            _ => return Ok(value),
        };
        let float = spelling(float);
        Err(format!("the product would {fault} {float}, with entries near 2^{exponent}"))
    };
    product.numbers().into_iter().map(value).collect()
}

/// The product's plain numbers as a .npy file, in which those of a complex one are paired.
fn array<T: npyz::AutoSerialize + Copy>(
    product: &Outcome,
    shape: &[u64],
    values: Vec<T>,
) -> io::Result<Vec<u8>>
where
    Complex<T>: npyz::AutoSerialize,
{
    match product {
        Outcome::Real(_) => npy(shape, values),
        Outcome::Complex(_) => {
            npy(shape, values.as_chunks().0.iter().map(|&[re, im]| Complex { re, im }))
        }
    }
}

fn npy<T: npyz::AutoSerialize>(
    shape: &[u64],
    values: impl IntoIterator<Item = T>,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let options = npyz::WriteOptions::new().default_dtype().shape(shape);
    let mut writer = options.writer(&mut bytes).begin_nd()?;
    writer.extend(values)?;
    writer.finish()?;
    Ok(bytes)
}

/// `R.json` for `R.npy`, or else the first of `R.1.json`, `R.2.json` and so on that is free.
fn spare_json(path: &Path) -> PathBuf {
    let mut spare = path.with_extension("json");
    let mut number = 0;
    while spare.exists() {
        number += 1;
        spare = path.with_extension(format!("{number}.json"));
    }
    spare
}
