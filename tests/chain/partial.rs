//! A `Partial` joins others in order, survives serde, and goes back to a device.

use serde_json::{from_value, json};

use crate::hard::filters::butter;
use crate::prelude::*;
use crate::stream::narrow_filter;
use crate::stream_start::{carrying, values};

tests![
    then_keeps_the_order(SIDES),
    then_keeps_each_row_in_range(SIDES),
    then_refuses_another_size_or_side,
    then_refuses_to_overflow,
    then_keeps_a_faint_entry(SIDES),
    then_refuses_a_cut_in_a_narrow_filter([4, 7], SIDES),
    then_refuses_a_cut_between_inverses_by_their_type([DType::F32, DType::F64]),
    then_refuses_a_join_whose_error_hides_its_loss,
    then_refuses_a_row_that_cancels_but_not_one_of_zeros,
    then_accepts_random_stretches([(2, Need::FastDispatch), (4, Need::Cpu), (17, Need::Cpu)]),
    then_tells_complex_stretches_from_a_complex_filter([(200, Need::Cpu)]),
    a_resumed_job_agrees_to_rounding(SIDES),
    serde_keeps_every_bit,
    serde_refuses_another_version,
    serde_refuses_inconsistent_lengths,
    to_scaled_holds_the_same_value,
    to_scaled_holds_a_faint_entry(SIDES),
    to_scaled_stays_normal_when_it_rounds_up,
    to_scaled_keeps_the_digits_of_f64([DType::F64]),
    a_vector_is_joined_stored_and_scaled([1, 3], SIDES),
    a_vector_cannot_follow_and_has_no_trace,
    then_refuses_a_vector_cut_in_a_narrow_filter([4, 7], SIDES),
    logarithms_see_every_entry(SIDES),
    logarithms_keep_what_is_not_finite,
];

fn through_json(partial: &Partial) -> Partial {
    serde_json::from_str(&serde_json::to_string(partial).unwrap()).unwrap()
}

fn then_keeps_the_order(driver: &Driver, side: Side) {
    let factors = Random::new(140).permutations(17, 9);
    let [a, b, c] = [0..2, 2..3, 3..9].map(|piece| driver.partial(&factors[piece], side));
    let nothing = driver.stream(17, side).partial().unwrap();
    let expected = reference::product(&factors, side);
    let joined = [
        a.then(&b).unwrap().then(&c),
        a.then(&b.then(&c).unwrap()),
        nothing.then(&a).unwrap().then(&b).unwrap().then(&c).unwrap().then(&nothing),
    ];
    for (bracketing, got) in joined.into_iter().map(Result::unwrap).enumerate() {
        assert_eq!((got.size(), got.side()), (17, side));
        assert_partial(&got, &expected, 9, &(side, bracketing));
    }
}

/// Row 0 meets a zero row and a tiny one, and has a zero where the huge one is.
fn then_keeps_each_row_in_range(driver: &Driver, side: Side) {
    let first = Matrix::new([[1.0, 1.0, 0.0], [0.0, 0.0, 3.0], [5.0, 0.0, 0.0]]);
    let later = vec![Matrix::diagonal(&[0.0, two_to(-100), two_to(100)]); 30];
    let rows = Matrix::new([[0.0, 1.0, 0.0], [0.0, 0.0, 3.0], [0.0; 3]]);
    let got = driver.partial(&[first.on(side)], side).then(&driver.partial(&later, side)).unwrap();
    assert_scaled(&ScaledMatrix::of(&got), &ScaledMatrix::new(&rows, &[-3000, 3000, 0]), &side);
}

fn then_refuses_another_size_or_side(driver: &Driver) {
    let first = driver.partial(&abc(), Side::Right);
    let larger = first.then(&driver.partial(&[Matrix::identity(3)], Side::Right));
    assert_refused(larger, is!(SizeMismatch), &["`later`", "3×3", "expected 2×2"]);
    let left = first.then(&driver.partial(&abc(), Side::Left));
    assert_refused(left, is!(SideMismatch), &["`later`", "Left", "expected Right"]);
}

