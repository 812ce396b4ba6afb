//! Factored products that are long enough for a GPU's own kernel. The host takes the same chains if they have lengths.

use crate::prelude::*;

const LENGTH: usize = 33_001;

tests![
    agree_with_the_host(SOURCES.map(|source| (source, Need::Time))),
    of_large_factors_agree_with_the_host([(11, Need::Gpu)]),
    leave_only_structure_to_the_host([(LENGTH / 2, Need::Alone)]),
];

fn agree_with_the_host(driver: &Driver, source: Source) {
    assert_agrees(driver, source, 3);
}

fn assert_agrees(driver: &Driver, source: Source, size: usize) {
    skip_unless(!driver.host.is_cpu(), "the CPU has one route");
    for side in SIDES {
        let spec = Spec {
            size,
            length: LENGTH,
            fill: Fill::Signed,
            ..Spec::new(source, Ask::Product, side)
        };
        let mut case = Spec { batch: &[2], reversed: side == Side::Left, ..spec }.draw();
        let got = driver.build(&case).factored(1).unwrap();
        case.lengths = Some(Array::filled(&[2], LENGTH as f64, DType::I32));
        let expected = driver.build(&case).factored(1).unwrap();

        let results = |product: &Factored| {
            let determinants =
                [product.determinants(), product.determinants_of_one_plus()].concat();
            [
                product.log_singular_values(),
                determinants.concat(),
                product.inverse_one_plus().values(),
            ]
            .concat()
        };
        for (got, expected) in results(&got).into_iter().zip(results(&expected)) {
            assert_near(got, expected, 1e-4, &format!("{source:?} on the {side:?}"));
        }
    }
}

fn of_large_factors_agree_with_the_host(driver: &Driver, size: usize) {
    assert_agrees(driver, Source::Table, size);
}

/// The last chain shrinks what it first stretched, so its singular values hang on its zeros.
fn leave_only_structure_to_the_host(driver: &Driver, half: usize) {
    skip_unless(!driver.host.is_cpu(), "the CPU has one route");
    driver.needs(Need::Type(DType::F64));
    let spectrum = |factors: &[Matrix]| {
        let mut logs = Vec::new();
        let chain = Chain::new(driver.stack_as(factors, DType::F32));
        let lines = repairs_during(|| logs = chain.factored(0).unwrap().log_singular_values());
        (logs, lines.len())
    };
    let (logs, repairs) = spectrum(&vec![Matrix::new([[2.0, 1.0], [1.0, 1.0]]); LENGTH]);
    let expected = LENGTH as f64 * (1.5 + 1.25f64.sqrt()).ln();
    assert!(
        repairs == 0 && near(logs[0], expected, 1e-5) && near(logs[1], -expected, 1e-5),
        "{logs:?}"
    );

    let random = &mut Random::new(19);
    for _ in 0..4 {
        let entries: Vec<_> = (0..LENGTH * 16).map(|_| random.unit() - 0.5).collect();
        assert_eq!(spectrum(&Matrix::split(4, &entries)).1, 0, "a random chain is repaired");
    }

    let [shear, up, down] =
        [[[1.0, 1.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, 0.5]], [[0.5, 0.0], [0.0, 2.0]]]
            .map(Matrix::new);
    let (logs, repairs) = spectrum(&[vec![shear], vec![up; half], vec![down; half]].concat());
    let expected = (0.5 + 1.25f64.sqrt()).ln();
    assert!(
        repairs == 1 && near(logs[0], expected, 1e-9) && near(logs[1], -expected, 1e-9),
        "{logs:?}"
    );
}
