//! The `schema` of a source: an `.avsc` file, or a `.proto` file with those that it imports.

use std::path::Path;

use encoding_rs::UTF_8;

use crate::wire::schemas::{SchemaFile, SchemaKind, SchemaText, imports};

/// The journal keeps it with the settings, in one record.
const MOST_BYTES: usize = 256 << 10;

pub fn read(path: &Path, message: Option<String>) -> Result<SchemaFile, String> {
    let is_protobuf = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("proto"));
    let kind = match (is_protobuf, &message) {
        (true, Some(_)) => SchemaKind::Protobuf,
        (false, None) => SchemaKind::Avro,
        (true, None) => return Err("a .proto schema needs message; name the values' type".into()),
        (false, Some(_)) => return Err("message goes with a schema in a .proto file".into()),
    };
    let compile = || {
        let text = text_of(path).map_err(|error| format!("it cannot be read: {error}"))?;
        let references = if is_protobuf { imported(path, &text)? } else { Vec::new() };
        if text.len() + references.iter().map(|(_, text)| text.len()).sum::<usize>() > MOST_BYTES {
            return Err(format!("with its imports it has more than {MOST_BYTES} bytes"));
        }
        SchemaText { kind, text, references, message }.try_into()
    };
    compile().map_err(|why| format!("the schema {} cannot be used: {why}", path.display()))
}

fn text_of(path: &Path) -> std::io::Result<String> {
    Ok(UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

/// Each is looked for in the directory of `path`, and then in those above it. One that is not found
/// may be built in.
fn imported(path: &Path, text: &str) -> Result<Vec<(String, String)>, String> {
    let (mut todo, mut found) = (imports(text)?, Vec::<(String, String)>::new());
    let path = std::path::absolute(path).unwrap_or_default();
    while let Some(name) = todo.pop() {
        let mut candidates = path.ancestors().skip(1).map(|directory| directory.join(&name));
        if found.iter().all(|(known, _)| *known != name)
            && let Some(text) = candidates.find_map(|path| text_of(&path).ok())
        {
            todo.extend(imports(&text).map_err(|why| format!("in {name}, {why}"))?);
            found.push((name, text));
        }
    }
    Ok(found)
}
