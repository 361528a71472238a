//! Protobuf as JSON.
//!
//! Protobuf's own JSON mapping is not used: it has no limit on size, gives maps in no fixed order,
//! and knows no decimals.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{
    DynamicMessage, FileDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value,
};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use super::known_imports;
use super::output::{JsonOutput, Misfit};
use crate::domain::wording::{quote, suggestion};

/// No import has this name.
const ROOT: &str = "(schema)";
const SECOND: i128 = 1_000_000_000;

/// The text of each file, by the path under which it is imported.
struct ProtoFiles(HashMap<String, String>);

impl FileResolver for ProtoFiles {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.0.get(name).cloned().or_else(|| known_imports::source(name));
        parse(name, &text.ok_or_else(|| protox::Error::file_not_found(name))?)
    }
}

/// Confluent's registry gives `.proto` text, and Apicurio's a descriptor in base64.
fn parse(name: &str, text: &str) -> Result<File, protox::Error> {
    let Ok(bytes) = BASE64_STANDARD.decode(text) else { return File::from_source(name, text) };
    let descriptor = FileDescriptorProto::decode(&*bytes).map_err(protox::Error::new)?;
    let name = Some(name.to_owned());
    Ok(File::from_file_descriptor_proto(FileDescriptorProto { name, ..descriptor }))
}

/// The paths that a `.proto` file imports.
pub fn imports(text: &str) -> Result<Vec<String>, String> {
    Ok(parse(ROOT, text).map_err(explain)?.file_descriptor_proto().dependency.clone())
}

/// Only the debug form has the line.
fn explain(error: protox::Error) -> String {
    format!("{error:?}").replace(&format!("{ROOT}:"), "line ")
}

pub fn compile(text: &str, references: &[(String, String)]) -> Result<FileDescriptor, String> {
    let files = references.iter().cloned().chain([(ROOT.to_owned(), text.to_owned())]);
    let mut resolver = ChainFileResolver::new();
    resolver.add(GoogleFileResolver::new());
    resolver.add(ProtoFiles(files.collect()));
    let mut compiler = protox::Compiler::with_file_resolver(resolver);
    let pool = compiler.open_file(ROOT).map_err(explain)?.descriptor_pool();
    pool.get_file_by_name(ROOT).ok_or_else(|| "it is empty".to_owned())
}

/// The package of `file` may be left out of the name.
pub fn message_named(file: &FileDescriptor, name: &str) -> Result<MessageDescriptor, String> {
    let (pool, name) = (file.parent_pool(), name.trim().trim_start_matches('.'));
    let names = [format!("{}.{name}", file.package_name()), name.to_owned()];
    names.iter().find_map(|name| pool.get_message_by_name(name)).ok_or_else(|| {
        let known = Vec::from_iter(file.messages().map(|message| message.name().to_owned()));
        let remedy = suggestion(name, &known).unwrap_or(format!("; it has {}", known.join(", ")));
        format!("it has no message {}{remedy}", quote(name))
    })
}

/// Reads the path from `file` to a message: a count, and an index for each level. A count of 0
/// stands for the first message.
pub fn indexed_message(
    file: &FileDescriptor,
    bytes: &mut &[u8],
) -> Result<MessageDescriptor, Misfit> {
    let mut next = || decode_varint(bytes).ok().filter(|n| n % 2 == 0).map(|n| (n / 2) as usize);
    let mut find = || match next()? {
        0 => file.messages().next(),
        count => {
            let outer = file.messages().nth(next()?)?;
            (1..count).try_fold(outer, |outer, _| outer.child_messages().nth(next()?))
        }
    };
    find().ok_or_else(|| Misfit::new("its message indexes name no message of the schema"))
}

pub fn write(of: MessageDescriptor, bytes: &[u8], output: &mut JsonOutput) -> Result<(), Misfit> {
    message(&DynamicMessage::decode(of, bytes).map_err(Misfit::new)?, output)
}

