//! Reading secrets, keys and certificates, without repeating a secret in an error.

use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::cli::Failure;
use crate::domain::Secret;

/// The setting `key`, from itself or from `key_file`.
pub fn secret(
    key: &str,
    value: &Option<Secret>,
    file: &Option<PathBuf>,
) -> Result<Option<Secret>, Failure> {
    let (secret, source) = match (value, file) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => {
            return Err(Failure::Usage(format!("{key} and {key}_file are both set; give one")));
        }
        (Some(value), None) => (value.clone(), key.to_owned()),
        (None, Some(path)) => {
            let text = read(&format!("{key}_file"), path)?;
            (text.trim_end_matches(['\r', '\n']).into(), format!("the file in {key}_file"))
        }
    };
    if secret.expose().is_empty() {
        return Err(Failure::Usage(format!("{source} is empty; fill it in, or leave it out")));
    }
    Ok(Some(secret))
}

/// The error leaves out the path, which may be the secret itself, given to the wrong setting.
fn read(key: &str, path: &Path) -> Result<String, Failure> {
    let text = std::fs::read_to_string(path).map_err(|error| {
        Failure::Usage(format!("cannot read {key} ({error}); give the path of a UTF-8 text file"))
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The text of a PEM file that must have a block of this kind.
pub fn pem(key: &str, file: &Option<PathBuf>, kind: &str) -> Result<Option<Secret>, Failure> {
    let Some(path) = file else { return Ok(None) };
    let text = read(key, path)?;
    if !text.contains(&format!("{kind}-----")) {
        return Err(Failure::Usage(format!(
            "{key} has no {}; give a PEM file, which openssl can make from other formats",
            kind.to_lowercase()
        )));
    }
    Ok(Some(text.as_str().into()))
}

/// On a command line with a secret, a stray word may be the rest of it, split off by the shell.
pub fn without_stray_word(mut error: clap::Error) -> clap::Error {
    let command = super::layers::command();
    let secret = command.get_arguments().filter(|arg| arg.is_hide_env_values_set());
    let flags: Vec<_> = secret.filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect();
    let has_secret = std::env::args_os().any(|word| {
        flags.iter().any(|flag| word.to_string_lossy().split('=').next() == Some(flag))
    });
    let is_flag = |word: &ContextValue| word.to_string().starts_with("--");
    if has_secret
        && error.kind() == ErrorKind::UnknownArgument
        && !error.get(ContextKind::InvalidArg).is_some_and(is_flag)
    {
        let tip = "a value with spaces needs quotes".into();
        error.insert(ContextKind::InvalidArg, ContextValue::String(Secret::from("").to_string()));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    error
}
