//! Keeps other sites' pages, which the same browser may have open, from using the server.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const ONLY_OUR_OWN: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";

pub(super) async fn admit(
    State(names): State<Arc<Vec<Authority>>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, ONLY_OUR_OWN),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    match check(request.headers(), &names) {
        Ok(()) => (headers, next.run(request).await).into_response(),
        Err(reason) => (StatusCode::FORBIDDEN, headers, reason).into_response(),
    }
}

fn check(headers: &HeaderMap, names: &[Authority]) -> Result<(), &'static str> {
    let host: Option<Authority> = headers.get(HOST).and_then(|host| host.as_bytes().try_into().ok());
    // Any site can point a name of its own at this machine, and would then pass for the same origin.
    let is_ours = |host: &Authority| {
        let mut names = names.iter().map(Authority::host).chain(["localhost"]);
        host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|name| name.eq_ignore_ascii_case(host.host()))
    };
    let host = host
        .filter(is_ours)
        .ok_or("this server does not go by that name: start it with --allow-host NAME")?;
    // A browser names the origin of every WebSocket. Other programs need not.
    let is_same = |origin: &[u8]| {
        ["http", "https"]
            .iter()
            .any(|scheme| origin.eq_ignore_ascii_case(format!("{scheme}://{host}").as_bytes()))
    };
    match headers.get_all(ORIGIN).iter().all(|origin| is_same(origin.as_bytes())) {
        true => Ok(()),
        false => Err("this server answers only its own page, and the request has another origin"),
    }
}
