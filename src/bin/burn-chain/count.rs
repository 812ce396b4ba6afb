//! Large counts, read as people write them.

/// Reads `1000000000`, `1_000_000_000`, `1e9` or `2.5e6`, exactly: never through a float.
pub fn parse(text: &str) -> Result<u64, String> {
    whole_number(&text.replace('_', "")).ok_or_else(|| {
        "expected a whole number from 0 to 2^64 - 1, written as in 1000000, 1_000_000 or 1e6".into()
    })
}

fn whole_number(text: &str) -> Option<u64> {
    let (significand, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = significand.split_once('.').unwrap_or((significand, ""));
    let fraction = fraction.trim_end_matches('0');
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    let zeros = exponent.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    digits.checked_mul(10u64.checked_pow(zeros)?)
}

#[cfg(test)]
mod tests {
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
}
