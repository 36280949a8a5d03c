//! Checks that every link among the project's pages leads somewhere.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use end_to_end::repository;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

fn pages() -> Vec<PathBuf> {
    let is_ours = |name: &str| !(name.starts_with('.') || ["target", "runs"].contains(&name));
    let entries = WalkDir::new(repository("").canonicalize().unwrap()).into_iter();
    let entries =
        entries.filter_entry(|entry| entry.depth() == 0 || is_ours(&entry.file_name().to_string_lossy()));
    entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension() == Some("md".as_ref()))
        .collect()
}

/// Returns a page's links, and the anchors that GitHub gives its headings.
fn links_and_anchors(page: &Path) -> (Vec<String>, BTreeSet<String>) {
    let (mut links, mut anchors, mut heading) = (Vec::new(), BTreeSet::new(), String::new());
    for event in Parser::new_ext(&std::fs::read_to_string(page).unwrap(), Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.to_string())
            }
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
                anchors.insert(heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect());
            }
            _ => {}
        }
    }
    (links, anchors)
}

#[test]
fn no_link_is_broken() {
    let pages = pages();
    assert!(pages.len() > 30);
    let mut broken = Vec::new();
    for page in &pages {
        for link in links_and_anchors(page).0.iter().filter(|link| !link.starts_with("https://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.parent().unwrap().join(path) };
            if !target.exists() || !(anchor.is_empty() || links_and_anchors(&target).1.contains(anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page_of_the_manual() {
    let root = repository("").canonicalize().unwrap();
    let (links, _) = links_and_anchors(&root.join("README.md"));
    for page in pages().iter().filter(|page| page.starts_with(root.join("docs"))) {
        assert!(links.iter().any(|link| root.join(link) == *page), "{}", page.display());
    }
}
