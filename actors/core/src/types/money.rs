use std::{fmt, iter::Sum, ops::Add, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NANOS: f64 = 1e9;

/// An amount of US dollars, exact to a billionth. In JSON and TOML it is a number.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "f64", into = "f64")]
pub struct Usd(u64);

impl Usd {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// The difference, or nothing if `other` is more.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u64)
    }
}

impl TryFrom<f64> for Usd {
    type Error = String;

    fn try_from(dollars: f64) -> Result<Self, String> {
        if !dollars.is_finite() || dollars < 0.0 {
            return Err(format!("{dollars} is no amount of dollars; give a number such as 2.50"));
        }
        Ok(Self((dollars * NANOS).round() as u64))
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.0 as f64 / NANOS
    }
}

impl FromStr for Usd {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let dollars = text.trim().trim_start_matches('$').parse::<f64>();
        dollars.map_err(|_| "give dollars as a number, such as 2.50".to_string())?.try_into()
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// A small amount gets more digits, so that it does not pass for nothing.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        f.pad(&match self.0 {
            1..100_000 => "<$0.0001".into(),
            nanos if nanos < 100_000_000 && nanos % 10_000_000 != 0 => format!("${dollars:.4}"),
            _ => format!("${dollars:.2}"),
        })
    }
}

impl Usd {
    /// One of `shares` equal parts of it.
    pub fn share(self, shares: u32) -> Self {
        self.times(1.0 / f64::from(shares))
    }
}
