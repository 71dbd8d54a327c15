//! The manual against the code and against itself.

use std::{collections::BTreeSet, fs, path::Path};

#[test]
fn each_kind_of_error_has_a_remedy() {
    let (_, kinds) = include_str!("../../../runtime/src/error.rs").split_once("pub enum ErrorKind {").unwrap();
    let lines = kinds.lines().take_while(|line| *line != "}").filter_map(|line| line.strip_prefix("    "));
    let names = lines.filter_map(|line| line.split([' ', '(', ',']).next());
    let kinds: BTreeSet<_> = names.filter(|name| name.starts_with(char::is_uppercase)).collect();

    let (_, tables) = include_str!("../../../docs/errors.md").split_once("\n## ").unwrap();
    let first_cells = tables.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(first_cells.filter(|cell| *cell != "ErrorKind").collect::<BTreeSet<_>>(), kinds);
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let others =
        ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "examples/shop/README.md"].map(|page| root.join(page));
    let mut broken = Vec::new();
    for page in fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain(others) {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&prose(&target)).any(|known| known == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// A page without its listings.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The headings, as GitHub spells them in links.
fn anchors(text: &str) -> impl Iterator<Item = String> {
    text.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    })
}
