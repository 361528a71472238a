//! The console's files. They hold no data, and so need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 12] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/console/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/console/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/console/main.js", SCRIPT, include_str!("main.js")),
    ("/console/api.js", SCRIPT, include_str!("api.js")),
    ("/console/dom.js", SCRIPT, include_str!("dom.js")),
    ("/console/dialogs.js", SCRIPT, include_str!("dialogs.js")),
    ("/console/overview.js", SCRIPT, include_str!("overview.js")),
    ("/console/activity.js", SCRIPT, include_str!("activity.js")),
    ("/console/tree.js", SCRIPT, include_str!("tree.js")),
    ("/console/dead-letters.js", SCRIPT, include_str!("dead-letters.js")),
    ("/console/lists.js", SCRIPT, include_str!("lists.js")),
];

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)))
    })
}