fn then_refuses_to_overflow(driver: &Driver) {
    // The last squarings that fit: 2^63 factors, and an exponent of ±100·2^56.
    for (shift, squarings, what) in
        [(0, 63, "factors"), (100, 56, "exponent"), (-100, 56, "exponent")]
    {
        let factor = Matrix::diagonal(&[two_to(shift); 2]);
        let square = |power: Partial, _| power.then(&power).unwrap();
        let last = (0..squarings).fold(driver.partial(&[factor], Side::Right), square);
        assert_eq!(last.factors(), 1 << squarings);
        assert_eq!(last.exponents(), [(shift << squarings) + 1; 2]);
        assert_refused(last.then(&last), is!(Overflow), &[what, "64 bits"]);
    }
}

fn then_keeps_a_faint_entry(driver: &Driver, side: Side) {
    let shear = abc()[0].on(side);
    let [up, down] = [100, -100].map(|shift| {
        driver.partial(&vec![Matrix::diagonal(&[two_to(shift), two_to(-shift)]); 30], side)
    });
    let faded = driver.partial(std::slice::from_ref(&shear), side).then(&up).unwrap();
    let corner = if side == Side::Right { 1 } else { 2 };
    assert_eq!((faded.mantissa()[corner], faded.entries()[corner]), (0.0, (0.5, -2999)));
    assert_partial(&through_json(&faded).then(&down).unwrap(), &shear, 61, &side);
}

/// Above size 4, the rows and columns of a faster chain hide the filter's.
fn hidden_filter(size: usize) -> Matrix {
    let mut factor = narrow_filter().embedded(size);
    (4..size).for_each(|at| factor.set(at, at, 4.0));
    (0..4).filter(|_| size > 4).for_each(|at| {
        factor.set(4, at, 1.0);
        factor.set(at, 6, 1.0);
    });
    factor
}

fn then_refuses_a_cut_in_a_narrow_filter(driver: &Driver, size: usize, side: Side) {
    let factor = hidden_filter(size);
    let [short, long] = [60, 100].map(|length| driver.partial(&vec![factor.clone(); length], side));
    for joined in [short.then(&long), long.then(&short), long.then(&long)] {
        assert_refused(joined, is!(Cancellation, limit: 26), &["cancellation", "resume"]);
    }
}

/// This join's error is over a hundred times its true result, so it seems to cancel by only 4 bits.
fn then_refuses_a_join_whose_error_hides_its_loss(driver: &Driver) {
    let factor = butter(4, 0.02).transposed().rounded(DType::F32);
    let partial = |length| driver.partial(&vec![factor.clone(); length], Side::Right);
    assert_refused(partial(35).then(&partial(90)), is!(Cancellation), &["cancellation"]);
}

fn then_refuses_a_cut_between_inverses_by_their_type(driver: &Driver, dtype: DType) {
    // The condition is about 4n².
    let joined = |n: f64| {
        let [a, inverse] = [1.0, -1.0].map(|sign| {
            let factor = Matrix::new([[n, sign * (n - 1.0)], [sign * (n + 1.0), n]]);
            let mut stream = driver.stream(2, Side::Right);
            stream.push(driver.stack_as(&[factor], dtype)).unwrap();
            through_json(&stream.partial().unwrap())
        });
        a.then(&inverse)
    };
    let (passes, fails, limit) =
        if dtype == DType::F64 { (512.0, 2048.0, "40") } else { (32.0, 128.0, "26") };
    assert_partial(&joined(passes).unwrap(), &Matrix::identity(2), 2, &dtype);
    assert_refused(joined(fails), is!(Cancellation), &[&format!("at most {limit}")]);
}

fn then_refuses_a_row_that_cancels_but_not_one_of_zeros(driver: &Driver) {
    let partial = |factor, count| driver.partial(&vec![factor; count], Side::Right);
    let later = partial(Matrix::new([[2.0, -1.0], [-1.0, 2.0]]), 40);
    let cancelling = partial(Matrix::new([[1.0, 1.0], [0.0, 1.0]]), 1);
    assert_refused(cancelling.then(&later), is!(Cancellation), &["lost 53 bits"]);

    let shift = partial(Matrix::new([[0.0, 1.0], [0.0, 0.0]]), 1);
    assert_partial(&shift.then(&shift).unwrap(), &Matrix::filled(2, 0.0), 2, &"nilpotent");
    assert_eq!(shift.then(&later).unwrap().mantissa()[2..], [0.0; 2]);
}

