//! Fetching schemas through Confluent's API.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use ureq::http::Request;

use super::HttpsClient;
use crate::domain::Secret;
use crate::domain::wording::quote;
use crate::wire::schemas::{SchemaKind, SchemaText};

/// Of a schema with its references, which must fit in one record of the journal.
const MOST_BYTES: usize = 512 << 10;
const MOST_REFERENCES: usize = 200;
/// The subject, the version or the schema does not exist. A wrong URL gives none of these.
const NOT_FOUND: std::ops::RangeInclusive<u32> = 40401..=40403;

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
    kind: Option<SchemaKind>,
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

impl Registry {
    pub fn fetch(&self, id: u32) -> Result<SchemaText, RegistryError> {
        let unusable = |why: &str| RegistryError::Unusable(why.to_owned());
        let root = self.get(&format!("schemas/ids/{id}"))?.ok_or_else(|| {
            unusable(
                "which the registry does not have; check that the producer uses the same registry",
            )
        })?;
        let kind = root.kind.unwrap_or_default();
        let mut written =
            SchemaText { kind, text: root.schema, references: Vec::new(), message: None };
        let mut todo = root.references.filter(|_| kind != SchemaKind::Json).unwrap_or_default();
        let mut size = written.text.len();
        while let Some(ReferenceAnswer { name, subject, version }) = todo.pop() {
            if size > MOST_BYTES || written.references.len() > MOST_REFERENCES {
                break;
            } else if written.references.iter().any(|(known, _)| *known == name) {
                continue;
            }
            let encoded = utf8_percent_encode(&subject, NON_ALPHANUMERIC);
            let found = self.get(&format!("subjects/{encoded}/versions/{version}?deleted=true"))?;
            let found = found.ok_or_else(|| {
                let subject = quote(&subject);
                unusable(&format!("which needs version {version} of {subject}, and the registry does not have that; restore it"))
            })?;
            size += name.len() + found.schema.len();
            written.references.push((name, found.schema));
            todo.extend(found.references.into_iter().flatten());
        }
        if size > MOST_BYTES || written.references.len() > MOST_REFERENCES {
            return Err(unusable(&format!(
                "which has more than {MOST_REFERENCES} references, or with them more than \
                 {MOST_BYTES} bytes; use a smaller one"
            )));
        }
        Ok(written)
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
            let remedy = "check that it is running, schema_registry and schema_registry_ca_file";
            fail(format!("cannot be reached ({error})"), remedy)
        })?;
        let (status, body) = (answer.status(), answer.body());
        let code = serde_json::from_slice(body).map_or(0, |error: ErrorAnswer| error.error_code);
        match (status.as_u16(), serde_json::from_slice(body)) {
            (200, Ok(schema)) => Ok(Some(schema)),
            (404, _) if NOT_FOUND.contains(&code) => Ok(None),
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
