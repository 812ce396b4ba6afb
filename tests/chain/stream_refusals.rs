//! Bad input to a stream is refused by name, and a refused push changes nothing.

use crate::prelude::*;

tests![
    a_bad_table,
    a_size_of_zero,
    a_size_too_large_for_the_device,
    indices_with_no_table,
    an_index_out_of_range,
    an_index_at_the_end_of_a_long_push,
    factors_of_another_shape,
    factors_of_another_type,
    a_type_that_the_device_lacks,
    factors_on_another_device,
    a_change_of_side,
    resuming_from_another_size_or_side,
    resuming_after_some_factors,
    a_start_of_another_size,
    a_start_of_another_type,
    a_start_on_another_device,
    a_start_after_some_factors,
    a_matrix_in_place_of_a_start,
];

/// A stream over A, B and C that holds A.
fn started(driver: &Driver) -> Stream {
    let mut stream = driver.indexed_stream(&abc(), Side::Right);
    stream.push_indices(&[0_u8]).unwrap();
    stream
}

/// Asserts that a stream holds only A, and goes on from there.
#[track_caller]
fn assert_unchanged(driver: &Driver, mut stream: Stream) {
    stream.push(driver.stack(&abc()[1..])).unwrap();
    let expected = reference::product(&abc(), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 3, &"after a refused push");
}

fn a_bad_table(driver: &Driver) {
    let empty = driver.table_stream(driver.shaped(&[], &[0, 2, 2]));
    assert_refused(empty, is!(EmptyTable), &["`table`", "empty"]);
    let oblong = driver.table_stream(driver.floats(vec![1.0; 24], &[4, 2, 3]));
    assert_refused(oblong, is!(NotSquare), &["`table`", "2×3"]);
    driver.assert_still_works();
}

fn a_size_of_zero(driver: &Driver) {
    assert_refused(driver.new_stream(0), is!(NotSquare), &["0×0", "1 or more"]);
    driver.assert_still_works();
}

fn a_size_too_large_for_the_device(driver: &Driver) {
    for size in [1 << 24, usize::MAX] {
        assert_refused(driver.new_stream(size), is!(TooLarge), &["too large", "bytes"]);
    }
    driver.assert_still_works();
}

fn indices_with_no_table(driver: &Driver) {
    let mut stream = driver.stream(2, Side::Right);
    stream.push(driver.stack(&abc()[..1])).unwrap();
    assert_refused(stream.push_indices(&[0_u8]), is!(NoTable), &["`indices`", "no table"]);
    assert_unchanged(driver, stream);
}

fn an_index_out_of_range(driver: &Driver) {
    let mut stream = started(driver);
    // All but the first would be in range if they were cut to 8 bits or made positive.
    let results = [
        (stream.push_indices(&[1_u8, 2, 3, 4]), "3"),
        (stream.push_indices(&[1_i8, 2, -1]), "-1"),
        (stream.push_indices(&[1_u16, 2, 256]), "256"),
        (stream.push_indices(&[1_i64, 2, i64::MIN]), "-9223372036854775808"),
        (stream.push_indices(&[1_u64, 2, 1 << 63]), "9223372036854775808"),
    ];
    for (result, index) in results {
        let phrases = ["`indices`", &format!("holds {index} "), "position [2]", "0 to 2"];
        assert_refused(result, is!(IndexOutOfRange), &phrases);
    }
    assert_unchanged(driver, stream);
}

/// A push long enough that its start could be on its way to the device before its end is read.
fn an_index_at_the_end_of_a_long_push(driver: &Driver) {
    let mut stream = started(driver);
    let mut indices = vec![1_u8; 5_000_001];
    indices[5_000_000] = 3;
    let result = stream.push_indices(&indices);
    assert_refused(result, is!(IndexOutOfRange, index: 3), &["position [5000000]"]);
    assert_unchanged(driver, stream);
}

fn factors_of_another_shape(driver: &Driver) {
    let mut stream = started(driver);
    let larger = stream.push(driver.stack(&[Matrix::identity(3)]));
    assert_refused(larger, is!(SizeMismatch), &["`factors`", "3×3", "expected 2×2"]);
    let oblong = stream.push(driver.floats(vec![1.0; 6], &[1, 2, 3]));
    assert_refused(oblong, is!(NotSquare), &["`factors`", "2×3"]);
    assert_unchanged(driver, stream);
}

