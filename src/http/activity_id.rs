//! The activity that a request is about.

use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;

/// The `{id}` of the route. Browsers and proxies drop `.` and `..` from a path, so those two may
/// come in a header, with `-` in their place.
pub struct ActivityId(pub String);

impl<S: Send + Sync> FromRequestParts<S> for ActivityId {
    type Rejection = PathRejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, PathRejection> {
        let Path(id) = Path::<String>::from_request_parts(parts, state).await?;
        let given = parts.headers.get("eventwait-activity-id");
        let dots =
            [".", ".."].into_iter().find(|dots| id == "-" && given.is_some_and(|g| g == dots));
        Ok(Self(dots.map_or(id, str::to_owned)))
    }
}
