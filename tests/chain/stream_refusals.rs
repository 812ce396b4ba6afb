//! Bad input to a stream is refused by name, and a refused push changes nothing.

use crate::support::*;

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
];

/// A stream over A, B and C that holds A.
fn started<B: ChainBackend>(rig: &Rig<B>) -> ChainStream<B> {
    let mut stream = rig.indexed_stream(&abc(), Side::Right);
    stream.push_indices(&[0_u8]).unwrap();
    stream
}

/// Asserts that a stream holds only A, and goes on from there.
#[track_caller]
fn assert_unchanged<B: ChainBackend>(rig: &Rig<B>, mut stream: ChainStream<B>) {
    stream.push(rig.stack(&abc()[1..])).unwrap();
    let expected = reference::product(&abc(), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 3, &"after a refused push");
}

fn a_bad_table<B: ChainBackend>(rig: &Rig<B>) {
    let empty = ChainStream::indexed(rig.shaped(&[], [0, 2, 2]));
    assert_refused!(empty, ChainError::EmptyTable, ["`table`", "empty"]);
    let oblong = ChainStream::indexed(rig.floats(vec![1.0; 24], [4, 2, 3], DType::F32));
    assert_refused!(oblong, ChainError::NotSquare { .. }, ["`table`", "2×3"]);
    rig.assert_still_works();
}

fn a_size_of_zero<B: ChainBackend>(rig: &Rig<B>) {
    let result = ChainStream::<B>::new(0, &rig.device);
    assert_refused!(result, ChainError::NotSquare { .. }, ["0×0", "1 or more"]);
    rig.assert_still_works();
}

fn a_size_too_large_for_the_device<B: ChainBackend>(rig: &Rig<B>) {
    for size in [1 << 24, usize::MAX] {
        let result = ChainStream::<B>::new(size, &rig.device);
        assert_refused!(result, ChainError::TooLarge { .. }, ["too large", "bytes"]);
    }
    rig.assert_still_works();
}

fn indices_with_no_table<B: ChainBackend>(rig: &Rig<B>) {
    let mut stream = rig.stream(2, Side::Right);
    stream.push(rig.stack(&abc()[..1])).unwrap();
    assert_refused!(stream.push_indices(&[0_u8]), ChainError::NoTable, ["`indices`", "no table"]);
    assert_unchanged(rig, stream);
}

fn an_index_out_of_range<B: ChainBackend>(rig: &Rig<B>) {
    let mut stream = started(rig);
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
        assert_refused!(result, ChainError::IndexOutOfRange { .. }, phrases);
    }
    assert_unchanged(rig, stream);
}

/// A push long enough that its start could be on its way to the device before its end is read.
fn an_index_at_the_end_of_a_long_push<B: ChainBackend>(rig: &Rig<B>) {
    let mut stream = started(rig);
    let mut indices = vec![1_u8; 5_000_001];
    indices[5_000_000] = 3;
    let result = stream.push_indices(&indices);
    assert_refused!(result, ChainError::IndexOutOfRange { index: 3, .. }, ["position [5000000]"]);
    assert_unchanged(rig, stream);
}

fn factors_of_another_shape<B: ChainBackend>(rig: &Rig<B>) {
    let mut stream = started(rig);
    let larger = stream.push(rig.stack(&[Matrix::identity(3)]));
    assert_refused!(larger, ChainError::SizeMismatch { .. }, ["`factors`", "3×3", "expected 2×2"]);
    let oblong = stream.push(rig.floats(vec![1.0; 6], [1, 2, 3], DType::F32));
    assert_refused!(oblong, ChainError::NotSquare { .. }, ["`factors`", "2×3"]);
    assert_unchanged(rig, stream);
}

fn factors_of_another_type<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_type(DType::F64)?;
    let mut plain = rig.stream(2, Side::Right);
    // A refused push does not settle the type.
    let larger = plain.push(rig.stack_as(&[Matrix::identity(3)], DType::F64));
    assert_refused!(larger, ChainError::SizeMismatch { .. }, ["3×3"]);
    plain.push(rig.stack(&abc()[..1])).unwrap();

    for mut stream in [plain, started(rig)] {
        let result = stream.push(rig.stack_as(&abc(), DType::F64));
        let phrases = ["`factors`", "type f64", "expected f32"];
        assert_refused!(result, ChainError::MixedTypes { .. }, phrases);
        assert_unchanged(rig, stream);
    }
    Ok(())
}

fn a_type_that_the_device_lacks<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    let dtype = rig.missing_type()?;
    let result = ChainStream::indexed(rig.stack_as(&abc(), dtype));
    assert_refused!(result, ChainError::UnsupportedType { .. }, ["`table`", dtype.name()]);

    let mut stream = rig.stream(2, Side::Right);
    let result = stream.push(rig.stack_as(&abc(), dtype));
    assert_refused!(result, ChainError::UnsupportedType { .. }, ["`factors`", dtype.name()]);
    stream.push(rig.stack(&abc()[..1])).unwrap();
    assert_unchanged(rig, stream);
    Ok(())
}

fn factors_on_another_device<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    let other = rig.elsewhere()?;
    let mut stream = started(rig);
    let result = stream.push(other.stack(&abc()));
    let phrases = ["`factors`", &format!("{:?}", other.device), &format!("{:?}", rig.device)];
    assert_refused!(result, ChainError::DeviceMismatch { .. }, phrases);
    assert_unchanged(rig, stream);
    Ok(())
}

fn a_change_of_side<B: ChainBackend>(rig: &Rig<B>) {
    let mut stream = started(rig).side(Side::Left);
    let phrases = ["Left side", "expected Right"];
    assert_refused!(stream.push_indices(&[1_u8]), ChainError::SideMismatch { .. }, phrases);
    assert_refused!(stream.push(rig.stack(&abc())), ChainError::SideMismatch { .. }, phrases);
    assert_refused!(stream.partial(), ChainError::SideMismatch { .. }, phrases);
    assert_unchanged(rig, stream.side(Side::Right));
}
