//! Reading secrets, keys and certificates, without repeating a secret in an error.

use std::path::{Path, PathBuf};

use super::error::SettingsError;
use crate::base::Secret;
use crate::wire::sources::{SignatureSetting, Verifier};

/// The setting `key`, from itself or from `key_file`.
pub fn secret(
    key: &str,
    value: &Option<Secret>,
    file: &Option<PathBuf>,
) -> Result<Option<Secret>, SettingsError> {
    let (secret, source) = match (value, file) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => {
            return Err(SettingsError::Invalid(format!(
                "{key} and {key}_file are both set; give one"
            )));
        }
        (Some(value), None) => (value.clone(), key.to_owned()),
        (None, Some(path)) => {
            let text = read(&format!("{key}_file"), path)?;
            (text.trim_end_matches(['\r', '\n']).into(), format!("the file in {key}_file"))
        }
    };
    if secret.expose().is_empty() {
        return Err(SettingsError::Invalid(format!(
            "{source} is empty; fill it in, or leave it out"
        )));
    }
    Ok(Some(secret))
}

pub fn verifier(setting: &SignatureSetting) -> Result<Verifier, SettingsError> {
    let key = format!("the secret_file of a {} signature", setting.scheme.as_str());
    let secrets = read(&key, &setting.secret_file)?.as_str().into();
    Verifier::new(setting.scheme, &secrets)
        .map_err(|why| SettingsError::Invalid(format!("{key} {why}")))
}

/// The error leaves out the path, which may be the secret itself, given to the wrong setting.
fn read(key: &str, path: &Path) -> Result<String, SettingsError> {
    let text = std::fs::read_to_string(path).map_err(|error| {
        SettingsError::Invalid(format!(
            "cannot read {key} ({error}); give the path of a UTF-8 text file"
        ))
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The text of a PEM file that must have a block of this kind.
pub fn pem(key: &str, file: &Option<PathBuf>, kind: &str) -> Result<Option<Secret>, SettingsError> {
    let Some(path) = file else { return Ok(None) };
    let text = read(key, path)?;
    if !text.contains(&format!("{kind}-----")) {
        return Err(SettingsError::Invalid(format!(
            "{key} has no {}; give a PEM file, which openssl can make from other formats",
            kind.to_lowercase()
        )));
    }
    Ok(Some(text.as_str().into()))
}
