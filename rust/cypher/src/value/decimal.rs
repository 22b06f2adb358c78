//! Exact decimals of up to 38 digits, as Arrow's `Decimal128` holds them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, Decimal128Type, DecimalType, i256};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The number `digits / 10^scale`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[repr(Rust, packed(8))]
pub struct Decimal {
    digits: i128,
    scale: u8,
}

fn too_long() -> Error {
    Error::new(format!("a decimal would need more than {DECIMAL128_MAX_PRECISION} digits; use toFloat"))
}

fn power_of_ten(exponent: u8) -> i256 {
    i256::from(10).wrapping_pow(exponent.into())
}

impl Decimal {
    /// The most digits, and the largest scale.
    pub(crate) const PRECISION: u8 = DECIMAL128_MAX_PRECISION;

    pub(crate) fn new(digits: impl Into<i256>, scale: u8) -> Result<Self> {
        let fits = |digits: &i128| Decimal128Type::is_valid_decimal_precision(*digits, Self::PRECISION);
        let digits = digits.into().to_i128().filter(|digits| fits(digits) && scale <= Self::PRECISION);
        digits.map(|digits| Self { digits, scale }).ok_or_else(too_long)
    }

    pub(crate) fn stored(digits: i128, scale: u8) -> Self {
        Self { digits, scale }
    }

    pub(crate) fn scale(self) -> u8 {
        self.scale
    }

    /// Its digits at a scale no smaller than its own.
    fn widened(self, scale: u8) -> i256 {
        i256::from_i128(self.digits) * power_of_ten(scale - self.scale)
    }

    pub(crate) fn digits_at(self, scale: u8) -> Result<i128> {
        Self::new(self.widened(scale), scale).map(|it| it.digits)
    }

    /// Applies an operation on whole numbers to both, at the larger scale.
    pub(crate) fn aligned(self, other: Self, apply: fn(i256, i256) -> Option<i256>) -> Result<Self> {
        let scale = self.scale.max(other.scale);
        Self::new(apply(self.widened(scale), other.widened(scale)).ok_or_else(too_long)?, scale)
    }

    pub(crate) fn times(self, other: Self) -> Result<Self> {
        Self::new(i256::from_i128(self.digits) * i256::from_i128(other.digits), self.scale + other.scale)
    }

    pub(crate) fn abs(self) -> Self {
        Self { digits: self.digits.abs(), ..self }
    }

    /// Its whole part.
    pub(crate) fn truncated(self) -> i128 {
        self.digits / 10i128.pow(self.scale.into())
    }

    /// The nearest float.
    pub(crate) fn to_float(self) -> f64 {
        // Both are exact as floats here, so the division rounds once.
        if self.digits.unsigned_abs() < 1 << 53 && self.scale <= 22 {
            return self.digits as f64 / 10i128.pow(self.scale.into()) as f64;
        }
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// How far it lies from its nearest float, as that is written. So 0.1 equals the float 0.1.
    pub(crate) fn excess(self) -> f64 {
        if self.digits.unsigned_abs() < 10u128.pow(f64::DIGITS) {
            return 0.0;
        }
        let written = self.to_float().to_string().parse();
        written.and_then(|it| self.aligned(it, i256::checked_sub)).map_or(0.0, Self::to_float)
    }
}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Self {
        Self { digits: whole.into(), scale: 0 }
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let scale = self.scale.max(other.scale);
        self.widened(scale).partial_cmp(&other.widened(scale))
    }
}

impl FromStr for Decimal {
    type Err = Error;

    /// Reads digits with an optional sign and point, and no exponent.
    fn from_str(text: &str) -> Result<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = format!("{whole}{fraction}").parse().map_err(|_| too_long())?;
        Self::new(i256::from_i128(digits), fraction.len().try_into().map_err(|_| too_long())?)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Decimal128Type::format_decimal(self.digits, Self::PRECISION, self.scale as i8))
    }
}
