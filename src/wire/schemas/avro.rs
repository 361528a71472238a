//! Avro's binary encoding as JSON.
//!
//! The crate parses schemas. Its reader is not used, because it believes the counts in a record: a
//! few bytes can claim billions of nulls, or recurse until the stack ends.

use std::collections::HashMap;

use apache_avro::Schema as Type;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, RecordSchema, UuidSchema};
use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::Value;

use super::output::{JsonOutput, Misfit};

/// Debezium names its types only in `connect.name`. These logical types are encoded alike.
const DEBEZIUM_TYPES: [(&str, &str); 6] = [
    ("io.debezium.time.Date", "date"),
    ("io.debezium.time.Time", "time-millis"),
    ("io.debezium.time.MicroTime", "time-micros"),
    ("io.debezium.time.Timestamp", "timestamp-millis"),
    ("io.debezium.time.MicroTimestamp", "timestamp-micros"),
    ("io.debezium.time.NanoTimestamp", "timestamp-nanos"),
];

const MICRO: i64 = 1000;
const MILLI: i64 = 1000 * MICRO;
const DAY: i64 = 86_400_000 * MILLI;

#[derive(Debug)]
pub struct AvroSchema {
    root: Type,
    named: HashMap<Name, Type>,
}

impl AvroSchema {
    pub fn parse(text: &str, references: &[(String, String)]) -> Result<Self, String> {
        let prepared = |text: &str| {
            let mut json =
                serde_json::from_str(text).map_err(|e| format!("it is not JSON: {e}"))?;
            prepare(&mut json);
            Ok::<_, String>(json.to_string())
        };
        let others: Vec<_> =
            references.iter().map(|(_, text)| prepared(text)).collect::<Result<_, _>>()?;
        let (root, others) =
            Type::parse_str_with_list(&prepared(text)?, others).map_err(|e| e.to_string())?;
        let mut named = HashMap::new();
        others.iter().chain([&root]).for_each(|one| add_named(one, &mut named));
        Ok(Self { root, named })
    }

    pub(super) fn write(&self, bytes: &[u8], output: &mut JsonOutput) -> Result<(), Misfit> {
        let mut reader = AvroReader { bytes, named: &self.named };
        reader.value(&self.root, output)?;
        match reader.bytes.len() {
            0 => Ok(()),
            left => Err(Misfit::new(format!("{left} bytes are left over"))),
        }
    }
}

/// Adds Debezium's logical types. It also drops defaults, which only a reader's schema uses, and
/// which Java's parser checks less strictly than the crate.
fn prepare(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(prepare),
        Value::Object(members) => {
            members.remove("default");
            let name = members.get("connect.name").and_then(Value::as_str);
            if let Some((_, logical)) = DEBEZIUM_TYPES.iter().find(|(own, _)| Some(*own) == name) {
                members.entry("logicalType").or_insert((*logical).into());
            }
            members.values_mut().for_each(prepare);
        }
        _ => {}
    }
}

fn add_named(one: &Type, named: &mut HashMap<Name, Type>) {
    match one {
        Type::Ref { .. } => return,
        Type::Array(array) => add_named(&array.items, named),
        Type::Map(map) => add_named(&map.types, named),
        Type::Union(union) => union.variants().iter().for_each(|one| add_named(one, named)),
        Type::Record(record) => record.fields.iter().for_each(|one| add_named(&one.schema, named)),
        _ => {}
    }
    named.extend(one.name().map(|name| (name.clone(), one.clone())));
}

struct AvroReader<'a> {
    /// Those still unread.
    bytes: &'a [u8],
    named: &'a HashMap<Name, Type>,
}

