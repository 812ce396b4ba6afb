//! The stored form of a `Partial`, which is what `--out` and checkpoints hold.

use burn_chain::{Partial, Side};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::Random;

const VERSION_1: &str = include_str!("fixtures/partial-1.json");
/// The same value in MessagePack, which stands for the binary formats.
const VERSION_1_BINARY: &[u8] = include_bytes!("fixtures/partial-1.msgpack");
/// [[2^1000, 2^-1000], [0, 2^-1000]], whose checksum was found apart from the library.
const VERSION_2: &str = include_str!("fixtures/partial-2.json");
/// The column (3, 2^-1074) before any factor, whose checksum was found apart from the library.
const VECTOR: &str = include_str!("fixtures/partial-2-vector.json");

fn bits(partial: &Partial) -> Vec<u64> {
    partial.mantissa().iter().map(|value| value.to_bits()).collect()
}

/// A value after a round trip through text, a positional binary format, and one that names fields.
fn copies(partial: &Partial) -> [Partial; 3] {
    [
        serde_json::from_str(&serde_json::to_string(partial).unwrap()).unwrap(),
        rmp_serde::from_slice(&rmp_serde::to_vec(partial).unwrap()).unwrap(),
        rmp_serde::from_slice(&rmp_serde::to_vec_named(partial).unwrap()).unwrap(),
    ]
}

#[track_caller]
fn assert_refused(stored: &str, field: &str, value: Value, message: &str) {
    let mut stored: Value = serde_json::from_str(stored).unwrap();
    *stored.pointer_mut(field).unwrap() = value;
    let error = serde_json::from_value::<Partial>(stored).unwrap_err().to_string();
    assert!(error.contains(message), "{field}: {error}");
}

#[test]
fn version_1_is_read_bit_for_bit() {
    let from_text: Partial = serde_json::from_str(VERSION_1).unwrap();
    let rewritten = copies(&from_text);
    let read = [from_text, rmp_serde::from_slice(VERSION_1_BINARY).unwrap()];
    for partial in read.into_iter().chain(rewritten) {
        assert_eq!((partial.side(), partial.size(), partial.factors()), (Side::Left, 3, u64::MAX));
        assert_eq!(partial.exponents(), [i64::MIN, i64::MAX, 0]);
        let expected = [
            [1.0 - f64::EPSILON / 2.0, -0.5, f64::INFINITY],
            [f64::from_bits(1), 0.1, f64::NEG_INFINITY],
            [-0.0, 0.0, f64::from_bits(0xfff8_0000_0000_0abc)],
        ];
        let expected = expected.as_flattened().iter().map(|x| x.to_bits()).collect::<Vec<_>>();
        assert_eq!(bits(&partial), expected);
        assert_eq!(serde_json::to_value(&partial).unwrap()["dtype"], "unknown");
    }
}

/// A reader that took a field too many would take it from the next value.
#[test]
fn version_1_is_read_from_among_other_values() {
    let list = [&[0x93], VERSION_1_BINARY, VERSION_1_BINARY, &[7]].concat();
    let (first, second, last): (Partial, Partial, u8) = rmp_serde::from_slice(&list).unwrap();
    assert_eq!((bits(&first), last), (bits(&second), 7));
}

#[test]
fn version_2_is_read_and_written_bit_for_bit() {
    let partial: Partial = serde_json::from_str(VERSION_2).unwrap();
    assert_eq!(partial.entries(), [(0.5, 1001), (0.5, -999), (0.0, 0), (0.5, -999)]);
    assert_eq!(
        (partial.mantissa(), partial.exponents()),
        (&[0.5, 0., 0., 0.5][..], &[1001, -999][..])
    );
    for copy in copies(&partial) {
        assert_eq!(serde_json::to_string(&copy).unwrap(), VERSION_2.trim_end());
    }

    let (half, checksum) = (0.5f64.to_bits(), 3_360_693_228_u32);
    let (mantissa, imaginary, faint) = ([half, 0, 0, half], [0; 0], [(1, half, -999)]);
    let fields =
        (2, "right", 2, 1001, mantissa, [1001, -999], checksum, 2, "f32", imaginary, faint);
    assert_eq!(rmp_serde::to_vec(&partial).unwrap(), rmp_serde::to_vec(&fields).unwrap());
}

#[test]
fn a_vector_is_read_and_written_bit_for_bit() {
    let vector: Partial = serde_json::from_str(VECTOR).unwrap();
    assert_eq!((vector.size(), vector.entries()), (2, vec![(0.75, 2), (0.5, -1073)]));
    for copy in copies(&vector) {
        assert_eq!(serde_json::to_string(&copy).unwrap(), VECTOR.trim_end());
    }
    assert_refused(VECTOR, "/rows", json!(2), "size² mantissas");
    assert_refused(VECTOR, "/mantissa/0", json!("0.25"), "outside [0.5, 1)");
    assert_refused(VECTOR, "/mantissa/0", json!("0.5"), "does not match its checksum");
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
        ("/version", json!(3), "format version 3"),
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
        assert_refused(VERSION_1, field, value, message);
    }
}

#[test]
fn version_2_is_refused_if_damaged_or_of_a_later_kind() {
    let binary = rmp_serde::to_vec(&serde_json::from_str::<Partial>(VERSION_2).unwrap()).unwrap();
    for end in 0..binary.len() {
        assert!(rmp_serde::from_slice::<Partial>(&binary[..end]).is_err(), "{end} bytes");
    }
    for (field, value, message) in [
        ("/rows", json!(3), "has `rows` 3, expected 2"),
        ("/rows", json!(1), "for a vector size mantissas and one exponent"),
        ("/imaginary", json!(["0.5", "0.0", "0.0", "0.0"]), "has an `imaginary` part"),
        ("/dtype", json!("f128"), "has `dtype` \"f128\""),
        ("/faint/0/0", json!(0), "its faint entries"),
        ("/faint/0/0", json!(u64::MAX), "its faint entries"),
        ("/faint/0/1", json!("0.25"), "its faint entries"),
        ("/faint/0/2", json!(i64::MAX), "its faint entries"),
        ("/faint", json!([[1, "0.5", -999], [1, "0.5", -999]]), "its faint entries"),
        ("/version", json!(1), "does not match its checksum"),
        ("/dtype", json!("f64"), "does not match its checksum"),
        ("/faint", json!([]), "does not match its checksum"),
        ("/faint/0/1", json!("0.75"), "does not match its checksum"),
        ("/faint/0/2", json!(-998), "does not match its checksum"),
    ] {
        assert_refused(VERSION_2, field, value, message);
    }
}
