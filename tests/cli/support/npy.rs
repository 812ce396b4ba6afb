//! Writes .npy files, with no help from the library that reads them.

use half::f16;

/// An array in C order, with a header of version 1.
pub fn array(descr: &str, shape: &[usize], values: &[f64]) -> Vec<u8> {
    [header(1, descr, false, shape), entries(descr, values)].concat()
}

pub fn header(version: u8, descr: &str, fortran: bool, shape: &[usize]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    framed(
        version,
        &format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}"),
    )
}

/// A header with any text in it.
pub fn framed(version: u8, text: &str) -> Vec<u8> {
    let field = if version == 1 { 2 } else { 4 };
    let width = (8 + field + text.len() + 1).next_multiple_of(64) - 8 - field - 1;
    let text = format!("{text:width$}\n");
    [b"\x93NUMPY", &[version, 0][..], &text.len().to_le_bytes()[..field], text.as_bytes()].concat()
}

/// A complex type takes two values for each entry.
pub fn entries(descr: &str, values: &[f64]) -> Vec<u8> {
    let width: usize = descr[2..].parse().unwrap();
    if &descr[1..2] == "c" {
        return entries(&format!("{}f{}", &descr[..1], width / 2), values);
    }
    let mut bytes = Vec::new();
    for &value in values {
        let bits = match &descr[1..] {
            "f2" => f16::from_f64(value).to_bits().into(),
            "f4" => (value as f32).to_bits().into(),
            "f8" => value.to_bits(),
            _ => value as i64 as u64,
        };
        match &descr[..1] {
            ">" => bytes.extend_from_slice(&bits.to_be_bytes()[8 - width..]),
            _ => bytes.extend_from_slice(&bits.to_le_bytes()[..width]),
        }
    }
    bytes
}

/// A stack of square matrices in Fortran order.
pub fn fortran(values: &[f64], size: usize) -> Vec<f64> {
    let len = values.len() / (size * size);
    let entry = |at: usize| values[(at % len * size + at / len % size) * size + at / len / size];
    (0..values.len()).map(entry).collect()
}
