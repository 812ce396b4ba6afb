//! Large counts, read as people write them.

/// Reads `1000000000`, `1_000_000_000`, `1e9` or `2.5e6`, exactly: never through a float.
pub fn parse(text: &str) -> Result<u64, String> {
    whole_number(&text.replace('_', "")).ok_or_else(|| {
        "expected a whole number from 0 to 2^64 - 1, written as in 1000000, 1_000_000 or 1e6".into()
    })
}

/// Reads a decimal with no minus sign whose value is whole, such as `3`, `3.0` or `3.000e+00`.
pub fn whole_number(text: &str) -> Option<u64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (significand, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = significand.split_once('.').unwrap_or((significand, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    // How many of the digits still to come stand before the point, once the exponent has moved it.
    let mut places = whole.len() as i64 + i64::from(exponent.parse::<i32>().ok()?);
    let mut value = 0u64;
    for digit in whole.bytes().chain(fraction.bytes()) {
        let digit = char::from(digit).to_digit(10)?;
        if places > 0 {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
            places -= 1;
        } else if digit != 0 {
            return None;
        }
    }
    if value == 0 { Some(0) } else { value.checked_mul(10u64.checked_pow(places as u32)?) }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::parse;

    #[test]
    fn reads_every_usual_spelling() {
        for text in ["1000000000", "1_000_000_000", "1e9", "1E9", "1e+9", "1.0e9", "0.1e10"] {
            assert_eq!(parse(text), Ok(1_000_000_000), "{text}");
        }
        assert_eq!(parse("0"), Ok(0));
        assert_eq!(parse("2.5e6"), Ok(2_500_000));
        assert_eq!(parse("18446744073709551615"), Ok(u64::MAX));
    }

    #[test]
    fn refuses_what_is_not_a_count() {
        for text in ["", "_", "e9", "1e", "-1", "1.5", "1e-3", "2.55e1", "2e19", "1e99", "nan"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_point_may_stand_anywhere_that_the_exponent_makes_up_for() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..2000 {
            let value = rng.random::<u64>() >> rng.random_range(0..64);
            let zeros = rng.random_range(0..20);
            let digits = format!("{value}{}", "0".repeat(zeros));
            let (whole, fraction) = digits.split_at(rng.random_range(0..=digits.len()));
            let exponent = fraction.len() as i32 - zeros as i32;
            assert_eq!(parse(&format!("{whole}.{fraction}e{exponent:+03}")), Ok(value));
            assert!(parse(&format!("{whole}.{fraction}1e{exponent}")).is_err(), "{value}");
        }
    }
}
