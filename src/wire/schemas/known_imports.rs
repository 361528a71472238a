//! Protobuf files that Confluent's registry has built in, so that schemas name no reference to them.

/// The path, the package and the declarations of each.
const FILES: [(&str, &str, &str); 8] = [
    (
        "confluent/meta.proto",
        "confluent",
        r#"import "google/protobuf/descriptor.proto";
           message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
           extend google.protobuf.FileOptions { Meta file_meta = 1088; }
           extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
           extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
           extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
           extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    ("confluent/type/decimal.proto", "confluent.type", CONFLUENT_DECIMAL),
    // The Python client's spelling.
    ("confluent/types/decimal.proto", "confluent.type", CONFLUENT_DECIMAL),
    ("google/type/decimal.proto", "google.type", "message Decimal { string value = 1; }"),
    (
        "google/type/date.proto",
        "google.type",
        "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "google.type",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    (
        "google/type/money.proto",
        "google.type",
        "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/latlng.proto",
        "google.type",
        "message LatLng { double latitude = 1; double longitude = 2; }",
    ),
];

const CONFLUENT_DECIMAL: &str =
    "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }";

pub fn source(path: &str) -> Option<String> {
    let (_, package, declarations) = FILES.iter().find(|(known, ..)| *known == path)?;
    Some(format!(r#"syntax = "proto3"; package {package}; {declarations}"#))
}