/// Every pair of some stretches, of which the long ones keep a single direction. At size 2 they
/// are Viswanath's.
fn then_accepts_random_stretches(driver: &Driver, size: usize) {
    let mut random = Random::new(144);
    let table: Vec<_> = match size {
        2 => [1.0, -1.0].map(|sign| Matrix::new([[0.0, 1.0], [1.0, sign]])).into(),
        _ => (0..20).map(|_| Matrix::from_fn(size, |_, _| random.unit() - 0.5)).collect(),
    };
    let stretch = |number: usize| {
        let mut stream = driver.indexed_stream(&table, Side::Right);
        stream.push_indices(&random.indices(table.len(), size * [1, 10, 50][number % 3])).unwrap();
        stream.partial().unwrap()
    };
    let stretches: Vec<_> = (0..240 / size).map(stretch).collect();
    for (at, early) in stretches.iter().enumerate() {
        for later in &stretches[at + 1..] {
            assert_eq!(early.then(later).err(), None, "{early:?}, {later:?}");
        }
        let mut row = carrying(driver, &early.mantissa()[..size], &table, Side::Right);
        let row = row.partial().unwrap();
        for later in &stretches[at + 1..] {
            assert_eq!(row.then(later).err(), None, "{row:?}, {later:?}");
        }
    }
}

/// Every pair of some stretches of a disordered wire, and then a narrow filter. Each factor is the real form of a real
/// one times a phase, so its leading direction takes two of the form's.
fn then_tells_complex_stretches_from_a_complex_filter(driver: &Driver, count: usize) {
    let (mut random, (sin, cos)) = (Random::new(146), 0.3f64.sin_cos());
    let turned = |real: Matrix| {
        let entry = |row: usize, column: usize| {
            real.at(row / 2, column / 2) * [[cos, -sin], [sin, cos]][row % 2][column % 2]
        };
        Matrix::from_fn(2 * real.size, entry).rounded(DType::F32)
    };
    let mut site = |_| turned(Matrix::new([[6.0 * random.unit() - 3.0, -1.0], [1.0, 0.0]]));
    let stretch = |_| driver.partial(&(0..100).map(&mut site).collect::<Vec<_>>(), Side::Right);
    let stretches: Vec<_> = (0..count).map(stretch).collect();
    for (at, early) in stretches.iter().enumerate() {
        for later in &stretches[at + 1..] {
            assert_eq!(early.then(later).err(), None, "{early:?}, {later:?}");
        }
    }
    let [short, long] = [60, 100]
        .map(|length| driver.partial(&vec![turned(hidden_filter(4)); length], Side::Right));
    assert_refused(short.then(&long), is!(Cancellation), &["cancellation"]);
}

fn a_resumed_job_agrees_to_rounding(driver: &Driver, side: Side) {
    let factors = Random::new(141).positive(17, 101, DType::F32);
    let saved = through_json(&driver.partial(&factors[..37], side));
    let resumed = saved.then(&driver.partial(&factors[37..], side)).unwrap();
    assert_eq!(resumed.factors(), 101);
    let (got, expected) = (ScaledMatrix::of(&resumed).value(), reference::product(&factors, side));
    assert_entries(&got.on(side), &expected, bound::linear(101, 17, DType::F32), &side);
}

fn serde_keeps_every_bit(driver: &Driver) {
    let factors = Random::new(142).orthogonal(17, 3, DType::F32);
    for side in SIDES {
        // Joining on the host fills all 53 bits of each entry.
        let square = |power: Partial, _| power.then(&power).unwrap();
        let dense = (0..55).fold(driver.partial(&factors, side), square);
        assert_same_partial(&through_json(&dense), &dense, &side);
        assert_eq!(through_json(&dense), dense.clone());
    }
    for special in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let partial = driver.partial(&[Matrix::diagonal(&[special, 1.0])], Side::Right);
        assert!(partial.mantissa().iter().any(|entry| !entry.is_finite()), "{partial:?}");
        assert_same_partial(&through_json(&partial), &partial, &special);
    }
}

