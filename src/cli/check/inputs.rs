//! Turns the paths on the command line into definitions and files of messages.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;

use crate::curam::{self, Diagnostic, Loaded, Severity};
use crate::rules::Limits;

const EXTENSIONS: [&str; 4] = ["xml", "json", "jsonl", "ndjson"];
/// A file is read whole, so an endless one has to be cut off somewhere.
const MAX_FILE_MIB: u64 = 256;

pub enum InputFile {
    Definitions { file: String, loaded: Loaded },
    Messages { file: String, bytes: Vec<u8> },
}

/// Reads each file once, however often it is named. If the files may be `records`, XML is one of
/// those unless it has an event wait.
pub fn read(
    paths: &[PathBuf],
    limits: &Limits,
    records: bool,
) -> Vec<Result<InputFile, Diagnostic>> {
    let mut seen = HashSet::new();
    let mut inputs = Vec::new();
    for path in paths {
        match files(path) {
            Ok(mut files) => {
                files.retain(|file| seen.insert(std::path::absolute(file).unwrap_or(file.clone())));
                inputs.extend(files.iter().map(|file| read_file(file, limits, records)));
            }
            Err(diagnostic) => inputs.push(Err(diagnostic)),
        }
    }
    inputs
}

fn files(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if path == "-" || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let files = curam::visible_files(path, &EXTENSIONS)
        .map_err(|error| Diagnostic::unreadable(path, &error))?;
    if files.is_empty() {
        let message = format!(
            "the directory has no file that ends in .{}; name the one that directly holds them",
            EXTENSIONS.join(", .")
        );
        return Err(Diagnostic::about_file(Severity::Error, &path.to_string_lossy(), message));
    }
    Ok(files)
}

fn read_file(path: &Path, limits: &Limits, may_be_record: bool) -> Result<InputFile, Diagnostic> {
    let is_stdin = path == "-";
    let file = if is_stdin { "stdin".to_owned() } else { path.to_string_lossy().into_owned() };
    let is_named_xml = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("xml"));
    if is_named_xml && !may_be_record {
        return Ok(InputFile::Definitions { file, loaded: curam::load(path, limits) });
    }
    let bytes = if is_stdin { bounded(io::stdin()) } else { File::open(path).and_then(bounded) };
    let bytes = bytes.map_err(|error| Diagnostic::unreadable(Path::new(&file), &error))?;
    if bytes.len() as u64 > MAX_FILE_MIB << 20 {
        let message = format!("the file is larger than {MAX_FILE_MIB} MiB; check it in parts");
        return Err(Diagnostic::about_file(Severity::Error, &file, message));
    }
    let (start, ..) = UTF_8.decode(&bytes[..bytes.len().min(1024)]);
    let is_xml = start.trim_start().starts_with('<');
    Ok(if is_xml && (!may_be_record || UTF_8.decode(&bytes).0.contains("event-wait")) {
        InputFile::Definitions { loaded: curam::parse(&file, &bytes, limits), file }
    } else {
        InputFile::Messages { file, bytes }
    })
}

fn bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
