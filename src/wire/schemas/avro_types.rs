//! Reading an Avro schema, as leniently as Confluent's tools have Java read one.
//!
//! The `apache-avro` crate keeps to the specification, and so refuses what Debezium writes by
//! default, such as a hyphen in a namespace. It also drops a logical type that it finds fault with,
//! which leaves a decimal as bytes. This reads only what decoding needs, and checks nothing else.

use foldhash::HashMap;
use serde_json::Value;

use super::logical::{self, CONNECT_DECIMAL, TimeType, VARIABLE_DECIMAL};
use crate::base::wording::{cut, quote};

/// The place of a type in [`AvroSchema::types`].
pub type TypeNumber = usize;

#[derive(Debug)]
pub struct AvroSchema {
    /// Each with its full name. That of an unnamed type is its kind, such as `string`.
    pub types: Vec<(String, AvroType)>,
    pub root: TypeNumber,
}

#[derive(Debug)]
pub enum AvroType {
    Null,
    Boolean,
    Integer,
    Float,
    Double,
    String,
    Time(TimeType),
    /// With its size, if that is fixed.
    Bytes(Option<usize>, BytesMeaning),
    Enum(Vec<String>),
    Union(Vec<TypeNumber>),
    Array(TypeNumber),
    Map(TypeNumber),
    Record(Vec<(String, TypeNumber)>),
    VariableDecimal,
    Variant,
    /// A name that was used before its definition.
    SameAs(TypeNumber),
}

#[derive(Clone, Copy, Debug)]
pub enum BytesMeaning {
    Plain,
    Decimal { scale: Option<i64> },
    BigDecimal,
    Uuid,
    Duration,
}

impl AvroSchema {
    /// The references may come in any order.
    pub fn parse(text: &str, references: &[(String, String)]) -> Result<Self, String> {
        let mut parser = AvroParser::default();
        for (name, text) in references {
            parser.file(text).map_err(|why| format!("in {}, {why}", quote(name)))?;
        }
        let root = parser.file(text)?;
        for (number, name, namespace) in std::mem::take(&mut parser.undefined) {
            let defined = parser.look_up(&name, &namespace);
            let defined = defined.ok_or(format!("the type {} is not defined", quote(&name)))?;
            parser.types[number] = (parser.types[defined].0.clone(), AvroType::SameAs(defined));
        }
        Ok(Self { types: parser.types, root })
    }

    /// A union has none.
    pub fn name(&self) -> Option<&str> {
        let (name, root) = &self.types[self.root];
        (!matches!(root, AvroType::Union(_))).then_some(name)
    }
}

#[derive(Default)]
struct AvroParser {
    types: Vec<(String, AvroType)>,
    /// The latest definition of each full name.
    defined: HashMap<String, TypeNumber>,
    /// Each with the name, and the namespace in which it was used.
    undefined: Vec<(TypeNumber, String, String)>,
}

fn full_name(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').to_owned(),
        false => format!("{namespace}.{name}"),
    }
}

fn lacks(what: &str, schema: &Value) -> String {
    format!("{} has no valid {what}", cut(&schema.to_string()))
}

fn list<'a>(schema: &'a Value, what: &str) -> Result<&'a Vec<Value>, String> {
    schema[what].as_array().ok_or_else(|| lacks(what, schema))
}

/// Debezium names its types only in `connect.name`.
fn logical_names(schema: &Value) -> impl Iterator<Item = &str> {
    ["logicalType", "connect.name"].into_iter().filter_map(|key| schema[key].as_str())
}

/// As the specification says, a logical type on a base that cannot hold it is ignored.
fn bytes_meaning(schema: &Value) -> BytesMeaning {
    let size = schema["size"].as_u64();
    let meaning = |name| match name {
        "decimal" | CONNECT_DECIMAL => {
            let scale = schema.get("scale").unwrap_or(&schema["connect.parameters"]["scale"]);
            Some(BytesMeaning::Decimal { scale: logical::scale(scale) })
        }
        "big-decimal" => Some(BytesMeaning::BigDecimal),
        "uuid" if size.is_none_or(|size| size == 16) => Some(BytesMeaning::Uuid),
        "duration" if size == Some(12) => Some(BytesMeaning::Duration),
        _ => None,
    };
    logical_names(schema).find_map(meaning).unwrap_or(BytesMeaning::Plain)
}