fn message(whole: &DynamicMessage, output: &mut JsonOutput) -> Result<(), Misfit> {
    let descriptor = whole.descriptor();
    let get = |number| whole.get_field_by_number(number).unwrap_or(Cow::Owned(Value::Bool(false)));
    let number = |number| match get(number).as_ref() {
        Value::I32(number) => i128::from(*number),
        other => other.as_i64().unwrap_or(0).into(),
    };
    let bytes = |number| get(number).as_bytes().cloned().unwrap_or_default();
    let name = descriptor.full_name();
    match name.strip_prefix("google.protobuf.").unwrap_or_default() {
        "Timestamp" => output.instant(number(1) * SECOND + number(2), 1, |at| at.to_string()),
        "Duration" => {
            let seconds = bigdecimal::BigDecimal::new((number(1) * SECOND + number(2)).into(), 9);
            output.scalar(format!("{}s", seconds.normalized().to_plain_string()));
        }
        // Each of these stands for the one field that it has set.
        "Value" | "Struct" | "ListValue" | "BoolValue" | "BytesValue" | "StringValue"
        | "FloatValue" | "DoubleValue" | "Int32Value" | "Int64Value" | "UInt32Value"
        | "UInt64Value" => {
            let set = descriptor.fields().find(|field| whole.has_field(field));
            if let Some(field) = set.or_else(|| descriptor.fields().next()) {
                value(&whole.get_field(&field), &field.kind(), output)?;
            }
        }
        "Any" => {
            let url = get(1);
            let name = url.as_str().and_then(|url| url.rsplit('/').next()).unwrap_or_default();
            output.nest(b"{}", |output| {
                output.next(Some("type_url"))?;
                output.scalar(url.as_str());
                output.next(Some("value"))?;
                match descriptor.parent_pool().get_message_by_name(name) {
                    Some(known) => message(
                        &DynamicMessage::decode(known, bytes(2)).map_err(Misfit::new)?,
                        output,
                    )?,
                    None => output.base64(&bytes(2)),
                }
                Ok(())
            })?;
        }
        _ if name == "confluent.type.Decimal" => output.decimal(&bytes(1), number(3) as i64)?,
        _ if name == "google.type.Decimal" => {
            let text = get(1);
            // An empty one is 0.
            let text = text.as_str().filter(|text| !text.is_empty()).unwrap_or("0");
            let parsed = Some(text).filter(|text| text.len() <= 400).and_then(|t| t.parse().ok());
            let parsed: bigdecimal::BigDecimal =
                parsed.ok_or(Misfit::new("a decimal is no number"))?;
            let (unscaled, scale) = parsed.into_bigint_and_scale();
            output.decimal(&unscaled.to_signed_bytes_be(), scale)?;
        }
        _ => output.nest(b"{}", |output| fields(whole, output))?,
    }
    Ok(())
}

/// A field that can tell "not set" from its default is left out if it is not set.
fn fields(whole: &DynamicMessage, output: &mut JsonOutput) -> Result<(), Misfit> {
    for field in whole.descriptor().fields() {
        let has_default = field.field_descriptor_proto().default_value.is_some();
        if !field.supports_presence() || has_default || whole.has_field(&field) {
            output.next(Some(field.name()))?;
            let written = value(&whole.get_field(&field), &field.kind(), output);
            written.map_err(|misfit| misfit.within(field.name()))?;
        }
    }
    Ok(())
}

fn value(given: &Value, kind: &Kind, output: &mut JsonOutput) -> Result<(), Misfit> {
    match given {
        Value::Bool(truth) => output.scalar(truth),
        Value::I32(number) => output.scalar(number),
        Value::I64(number) => output.scalar(number),
        Value::U32(number) => output.scalar(number),
        Value::U64(number) => output.scalar(number),
        Value::F32(number) => output.float(*number),
        Value::F64(number) => output.float(*number),
        Value::String(text) => output.scalar(text),
        Value::Bytes(bytes) => output.base64(bytes),
        Value::EnumNumber(number) => match kind.as_enum().and_then(|all| all.get_value(*number)) {
            Some(known) if known.full_name() == "google.protobuf.NULL_VALUE" => output.scalar(()),
            Some(known) => output.scalar(known.name()),
            None => output.scalar(number),
        },
        Value::Message(inner) => message(inner, output)?,
        Value::List(items) => output.nest(b"[]", |output| {
            items
                .iter()
                .try_for_each(|item| output.next(None).and_then(|()| value(item, kind, output)))
        })?,
        Value::Map(entries) => {
            let kind = kind.as_message().map_or(Kind::Bytes, |e| e.map_entry_value_field().kind());
            let mut entries = Vec::from_iter(entries);
            entries.sort_unstable_by_key(|&(key, _)| key);
            output.nest(b"{}", |output| {
                entries.into_iter().try_for_each(|(key, item)| {
                    output.next(Some(&key_text(key))).and_then(|()| value(item, &kind, output))
                })
            })?;
        }
    }
    Ok(())
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(truth) => truth.to_string(),
        MapKey::I32(number) => number.to_string(),
        MapKey::I64(number) => number.to_string(),
        MapKey::U32(number) => number.to_string(),
        MapKey::U64(number) => number.to_string(),
        MapKey::String(text) => text.clone(),
    }
}
