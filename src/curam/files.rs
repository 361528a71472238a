//! Loads definitions from a file or a directory.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::document::too_large;
use super::{Diagnostic, Loaded, Severity, parse};
use crate::base::Text;
use crate::base::wording::quote;
use crate::rules::Limits;

/// Loads one file, or every `*.xml` directly in a directory.
pub fn load(path: &Path, limits: &Limits) -> Loaded {
    if !path.is_dir() {
        return load_file(path, limits);
    }
    let files = match visible_files(path, &["xml"]) {
        Ok(files) => files,
        Err(error) => return Diagnostic::unreadable(path, &error).into(),
    };
    if files.is_empty() {
        let message = "the directory has no *.xml file; put the definitions directly in it";
        return Diagnostic::about_file(Severity::Warning, &path.to_string_lossy(), message).into();
    }
    let mut all = Loaded::default();
    let mut names = Names::default();
    for file in files {
        let mut loaded = load_file(&file, limits);
        names.claim(&file.to_string_lossy(), &mut loaded);
        all.definitions.extend(loaded.definitions);
        all.diagnostics.extend(loaded.diagnostics);
    }
    all
}

/// Which file each name came from.
#[derive(Default)]
pub struct Names(HashMap<Text, String>);

impl Names {
    /// Takes the names that a file gave. If another file has one of them, that is an error.
    pub fn claim(&mut self, file: &str, loaded: &mut Loaded) {
        let names = || loaded.definitions.iter().flat_map(|definition| definition.names());
        let Some((name, other)) = names().find_map(|name| self.0.get_key_value(name)) else {
            self.0.extend(names().map(|name| (name.clone(), file.to_owned())));
            return;
        };
        let message = format!("{other} also defines {}; rename one of the files", quote(name));
        loaded.diagnostics.push(Diagnostic::about_file(Severity::Error, file, message));
        loaded.definitions.clear();
    }
}

/// The files directly in a directory that have one of the extensions, sorted. Hidden entries are
/// left out, as a mounted ConfigMap has every file again under `..data`.
pub fn visible_files(directory: &Path, extensions: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let path = entry.path();
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let extension = path.extension().unwrap_or_default();
        let wanted = extensions.iter().any(|wanted| extension.eq_ignore_ascii_case(wanted));
        // A dangling link stays in, to be reported. A pipe would block whoever opens it.
        if wanted && !hidden && fs::metadata(&path).map_or(true, |target| target.is_file()) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

fn load_file(path: &Path, limits: &Limits) -> Loaded {
    let name = path.to_string_lossy();
    let most = limits.definition_size as u64;
    let read = || {
        let file = File::open(path)?;
        if file.metadata()?.len() > most {
            return Ok(too_large(&name, limits).into());
        }
        // A pipe or a device has no length, so the read is bounded too.
        let mut bytes = Vec::new();
        file.take(most.saturating_add(1)).read_to_end(&mut bytes)?;
        Ok(parse(&name, &bytes, limits))
    };
    read().unwrap_or_else(|error| Diagnostic::unreadable(path, &error).into())
}