fn serde_refuses_another_version(driver: &Driver) {
    let mut json = serde_json::to_value(driver.partial(&abc(), Side::Right)).unwrap();
    assert_eq!(json["version"], 2);
    for version in [0, 3] {
        json["version"] = json!(version);
        let message = from_value::<Partial>(json.clone()).unwrap_err().to_string();
        assert!(message.contains("version") && message.contains(&version.to_string()), "{message}");
    }
    json.as_object_mut().unwrap().remove("version");
    assert!(from_value::<Partial>(json).is_err(), "a partial with no version was accepted");
}

fn serde_refuses_inconsistent_lengths(driver: &Driver) {
    let [small, large] = [2, 3].map(|size| {
        serde_json::to_value(driver.partial(&[Matrix::filled(size, 1.0)], Side::Right)).unwrap()
    });
    // The fields that differ are those that depend on the size.
    let fields = small.as_object().unwrap().keys();
    let fields: Vec<_> = fields.filter(|&field| small[field] != large[field]).collect();
    assert!(fields.len() >= 2, "expected a mantissa and exponents in {small}");
    for field in fields {
        for (base, other) in [(&small, &large), (&large, &small)] {
            let mut json = base.clone();
            json[field] = other[field].clone();
            assert!(from_value::<Partial>(json).is_err(), "`{field}` of another size was accepted");
        }
    }
}

fn to_scaled_holds_the_same_value(driver: &Driver) {
    let dense = Random::new(143).integers(3);
    let mut factors = vec![Matrix::diagonal(&[two_to(100), 0.0, two_to(-100)]); 30];
    factors.push(dense);
    for side in SIDES {
        let partial = driver.partial(&mirrored(&factors, side), side);
        let scaled = driver.to_scaled(&partial);
        assert_eq!(scaled.view(View::Mantissa).dtype, DType::F32);
        let shape = if side == Side::Right { [3, 1] } else { [1, 3] };
        assert_eq!(scaled.view(View::LogNorm).shape, shape);
        assert_scaled(&scaled.matrices(side)[0], &ScaledMatrix::of(&partial), &side);
    }
}

fn to_scaled_keeps_the_digits_of_f64(driver: &Driver, dtype: DType) {
    let factor = Matrix::new([[1.0 + two_to(-40), -two_to(300)], [0.0, 1.0 / 3.0]]);
    let mut stream = driver.stream(2, Side::Right);
    stream.push(driver.stack_as(std::slice::from_ref(&factor), dtype)).unwrap();
    let got = driver.to_scaled(&through_json(&stream.partial().unwrap())).view(View::Tensor);
    assert_eq!(got.dtype, dtype);
    assert_exact(&got.matrices()[0], &factor, &dtype);
}

fn to_scaled_holds_a_faint_entry(driver: &Driver, side: Side) {
    let factor = Matrix::new([[two_to(100), -two_to(-100)], [0.0, 1.0]]).on(side);
    let scaled = driver.to_scaled(&driver.partial(std::slice::from_ref(&factor), side));
    assert_exact(&scaled.view(View::Tensor).matrices()[0], &factor, &side);
    let (got, expected) = (scaled.view(View::LogAbs).matrices()[0].on(side), two_to(-100).ln());
    assert_near(got.at(0, 1), expected, bound::logarithm(expected, 0.0, DType::F32), &side);
}

/// (1 - 2^-20)(1 + 2^-20) is below 1 in f64, and 1 in f32.
fn to_scaled_stays_normal_when_it_rounds_up(driver: &Driver) {
    let [below, above] = [1.0 - two_to(-20), 1.0 + two_to(-20)]
        .map(|value| driver.partial(&[Matrix::diagonal(&[value; 2])], Side::Right));
    let scaled = driver.to_scaled(&below.then(&above).unwrap());
    let got = scaled.matrices(Side::Right)[0].value();
    assert_entries(&got, &Matrix::identity(2), bound::linear(2, 2, DType::F32), &"1 - 2^-40");
}

