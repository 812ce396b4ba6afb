//! The stored form of a `Partial`, which is what `--out` and checkpoints hold.

use burn_chain::{Partial, Side};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::Random;

const VERSION_1: &str = include_str!("fixtures/partial-1.json");
/// The same value in MessagePack, which stands for the binary formats.
const VERSION_1_BINARY: &[u8] = include_bytes!("fixtures/partial-1.msgpack");

fn bits(partial: &Partial) -> Vec<u64> {
    partial.mantissa().iter().map(|value| value.to_bits()).collect()
}

#[test]
fn version_1_is_read_and_written_bit_for_bit() {
    let from_text: Partial = serde_json::from_str(VERSION_1).unwrap();
    for partial in [from_text, rmp_serde::from_slice(VERSION_1_BINARY).unwrap()] {
        assert_eq!((partial.side(), partial.size(), partial.factors()), (Side::Left, 3, u64::MAX));
        assert_eq!(partial.exponents(), [i64::MIN, i64::MAX, 0]);
        let expected = [
            [1.0 - f64::EPSILON / 2.0, -0.5, f64::INFINITY],
            [f64::from_bits(1), 0.1, f64::NEG_INFINITY],
            [-0.0, 0.0, f64::from_bits(0xfff8_0000_0000_0abc)],
        ];
        let expected = expected.as_flattened().iter().map(|x| x.to_bits()).collect::<Vec<_>>();
        assert_eq!(bits(&partial), expected);
        assert_eq!(serde_json::to_string(&partial).unwrap(), VERSION_1.trim_end());
        assert_eq!(rmp_serde::to_vec(&partial).unwrap(), VERSION_1_BINARY);
    }
}

#[test]
fn any_bits_survive_text_and_binary() {
    let mut rng = Random::seed_from_u64(60);
    for _ in 0..200 {
        // A row that is not finite may hold anything else.
        let mut expected: Vec<u64> = (0..16).map(|_| rng.random()).collect();
        for row in expected.chunks_mut(4) {
            row[0] |= 0x7ff << 52;
            row[1] >>= 12;
        }
        let exponents: [i64; 4] = rng.random();
        let words = [&[0, 9], &expected[..], &exponents.map(i64::cast_unsigned)].concat();
        let bytes: Vec<_> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        let fields = (1, "right", 4, 9, &expected, exponents, crc32fast::hash(&bytes));
        let partial: Partial = rmp_serde::from_slice(&rmp_serde::to_vec(&fields).unwrap()).unwrap();
        let text = serde_json::to_string(&partial).unwrap();
        let back: Partial = serde_json::from_str(&text).unwrap();
        assert_eq!((bits(&back), back.exponents()), (expected, &exponents[..]), "{text}");
    }
}

#[test]
fn a_damaged_one_is_an_error() {
    for end in 0..VERSION_1.trim_end().len() {
        assert!(serde_json::from_str::<Partial>(&VERSION_1[..end]).is_err(), "{end} bytes");
    }
    for end in 0..VERSION_1_BINARY.len() {
        assert!(rmp_serde::from_slice::<Partial>(&VERSION_1_BINARY[..end]).is_err(), "{end} bytes");
    }
    for (field, value, message) in [
        ("/version", json!(2), "format version 2"),
        ("/side", json!("up"), "unknown variant"),
        ("/size", json!(1u64 << 32), "size² mantissas"),
        ("/factors", json!(0), "is not the identity"),
        ("/mantissa/0", json!("1.0"), "outside [0.5, 1)"),
        ("/mantissa/1", json!("0.25"), "outside [0.5, 1)"),
        ("/mantissa/4", json!("one"), "is not a number"),
        ("/mantissa/8", json!("NaN:3fe0000000000000"), "is not a number"),
        ("/exponents", json!([0, 0]), "2 exponents"),
        ("/factors", json!(7), "does not match its checksum"),
        ("/mantissa/4", json!("0.2"), "does not match its checksum"),
        ("/mantissa/4", json!("1e999"), "does not match its checksum"),
        ("/exponents/0", json!(5), "does not match its checksum"),
    ] {
        let mut stored: serde_json::Value = serde_json::from_str(VERSION_1).unwrap();
        *stored.pointer_mut(field).unwrap() = value;
        let error = serde_json::from_value::<Partial>(stored).unwrap_err().to_string();
        assert!(error.contains(message), "{field}: {error}");
    }
}
