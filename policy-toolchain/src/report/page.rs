//! The frame and the style that every report shares, a sweep's too.

use anyhow::Result;
use minijinja::{Environment, HtmlEscape, UndefinedBehavior, Value, context};

use crate::statistics::significant;

/// Returns a page that needs no other file. `body` is a template, whose `values` stay text wherever it puts them.
///
/// `head` is HTML of ours, for the page's head.
pub fn render_page(title: &str, head: &str, body: &str, values: Value) -> Result<String> {
    let body = render(body, values)?;
    render(
        include_str!("templates/page.html"),
        context! { title, head, body, style => include_str!("templates/style.css") },
    )
}

/// Fills in a part of a page.
pub(crate) fn render(template: &str, values: Value) -> Result<String> {
    let mut templates = Environment::new();
    // Otherwise a name that the page does not get would silently leave its part out.
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("places", |value: f64, places: usize| format!("{value:.places$}"));
    templates.add_filter("short", short);
    templates.add_filter("grouped", grouped);
    templates.add_filter("message", message);
    // The extension makes the engine escape every value.
    Ok(templates.render_named_str("page.html", template, values)?)
}

/// Writes a number with four significant digits.
fn short(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        1e-4..1e7 => significant(value, 4).to_string(),
        _ => format!("{:e}", significant(value, 4)),
    }
}

fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// Escapes a command's message, and sets what it has between backticks as code.
fn message(text: &str) -> Value {
    let parts: Vec<_> = text.split('`').map(|part| HtmlEscape(part).to_string()).collect();
    let pair = |pair: &[String]| {
        pair.get(1).map_or(pair[0].clone(), |code| format!("{}<code>{code}</code>", pair[0]))
    };
    Value::from_safe_string(if parts.len() % 2 == 1 {
        parts.chunks(2).map(pair).collect()
    } else {
        parts.join("`")
    })
}

#[test]
fn values_are_formatted_and_stay_text() {
    let template = "{{ count | grouped }} {{ small | short }} {{ text | message }} {{ odd | message }}";
    let values = context! { count => 12_003_040, small => 1.23456e-7, text => "a `<b>` <i>", odd => "`<b>" };
    assert_eq!(
        render(template, values).unwrap(),
        "12,003,040 1.235e-7 a <code>&lt;b&gt;</code> &lt;i&gt; `&lt;b&gt;"
    );
}