fn a_vector_is_joined_stored_and_scaled(driver: &Driver, size: usize, side: Side) {
    let factors = Random::new(145).permutations(size, 5);
    let start = &[3.0, -5.0, two_to(-20)][..size];
    let mut stream = carrying(driver, start, &factors, side);
    let unmoved = through_json(&stream.partial().unwrap());
    stream.push_indices(&[0_u8, 1]).unwrap();
    let moved = through_json(&stream.partial().unwrap());

    let nothing = driver.stream(size, side).partial().unwrap();
    assert_eq!(unmoved.then(&nothing).unwrap(), unmoved);
    let expected = reference::push_rows(start, &reference::product(&factors, side).on(side));
    for (early, later) in [(unmoved, &factors[..]), (moved, &factors[2..])] {
        let got = early.then(&driver.partial(later, side)).unwrap();
        assert_eq!((got.factors(), &values(&got)), (5, &expected));
        let tensor = driver.to_scaled(&got).view(View::Tensor);
        assert_eq!(tensor.shape, if side == Side::Right { [1, size] } else { [size, 1] });
        assert_eq!(tensor.values(), expected);
    }
}

fn a_vector_cannot_follow_and_has_no_trace(driver: &Driver) {
    let vector = carrying(driver, &[1.0, 2.0], &abc(), Side::Right).partial().unwrap();
    let nothing = driver.stream(2, Side::Right).partial().unwrap();
    for early in [&vector, &nothing, &driver.partial(&abc(), Side::Right)] {
        assert_refused(early.then(&vector), is!(Shape), &["`later`", "[2], expected [2, 2]"]);
    }
    assert_refused(vector.log_trace(), is!(Shape), &["no trace"]);
    assert_near(vector.log_sum(), 3f64.ln(), 1e-15, &"1 + 2");
}

fn then_refuses_a_vector_cut_in_a_narrow_filter(driver: &Driver, size: usize, side: Side) {
    let table = [hidden_filter(size)];
    let mut stream = carrying(driver, Matrix::identity(size).row(0), &table, side);
    stream.push_indices(&[0_u8; 60]).unwrap();
    let joined =
        stream.partial().unwrap().then(&driver.partial(&vec![table[0].clone(); 100], side));
    assert_refused(joined, is!(Cancellation, limit: 26), &["cancellation", "resume"]);
}

/// The product is [[2^3000, 3·2^-3000], [-2^3000, -5·2^-3000]], or its transpose.
fn logarithms_see_every_entry(driver: &Driver, side: Side) {
    let mut factors = vec![Matrix::diagonal(&[two_to(100), two_to(-100)]); 31];
    factors[0] = Matrix::new([[1.0, 3.0], [-1.0, -5.0]]).on(side);
    let (product, far) = (driver.partial(&factors, side), 3000.0 * 2f64.ln());
    let expected = Matrix::new([[far, 3f64.ln() - far], [far, 5f64.ln() - far]]).on(side);
    assert_entries(&Matrix::split(2, &product.log_abs())[0], &expected, 1e-15, &side);
    assert_near(product.log_sum(), 2f64.ln() - far, 1e-12, &side);
    assert_near(product.log_trace().unwrap(), far, 1e-12, &side);

    let small = driver.partial(&[Matrix::new([[1.0, 0.0], [-11.0, 2.0]])], side);
    assert_eq!(small.log_abs()[..2], [0.0, f64::NEG_INFINITY]);
    assert_near(small.log_sum(), 8f64.ln(), 1e-15, &side);
    assert_near(small.log_trace().unwrap(), 3f64.ln(), 1e-15, &side);
}

fn logarithms_keep_what_is_not_finite(driver: &Driver) {
    let of = |start: [f64; 2]| carrying(driver, &start, &abc(), Side::Right).partial().unwrap();
    assert_eq!(of([f64::NEG_INFINITY, 1.0]).log_abs(), [f64::INFINITY, 0.0]);
    assert_eq!(of([f64::NEG_INFINITY, 1.0]).log_sum(), f64::INFINITY);
    assert!(of([f64::NEG_INFINITY, f64::INFINITY]).log_sum().is_nan());
    assert_eq!(of([1.0, -1.0]).log_sum(), f64::NEG_INFINITY);
}
