//! The JSON that a record decodes into, within limits.
//!
//! Every value adds at least a byte, so the limit on size also bounds the time.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use serde::Serialize;

use crate::base::wording::quote;

/// Names and defaults are not in a record, so its JSON may have this many bytes for each of its own,
/// and some to begin with.
const BYTES_FOR_EACH: usize = 256;
const BYTES_FOR_ANY: usize = 32 << 10;
const MOST_BYTES: usize = 32 << 20;
const MOST_DEPTH: usize = 100;
/// Of a decimal's bytes, and of its scale. Printing one takes quadratic time.
const DECIMAL_SIZE: usize = 200;

/// Why a record does not fit its schema.
#[derive(Debug)]
pub struct Misfit {
    cause: String,
    /// The innermost.
    field: Option<String>,
}

impl Misfit {
    pub fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), field: None }
    }

    pub fn within(self, field: &str) -> Self {
        Self { field: self.field.or_else(|| Some(quote(field))), ..self }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.field.iter().try_for_each(|field| write!(f, ", in the field {field}"))
    }
}

pub struct JsonOutput {
    bytes: Vec<u8>,
    limit: usize,
    depth: usize,
}

impl JsonOutput {
    pub fn for_input(size: usize) -> Self {
        let limit = (BYTES_FOR_ANY + BYTES_FOR_EACH * size).min(MOST_BYTES);
        Self { bytes: Vec::with_capacity(128 + 2 * size), limit, depth: 0 }
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    /// Writes an object or an array, between the two `brackets`.
    pub fn nest(
        &mut self,
        brackets: &[u8; 2],
        inside: impl FnOnce(&mut Self) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        if self.depth == MOST_DEPTH {
            return Err(Misfit::new(format!("it is nested more than {MOST_DEPTH} deep")));
        }
        self.bytes.push(brackets[0]);
        self.depth += 1;
        inside(self)?;
        self.depth -= 1;
        self.bytes.push(brackets[1]);
        Ok(())
    }

    /// Begins an item of an array, or a member of an object.
    pub fn next(&mut self, name: Option<&str>) -> Result<(), Misfit> {
        if self.bytes.len() > self.limit {
            return Err(Misfit::new(format!("its JSON would be over {} bytes", self.limit)));
        } else if !matches!(self.bytes.last(), Some(b'[' | b'{')) {
            self.bytes.push(b',');
        }
        if let Some(name) = name {
            self.scalar(name);
            self.bytes.push(b':');
        }
        Ok(())
    }

    pub fn scalar(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.bytes, &value).expect("a scalar can be encoded");
    }

    /// JSON has no number for the three that are not finite.
    pub fn float<F: Serialize + Into<f64> + Copy>(&mut self, number: F) {
        match number.into() {
            f64::INFINITY => self.scalar("Infinity"),
            f64::NEG_INFINITY => self.scalar("-Infinity"),
            wide if wide.is_nan() => self.scalar("NaN"),
            _ => self.scalar(number),
        }
    }

    pub fn base64(&mut self, bytes: &[u8]) {
        self.scalar(BASE64_STANDARD.encode(bytes));
    }

    /// `json` is valid.
    pub fn verbatim(&mut self, json: &str) {
        self.bytes.extend(json.bytes());
    }

    pub fn uuid(&mut self, bytes: &[u8]) -> Result<(), Misfit> {
        let uuid = uuid::Uuid::from_slice(bytes);
        self.scalar(uuid.map_err(|_| Misfit::new("a UUID is not 16 bytes"))?.to_string());
        Ok(())
    }

    /// `unscaled` is big-endian, in two's complement. `scale` is absent if it could not be read.
    pub fn decimal(&mut self, unscaled: &[u8], scale: Option<i64>) -> Result<(), Misfit> {
        let scale = scale.ok_or_else(|| Misfit::new("a decimal's scale is no whole number"))?;
        if unscaled.len() > DECIMAL_SIZE || scale.unsigned_abs() > DECIMAL_SIZE as u64 {
            return Err(Misfit::new(format!("a decimal has over {DECIMAL_SIZE} bytes or places")));
        }
        let number = BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale);
        // With a negative scale, zero would be printed as "000", which is not JSON.
        self.verbatim(&number.with_scale(scale.max(0)).to_plain_string());
        Ok(())
    }
}
