//! Fetching schemas through Confluent's API.

use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Deserialize;
use ureq::http::Request;

use super::HttpsClient;
use crate::base::Secret;
use crate::base::wording::quote;
use crate::wire::schemas::{SchemaAddress, SchemaKind, SchemaLabel, SchemaText};

/// Of a schema with its references, which must fit in one record of the journal.
const MOST_BYTES: usize = 512 << 10;
const MOST_REFERENCES: usize = 200;
/// The subject, the version or the schema does not exist. A wrong URL gives none of these.
const NOT_FOUND: std::ops::RangeInclusive<u32> = 40401..=40403;
/// The registry has understood the request, and finds its subject or version invalid.
const INVALID: std::ops::Range<u32> = 42200..42300;
/// Older registries lack this route.
const BY_GUID: &str = "schemas/guids/";

#[derive(Debug)]
pub struct Registry {
    pub client: HttpsClient,
    /// Without a slash at its end.
    pub url: String,
    pub authorization: Option<Secret>,
}

#[derive(Debug)]
pub enum RegistryError {
    /// It gave no answer about the schema. This has the cause and the remedy.
    Unavailable(String),
    /// Its answer shows that no record with this id can be read. This completes "it has the id 7, …".
    Unusable(String),
}

#[derive(Deserialize)]
struct SchemaAnswer {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    /// With its context, as in `:.eu:orders-value`, unless that is the default one.
    subject: Option<String>,
    references: Option<Vec<ReferenceAnswer>>,
}

#[derive(Deserialize)]
struct ReferenceAnswer {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct ErrorAnswer {
    error_code: u32,
}

fn encoded(subject: &str) -> PercentEncode<'_> {
    utf8_percent_encode(subject, NON_ALPHANUMERIC)
}

fn unusable(why: &str) -> RegistryError {
    RegistryError::Unusable(why.to_owned())
}

fn too_large() -> RegistryError {
    unusable(&format!(
        "which has more than {MOST_REFERENCES} references, or with them more than {MOST_BYTES} \
         bytes; use a smaller one"
    ))
}

impl SchemaAnswer {
    fn kind(&self) -> Result<SchemaKind, RegistryError> {
        match self.kind.as_deref() {
            None | Some("AVRO") => Ok(SchemaKind::Avro),
            Some("PROTOBUF") => Ok(SchemaKind::Protobuf),
            Some("JSON") => Ok(SchemaKind::Json),
            Some(other) => Err(unusable(&format!(
                "which is of the type {}; use Avro, Protobuf or JSON Schema",
                quote(other)
            ))),
        }
    }

    /// A reference that names no context is in that of the schema which has it.
    fn take_references(&mut self) -> Vec<ReferenceAnswer> {
        let qualified = self.subject.as_deref().and_then(|subject| subject.strip_prefix(":."));
        let mut references = self.references.take().unwrap_or_default();
        if let Some((context, _)) = qualified.and_then(|subject| subject.split_once(':')) {
            for reference in references.iter_mut().filter(|one| !one.subject.starts_with(":.")) {
                reference.subject = format!(":.{context}:{}", reference.subject);
            }
        }
        references
    }
}

impl Registry {
    pub fn fetch(&self, address: SchemaAddress<'_>) -> Result<SchemaText, RegistryError> {
        let mut root = self.find(address)?.ok_or_else(|| {
            unusable(
                "which the registry does not have; check that the producer uses the same registry",
            )
        })?;
        let kind = root.kind()?;
        let mut todo = if kind == SchemaKind::Json { Vec::new() } else { root.take_references() };
        let mut written =
            SchemaText { kind, text: root.schema, references: Vec::new(), message: None };
        let mut size = written.text.len();
        while let Some(ReferenceAnswer { name, subject, version }) = todo.pop() {
            if size > MOST_BYTES || written.references.len() > MOST_REFERENCES {
                break;
            } else if written.references.iter().any(|(known, _)| *known == name) {
                continue;
            }
            let found = self
                .get(&format!("subjects/{}/versions/{version}?deleted=true", encoded(&subject)))?;
            let mut found = found.ok_or_else(|| {
                let subject = quote(&subject);
                unusable(&format!("which needs version {version} of {subject}, and the registry does not have that; restore it"))
            })?;
            size += name.len() + found.schema.len();
            todo.extend(found.take_references());
            written.references.push((name, found.schema));
        }
        if size > MOST_BYTES || written.references.len() > MOST_REFERENCES {
            return Err(too_large());
        }
        Ok(written)
    }

    fn find(&self, address: SchemaAddress<'_>) -> Result<Option<SchemaAnswer>, RegistryError> {
        let path = match address.label {
            SchemaLabel::Number(number) => format!("schemas/ids/{number}"),
            SchemaLabel::Guid(guid) => return self.get(&format!("{BY_GUID}{guid}")),
        };
        let Some(subject) = address.subject else { return self.get(&path) };
        // Confluent's registry goes on to its default context if no context has the id under that
        // subject, as with subjects that are named after their records. Others may stop there.
        match self.get(&format!("{path}?subject={}", encoded(&subject.concat())))? {
            None => self.get(&path),
            found => Ok(found),
        }
    }

    /// Absent if the registry says that it has no such thing.
    fn get(&self, path: &str) -> Result<Option<SchemaAnswer>, RegistryError> {
        let fail = |what: String, remedy: &str| {
            RegistryError::Unavailable(format!(
                "the schema registry at {} {what}; {remedy}",
                self.url
            ))
        };
        let mut request = Request::get(format!("{}/{path}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization.expose());
        }
        let request = request.body(Default::default()).map_err(Into::into);
        let answer = request.and_then(|request| self.client.send(request)).map_err(|error| {
            if matches!(error, ureq::Error::BodyExceedsLimit(_)) {
                return too_large();
            }
            let remedy = "check that it is running, schema_registry and schema_registry_ca_file";
            fail(format!("cannot be reached ({error})"), remedy)
        })?;
        let (status, body) = (answer.status(), answer.body());
        let code = serde_json::from_slice(body).map_or(0, |error: ErrorAnswer| error.error_code);
        match (status.as_u16(), serde_json::from_slice(body)) {
            (200, Ok(schema)) => Ok(Some(schema)),
            (404, _) if NOT_FOUND.contains(&code) => Ok(None),
            (422, _) if INVALID.contains(&code) => Ok(None),
            (400 | 404 | 405 | 501, _) if path.starts_with(BY_GUID) => {
                // This fails too if it is the URL that is wrong.
                self.get(&format!("schemas/ids/{}", i32::MAX))?;
                Err(unusable(
                    "and the registry cannot look up a GUID; upgrade it, or have the producer put \
                     the schema's number before the value",
                ))
            }
            (401 | 403, _) => Err(fail(
                format!("refused the credentials ({status})"),
                "correct schema_registry_username and its password, or schema_registry_token",
            )),
            (429 | 500.., _) => Err(fail(format!("answered {status}"), "see to the registry")),
            _ => Err(fail(
                format!("answered {status}, and not as a registry does"),
                "set schema_registry to the URL that comes before /schemas",
            )),
        }
    }
}