fn factors_of_another_type(driver: &Driver) {
    driver.needs(Need::Type(DType::F64));
    let mut plain = driver.stream(2, Side::Right);
    // A refused push does not settle the type.
    let larger = plain.push(driver.stack_as(&[Matrix::identity(3)], DType::F64));
    assert_refused(larger, is!(SizeMismatch), &["3×3"]);
    plain.push(driver.stack(&abc()[..1])).unwrap();

    for mut stream in [plain, started(driver)] {
        let result = stream.push(driver.stack_as(&abc(), DType::F64));
        let phrases = ["`factors`", "type f64", "expected f32"];
        assert_refused(result, is!(MixedTypes), &phrases);
        assert_unchanged(driver, stream);
    }
}

fn a_type_that_the_device_lacks(driver: &Driver) {
    let dtype = driver.missing_type();
    let result = driver.table_stream(driver.stack_as(&abc(), dtype));
    assert_refused(result, is!(UnsupportedType), &["`table`", dtype.name()]);

    let mut stream = driver.stream(2, Side::Right);
    let result = stream.push(driver.stack_as(&abc(), dtype));
    assert_refused(result, is!(UnsupportedType), &["`factors`", dtype.name()]);
    stream.push(driver.stack(&abc()[..1])).unwrap();
    assert_unchanged(driver, stream);
}

fn factors_on_another_device(driver: &Driver) {
    let other = driver.elsewhere();
    let mut stream = started(driver);
    let result = stream.push(other.stack(&abc()));
    let phrases = ["`factors`", &other.name(), &driver.name()];
    assert_refused(result, is!(DeviceMismatch), &phrases);
    assert_unchanged(driver, stream);
}

fn a_change_of_side(driver: &Driver) {
    let mut stream = started(driver).side(Side::Left);
    let phrases = ["Left side", "expected Right"];
    assert_refused(stream.push_indices(&[1_u8]), is!(SideMismatch), &phrases);
    assert_refused(stream.push(driver.stack(&abc())), is!(SideMismatch), &phrases);
    assert_refused(stream.partial(), is!(SideMismatch), &phrases);
    assert_unchanged(driver, stream.side(Side::Right));
}

fn resuming_from_another_size_or_side(driver: &Driver) {
    let from = driver.partial(&abc()[..1], Side::Right);
    let larger = driver.stream(3, Side::Right).resume(&from);
    assert_refused(larger, is!(SizeMismatch), &["`from`", "2×2", "expected 3×3"]);
    let left = driver.stream(2, Side::Left).resume(&from);
    assert_refused(left, is!(SideMismatch), &["`from`", "Right side", "expected Left"]);

    // A later change of side does not drop the product that was resumed from.
    let mut turned = driver.stream(2, Side::Right).resume(&from).unwrap().side(Side::Left);
    assert_refused(turned.partial(), is!(SideMismatch), &["Left side", "expected Right"]);
    assert_unchanged(driver, turned.side(Side::Right));
}

fn resuming_after_some_factors(driver: &Driver) {
    let from = driver.partial(&abc(), Side::Right);
    for stream in [started(driver), driver.stream(2, Side::Right).resume(&from).unwrap()] {
        assert_refused(
            stream.resume(&from),
            is!(StreamStarted),
            &["expected none before `resume`"],
        );
    }
}

fn a_start_of_another_size(driver: &Driver) {
    for size in [0, 3] {
        let result = driver.stream(2, Side::Right).start(driver.floats(vec![1.0; size], &[size]));
        assert_refused(result, is!(Shape), &["`start`", &format!("[{size}]"), "expected [2]"]);
    }
}

fn a_start_of_another_type(driver: &Driver) {
    driver.needs(Need::Type(DType::F64));
    let start = || driver.tensor(vec![1.0; 2], &[2], DType::F64);
    let result = driver.indexed_stream(&abc(), Side::Right).start(start());
    assert_refused(result, is!(MixedTypes), &["`start`", "type f64", "expected f32"]);

    let result = driver.stream(2, Side::Right).start(start()).unwrap().push(driver.stack(&abc()));
    assert_refused(result, is!(MixedTypes), &["`factors`", "type f32", "expected f64"]);
}

fn a_start_on_another_device(driver: &Driver) {
    let start = driver.elsewhere().floats(vec![1.0; 2], &[2]);
    assert_refused(driver.stream(2, Side::Right).start(start), is!(DeviceMismatch), &["`start`"]);
}

fn a_start_after_some_factors(driver: &Driver) {
    let result = started(driver).start(driver.floats(vec![1.0; 2], &[2]));
    assert_refused(result, is!(StreamStarted), &["1 factors", "`start`"]);
}

fn a_matrix_in_place_of_a_start(driver: &Driver) {
    let stream = driver.stream(2, Side::Right).start(driver.floats(vec![1.0; 2], &[2])).unwrap();
    let result = stream.resume(&driver.partial(&abc(), Side::Right));
    assert_refused(result, is!(Shape), &["`from`", "[2, 2]", "has a start"]);
}
