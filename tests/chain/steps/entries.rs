//! `to_tensor` and `log_abs` see every entry of a scaled result, and so do their gradients.

use crate::complex::draw::{self as complex, Complex64};
use crate::multi_dot::draw::of_factors;
use crate::prelude::*;

tests![
    of_a_chain([View::Tensor, View::LogAbs]),
    of_a_list([View::Tensor, View::LogAbs]),
    of_a_complex_chain([View::Tensor, View::LogAbs]),
    of_a_complex_number_whose_parts_lie_far_apart,
    each_view_adds_its_own_gradient(STRATEGIES),
];

/// `Dispatch`'s own autodiff has only the rows, so it refuses to track these cases.
#[track_caller]
fn check(driver: &Driver, case: &Case) {
    if driver.host.backend != "dispatch_autodiff" {
        return driver.check(case);
    }
    driver.check_values(case);
    assert_refused(driver.try_train(case), is!(Unrepairable), &["far below its row's largest"]);
}

/// Two of them take the second entry of each row to 2^-160 of the first.
fn spreading() -> Vec<f64> {
    vec![two_to(40), 0.0, 0.0, two_to(-40)]
}

const DENSE: [f64; 4] = [3.0, 5.0, 7.0, 2.0];

fn of_a_chain(driver: &Driver, view: View) {
    for spec in alternating(&[Source::Stack], &[Ask::ScaledProduct(view), Ask::ScaledApply(view)]) {
        let mut case = Spec { size: 2, length: 3, batch: &[1], ..spec }.draw();
        case.float_mut(FACTORS).values = [DENSE.into(), spreading(), spreading()].concat();
        check(driver, &case);
    }
}

fn of_a_list(driver: &Driver, view: View) {
    let factor = |rows, values| Array::new(&[1, 1, rows, 2], values, DType::F32);
    let factors = vec![factor(1, vec![3.0, 5.0]), factor(2, spreading()), factor(2, spreading())];
    check(driver, &Case { upstream: factor(1, vec![1.0, 0.5]), ..of_factors(factors, Some(view)) });
}

fn of_a_complex_chain(driver: &Driver, view: View) {
    let dense = DENSE.map(|re| Complex64::new(re, 1.0));
    let spreading = std::array::from_fn(|at| Complex64::new(0.0, spreading()[at]));
    check(driver, &complex::stack(Ask::ScaledProduct(view), &[dense, spreading, spreading]));
}

/// Either part is the larger, or is zero beside one with a negative exponent.
fn of_a_complex_number_whose_parts_lie_far_apart(driver: &Driver) {
    let (large, small) = (3.0 * two_to(90), two_to(-90));
    let factor = [(large, small), (small, -large), (0.0, small), (-small, 0.0)];
    let factor = factor.map(|(re, im)| Complex64::new(re, im));
    for view in [View::Tensor, View::LogAbs] {
        driver.check_values(&complex::stack(Ask::ScaledProduct(view), &[factor]));
    }
}

/// The product of 2 and 4 is ½ × 2^4. So by the first factor, the value has the gradient 4, the
/// mantissa 4/16 and the logarithm ½.
fn each_view_adds_its_own_gradient(driver: &Driver, checkpointing: Checkpointing) {
    let tape = driver.tape(checkpointing);
    let leaf = tape.track(tape.upload(&Array::new(&[2, 1, 1], vec![-2.0, -4.0], DType::F32)));
    let scaled = Chain::new(tape.feed(leaf.clone(), Feed::Negated)).scaled_product(2).unwrap();
    let one = || tape.upload(&Array::filled(&[1, 1], 1.0, DType::F32));
    let pairs = [View::Tensor, View::Mantissa, View::LogAbs].map(|view| [scaled.view(view), one()]);
    let gradient = tape.gradients(pairs.into(), &[Some(leaf)]).remove(0).expect("a gradient");
    assert_eq!(gradient.values, [-4.75, -2.375]);
}