impl AvroParser {
    fn file(&mut self, text: &str) -> Result<TypeNumber, String> {
        let (mut text, not_json) = (text.to_owned(), |why| format!("it is not JSON: {why}"));
        json_strip_comments::strip(&mut text).map_err(|error| not_json(error.to_string()))?;
        self.read(&serde_json::from_str(&text).map_err(|error| not_json(error.to_string()))?, "")
    }

    fn add(&mut self, name: &str, one: AvroType) -> TypeNumber {
        self.types.push((name.to_owned(), one));
        self.types.len() - 1
    }

    fn look_up(&self, name: &str, namespace: &str) -> Option<TypeNumber> {
        self.defined.get(&full_name(name, namespace)).or(self.defined.get(name)).copied()
    }

    fn read(&mut self, schema: &Value, namespace: &str) -> Result<TypeNumber, String> {
        let kind = match (schema, &schema["type"]) {
            (Value::Array(branches), _) => {
                let branches = branches.iter().map(|branch| self.read(branch, namespace));
                let union = AvroType::Union(branches.collect::<Result<_, _>>()?);
                return Ok(self.add("union", union));
            }
            (Value::String(kind), _) | (_, Value::String(kind)) => kind.as_str(),
            (_, Value::Null) => return Err(lacks("type", schema)),
            (_, inner) => return self.read(inner, namespace),
        };
        let one = match kind {
            "null" => AvroType::Null,
            "boolean" => AvroType::Boolean,
            "int" | "long" => {
                let time = logical_names(schema).find_map(TimeType::named);
                time.filter(|time| time.base() == kind).map_or(AvroType::Integer, AvroType::Time)
            }
            "float" => AvroType::Float,
            "double" => AvroType::Double,
            "string" => AvroType::String,
            "bytes" => AvroType::Bytes(None, bytes_meaning(schema)),
            "array" if schema.is_object() => {
                AvroType::Array(self.read(&schema["items"], namespace)?)
            }
            "map" if schema.is_object() => AvroType::Map(self.read(&schema["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if schema.is_object() => {
                return self.define(kind, schema, namespace);
            }
            name => return Ok(self.refer_to(name, namespace)),
        };
        Ok(self.add(kind, one))
    }

    fn refer_to(&mut self, name: &str, namespace: &str) -> TypeNumber {
        self.look_up(name, namespace).unwrap_or_else(|| {
            let number = self.add(name, AvroType::Null);
            self.undefined.push((number, name.to_owned(), namespace.to_owned()));
            number
        })
    }

    fn define(&mut self, kind: &str, schema: &Value, outer: &str) -> Result<TypeNumber, String> {
        let name = schema["name"].as_str().ok_or_else(|| lacks("name", schema))?;
        let name = full_name(name, schema["namespace"].as_str().unwrap_or(outer));
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        // Its own fields may refer to it, so it is known before it is read.
        let number = self.add(&name, AvroType::Null);
        self.defined.insert(name.clone(), number);
        for alias in schema["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            self.defined.entry(full_name(alias, namespace)).or_insert(number);
        }
        self.types[number].1 = match kind {
            "enum" => {
                let text = |symbol: &Value| symbol.as_str().map(str::to_owned);
                let symbols = list(schema, "symbols")?.iter().map(text).collect::<Option<_>>();
                AvroType::Enum(symbols.ok_or_else(|| lacks("symbols", schema))?)
            }
            "fixed" => {
                let size = schema["size"].as_u64().ok_or_else(|| lacks("size", schema))?;
                AvroType::Bytes(Some(size as usize), bytes_meaning(schema))
            }
            _ => self.record(schema, &name, namespace)?,
        };
        Ok(number)
    }

    fn record(&mut self, schema: &Value, name: &str, namespace: &str) -> Result<AvroType, String> {
        let mut fields = Vec::new();
        for field in list(schema, "fields")? {
            let name = field["name"].as_str().ok_or_else(|| lacks("name", field))?;
            let of = field.get("type").ok_or_else(|| lacks("type", field))?;
            fields.push((name.to_owned(), self.read(of, namespace)?));
        }
        let is_named = |wanted| logical_names(schema).chain([name]).any(|own| own == wanted);
        let layout = fields.iter().map(|(name, of)| [name.as_str(), self.types[*of].0.as_str()]);
        Ok(match Vec::from_iter(layout)[..] {
            [["scale", "int"], ["value", "bytes"]] if is_named(VARIABLE_DECIMAL) => {
                AvroType::VariableDecimal
            }
            [["metadata", "bytes"], ["value", "bytes"]] if is_named("variant") => AvroType::Variant,
            _ => AvroType::Record(fields),
        })
    }
}
