//! Quantities and durations, as Kubernetes spells them.

use std::time::Duration;

use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serializer, de::Error as _};
use serde_json::Value;

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const NANOSECONDS: [(&str, u128); 8] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ns", 1),
];

/// Reads `64Mi`, `1.5G`, `1e6` or `1048576`, rounding up to a whole number.
pub fn parse_quantity(text: &str) -> Result<u64, String> {
    let read = || {
        let (number, suffix) = Fraction::take(text.strip_prefix('+').unwrap_or(text))?;
        let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|place| place as i32);
        let scaled = match (place(&BINARY_SUFFIXES), place(&DECIMAL_SUFFIXES)) {
            (Some(place), _) => number.times(1 << (10 * (place + 1)))?,
            (_, Some(place)) => number.times_power_of_ten(3 * (place - 3))?,
            _ => number.times_power_of_ten(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)?,
        };
        scaled.numerator.div_ceil(scaled.denominator).try_into().ok()
    };
    read().ok_or_else(|| format!("{text:?} is not a quantity such as 64Mi, 1Gi or 500M"))
}

pub fn format_quantity(amount: u64) -> String {
    match (amount.trailing_zeros() / 10) as usize {
        power if power == 0 || amount == 0 => amount.to_string(),
        power => format!("{}{}", amount >> (10 * power), BINARY_SUFFIXES[power - 1]),
    }
}

/// With the limit, in bytes.
#[derive(Debug, thiserror::Error)]
#[error("larger than the limit of {}", format_quantity(*.0 as u64))]
pub struct TooLarge(pub usize);

/// Reads `30s`, `1.5h` or `1m30s`, as Go does. This crate must not link kube, which has such a parser, and jiff refuses
/// some of Go's spellings, such as `.5s` and `1.5h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let read = || {
        let mut rest = text.strip_prefix('+').unwrap_or(text);
        if rest == "0" {
            return Some(Duration::ZERO);
        }
        let mut total = 0u128;
        loop {
            let (number, tail) = Fraction::take(rest)?;
            let (unit, tail) = tail.split_at(tail.find(is_in_number).unwrap_or(tail.len()));
            let part = number.times(NANOSECONDS.iter().find(|(known, _)| *known == unit)?.1)?;
            total = total.checked_add(part.numerator / part.denominator)?;
            if tail.is_empty() {
                return total.try_into().ok().map(Duration::from_nanos);
            }
            rest = tail;
        }
    };
    read().ok_or_else(|| format!("{text:?} is not a duration such as 30s, 500ms or 1m30s"))
}

/// The spelling must not change: it is stored, and hashed into a version's id.
pub fn format_duration(duration: Duration) -> String {
    let nanoseconds = duration.as_nanos();
    match NANOSECONDS.iter().find(|(_, size)| nanoseconds.is_multiple_of(*size)) {
        Some((unit, size)) if nanoseconds > 0 => format!("{}{unit}", nanoseconds / size),
        _ => "0s".into(),
    }
}

/// For `#[serde(with)]`.
pub mod quantity {
    use super::*;

    pub fn serialize<S: Serializer>(amount: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format_quantity(*amount))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        parse_quantity(&spelling(deserializer)?).map_err(D::Error::custom)
    }

    pub fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "minimum": 0,
            "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
        })
    }
}

/// For `#[serde(with)]`.
pub mod duration {
    use super::*;

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format_duration(*duration))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        parse_duration(&spelling(deserializer)?).map_err(D::Error::custom)
    }

    pub fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^\+?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+$"})
    }
}

/// YAML makes a number of `1e6` and a string of `1M`.
fn spelling<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    })
}

fn is_in_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// Exact, where a float would round `1.1k` up to 1101.
struct Fraction {
    numerator: u128,
    denominator: u128,
}

impl Fraction {
    /// The decimal number at the start of `text`, and what follows it.
    fn take(text: &str) -> Option<(Self, &str)> {
        let (number, rest) = text.split_at(text.find(|c| !is_in_number(c)).unwrap_or(text.len()));
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let numerator = [whole, decimals].concat().parse().ok()?;
        let denominator = 10u128.checked_pow(decimals.len().try_into().ok()?)?;
        Some((Self { numerator, denominator }, rest))
    }

    fn times(self, factor: u128) -> Option<Self> {
        Some(Self { numerator: self.numerator.checked_mul(factor)?, ..self })
    }

    fn times_power_of_ten(self, exponent: i32) -> Option<Self> {
        let power = 10u128.checked_pow(exponent.unsigned_abs())?;
        match exponent {
            0.. => self.times(power),
            _ => Some(Self { denominator: self.denominator.checked_mul(power)?, ..self }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_take_the_spellings_of_kubernetes() {
        for (text, amount) in [
            ("64Mi", 64 << 20),
            ("1.5Gi", 3 << 29),
            (".5Ki", 512),
            ("1.1k", 1100),
            ("+129M", 129_000_000),
            ("129e6", 129_000_000),
            ("1E3", 1000),
            ("1E", 1_000_000_000_000_000_000),
            ("128974848000m", 128_974_848),
            ("64m", 1),
            ("0", 0),
        ] {
            assert_eq!(parse_quantity(text), Ok(amount), "{text}");
            assert_eq!(parse_quantity(&format_quantity(amount)), Ok(amount), "{text}");
        }
        for text in ["", "Mi", "64MB", "64mi", "64K", "64 Mi", "-1", "1.2.3", "1e", "16Ei", "1e99", "."] {
            assert!(parse_quantity(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_take_the_spellings_of_go() {
        for (text, microseconds) in
            [("30s", 30_000_000), ("1m30s", 90_000_000), ("1.5h", 5_400_000_000), (".5ms", 500), ("7µs", 7), ("0", 0)]
        {
            let duration = Duration::from_micros(microseconds);
            assert_eq!(parse_duration(text), Ok(duration), "{text}");
            assert_eq!(parse_duration(&format_duration(duration)), Ok(duration), "{text}");
        }
        for text in ["", "30", "s", "1d", "-1s", "1s2", "30 s", "9999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_duration_is_written_in_the_largest_unit_that_divides_it() {
        for (text, written) in
            [("1m30s", "90s"), ("1.5h30m", "2h"), ("30s1m", "90s"), ("1.s", "1s"), ("7μs", "7us"), ("0", "0s")]
        {
            assert_eq!(format_duration(parse_duration(text).unwrap()), written);
        }
    }
}
