//! Puts the page's files together, from its own parts and those of each kind of game.

use axum::Router;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::game::{Assets, GameKind};

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

/// Returns a route for each of the page's files.
pub(super) fn routes<S: Clone + Send + Sync + 'static>(kinds: &[Box<dyn GameKind>]) -> Router<S> {
    let joined =
        |part: fn(Assets) -> &'static str| kinds.iter().map(|kind| part(kind.assets())).collect::<String>();
    let page = include_str!("page/index.html")
        .replace("<!-- form -->", &joined(|assets| assets.form))
        .replace("<!-- stage -->", &joined(|assets| assets.stage));
    let keys: Vec<_> = kinds.iter().map(|kind| kind.key()).collect();
    let imports: String =
        keys.iter().map(|key| format!("import {key} from \"./games/{key}.js\";\n")).collect();
    let own = [
        ("/", HTML, page),
        ("/page.css", CSS, include_str!("page/page.css").to_owned() + &joined(|assets| assets.style)),
        ("/page.js", JAVASCRIPT, include_str!("page/page.js").into()),
        ("/controls.js", JAVASCRIPT, include_str!("page/controls.js").into()),
        ("/stage.js", JAVASCRIPT, include_str!("page/stage.js").into()),
        ("/games.js", JAVASCRIPT, format!("{imports}export default [{}];\n", keys.join(", "))),
    ];
    let own = own.map(|(path, content_type, text)| (path.to_owned(), content_type, text));
    let scripts = kinds
        .iter()
        .map(|kind| (format!("/games/{}.js", kind.key()), JAVASCRIPT, kind.assets().script.into()));
    own.into_iter().chain(scripts).fold(Router::new(), |router, (path, content_type, text)| {
        router.route(&path, get(([(CONTENT_TYPE, content_type)], Bytes::from(text))))
    })
}
