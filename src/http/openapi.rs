//! The API's description, and the schemas of the Kafka messages.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::handlers::json;
use super::problem;
use super::routes::{self, RequestBody, Route};
use crate::wire::api::Problem;
use crate::wire::api::schemas::MESSAGES;
use crate::wire::outgoing::to_json;

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let router = Router::new()
        .route("/openapi.json", get(async || json(StatusCode::OK, to_json(&document()))));
    MESSAGES.into_iter().fold(router, |router, (name, describe)| {
        let schema =
            async move || json(StatusCode::OK, to_json(&describe(&mut SchemaGenerator::default())));
        router.route(&format!("/schemas/{name}.json"), get(schema))
    })
}

fn parameters(route: &Route, generator: &mut SchemaGenerator) -> Vec<Value> {
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut all: Vec<_> = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect();
    let query = route.query.map_or(Value::Null, |describe| describe(generator).to_value());
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        let required =
            query["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        all.push(json!({"name": name, "in": "query", "required": required, "schema": schema}));
    }
    all
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let mut responses = json!({"default": {
        "description": "An error",
        "content": {problem::CONTENT_TYPE: {"schema": generator.subschema_for::<Problem>()}},
    }});
    for &status in route.statuses {
        let description =
            StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        let content = json!({"application/json": {"schema": (route.response)(generator)}});
        responses[status.to_string()] = json!({"description": description, "content": content});
    }
    let parameters = parameters(route, generator);
    let mut operation = json!({"operationId": route.name, "summary": route.summary, "parameters": parameters, "responses": responses});
    let content = match route.body {
        RequestBody::None => return operation,
        RequestBody::Json(describe) => json!({"application/json": {"schema": describe(generator)}}),
        RequestBody::Xml => json!({"application/xml": {"schema": {"type": "string"}}}),
        RequestBody::Any => json!({"*/*": {}}),
    };
    operation["requestBody"] = json!({"required": true, "content": content});
    operation
}

fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|s| s.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.into_generator(), Map::new());
    for route in routes::all() {
        paths.entry(route.path).or_insert(json!({}))[route.method.as_str().to_lowercase()] =
            operation(&route, &mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "eventwait", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}