impl<'a> AvroReader<'a> {
    fn value(&mut self, of: &Type, output: &mut JsonOutput) -> Result<(), Misfit> {
        let utc = |instant: Timestamp| instant.to_string();
        let local = |instant| Offset::UTC.to_datetime(instant).to_string();
        let date = |instant| Offset::UTC.to_datetime(instant).date().to_string();
        match of {
            Type::Null => output.scalar(()),
            Type::Boolean => output.scalar(self.fixed()? != [0]),
            Type::Int | Type::Long => output.scalar(self.long()?),
            Type::Float => output.float(f32::from_le_bytes(self.fixed()?)),
            Type::Double => output.float(f64::from_le_bytes(self.fixed()?)),
            Type::String | Type::Uuid(UuidSchema::String) => output.scalar(self.text()?),
            Type::Bytes => output.base64(self.sized()?),
            Type::Fixed(fixed) | Type::Duration(fixed) => output.base64(self.take(fixed.size)?),
            Type::Uuid(UuidSchema::Bytes) => output.scalar(uuid(self.sized()?)?),
            Type::Uuid(UuidSchema::Fixed(fixed)) => output.scalar(uuid(self.take(fixed.size)?)?),
            Type::Enum(names) => output.scalar(self.indexed(&names.symbols)?),
            Type::Union(union) => {
                let branch = self.indexed(union.variants())?;
                self.value(branch, output)?;
            }
            Type::Ref { name } => {
                let found = self.named.get(name);
                self.value(
                    found.ok_or_else(|| Misfit::new(format!("{name} is not defined")))?,
                    output,
                )?;
            }
            Type::Record(record) => self.record(record, output)?,
            Type::Array(array) => {
                output.nest(b"[]", |output| self.blocks(&array.items, false, output))?
            }
            Type::Map(map) => output.nest(b"{}", |output| self.blocks(&map.types, true, output))?,
            Type::Decimal(DecimalSchema { scale, inner, .. }) => {
                let unscaled = match inner {
                    InnerDecimalSchema::Bytes => self.sized(),
                    InnerDecimalSchema::Fixed(fixed) => self.take(fixed.size),
                };
                output.decimal(unscaled?, *scale as i64)?;
            }
            Type::BigDecimal => {
                let mut inner = Self { bytes: self.sized()?, ..*self };
                output.decimal(inner.sized()?, inner.long()?)?;
            }
            Type::Date => output.instant(self.long()?.into(), DAY, date),
            Type::TimeMillis => self.time_of_day(MILLI, output)?,
            Type::TimeMicros => self.time_of_day(MICRO, output)?,
            Type::TimestampMillis => output.instant(self.long()?.into(), MILLI, utc),
            Type::TimestampMicros => output.instant(self.long()?.into(), MICRO, utc),
            Type::TimestampNanos => output.instant(self.long()?.into(), 1, utc),
            Type::LocalTimestampMillis => output.instant(self.long()?.into(), MILLI, local),
            Type::LocalTimestampMicros => output.instant(self.long()?.into(), MICRO, local),
            Type::LocalTimestampNanos => output.instant(self.long()?.into(), 1, local),
        }
        Ok(())
    }

    fn record(&mut self, record: &RecordSchema, output: &mut JsonOutput) -> Result<(), Misfit> {
        // Debezium's form of a column whose scale is not fixed.
        if record.name.name() == "VariableScaleDecimal"
            && record.name.namespace() == Some("io.debezium.data")
        {
            let scale = self.long()?;
            return output.decimal(self.sized()?, scale);
        }
        output.nest(b"{}", |output| {
            record.fields.iter().try_for_each(|field| {
                output.next(Some(&field.name))?;
                self.value(&field.schema, output).map_err(|misfit| misfit.within(&field.name))
            })
        })
    }

    /// The items of an array or a map.
    fn blocks(
        &mut self,
        of: &Type,
        has_names: bool,
        output: &mut JsonOutput,
    ) -> Result<(), Misfit> {
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // The size of the block follows, for readers that skip it.
                ..0 => drop(self.long()?),
                _ => {}
            }
            for _ in 0..count.unsigned_abs() {
                output.next(has_names.then(|| self.text()).transpose()?)?;
                self.value(of, output)?;
            }
        }
    }

    /// MySQL's times may be negative or longer than a day. Those stay numbers.
    fn time_of_day(&mut self, unit: i64, output: &mut JsonOutput) -> Result<(), Misfit> {
        let time = |instant| Offset::UTC.to_datetime(instant).time().to_string();
        match self.long()? {
            count if (0..DAY / unit).contains(&count) => output.instant(count.into(), unit, time),
            count => output.scalar(count),
        }
        Ok(())
    }

    fn indexed<'s, T>(&mut self, choices: &'s [T]) -> Result<&'s T, Misfit> {
        let index = self.long()?;
        let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
        chosen.ok_or_else(|| {
            Misfit::new(format!("it picks number {index} of {} choices", choices.len()))
        })
    }

    fn long(&mut self) -> Result<i64, Misfit> {
        let zigzag = prost_reflect::prost::encoding::decode_varint(&mut self.bytes);
        let zigzag = zigzag.map_err(|_| Misfit::new("a number is cut off or too long"))?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn text(&mut self) -> Result<&'a str, Misfit> {
        str::from_utf8(self.sized()?).map_err(|_| Misfit::new("a string is not UTF-8"))
    }

    fn sized(&mut self) -> Result<&'a [u8], Misfit> {
        let size = self.long()?;
        self.take(size.try_into().unwrap_or(usize::MAX))
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Misfit> {
        self.take(N)?.try_into().map_err(Misfit::new)
    }

    fn take(&mut self, size: usize) -> Result<&'a [u8], Misfit> {
        self.bytes.split_off(..size).ok_or_else(|| Misfit::new("it ends too soon"))
    }
}

fn uuid(bytes: &[u8]) -> Result<String, Misfit> {
    let uuid = uuid::Uuid::from_slice(bytes).map_err(|_| Misfit::new("a UUID is not 16 bytes"))?;
    Ok(uuid.to_string())
}
