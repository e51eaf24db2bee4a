//! Holds a crate's imports to its layers.

use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned())),
    }
}

/// The first name of each path that starts at the crate's root, outside comments and unit tests.
fn roots_named_in(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests").next().unwrap();
    let code: String = code.lines().map(|line| line.split("//").next().unwrap()).collect();
    let first_name =
        |path: &str| path.trim().chars().take_while(|&letter| letter.is_alphanumeric() || letter == '_').collect();
    let names = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(first_name).collect(),
        None => vec![first_name(rest)],
    });
    names.filter(|name: &String| !name.is_empty()).collect()
}

/// Every breach of the rule that a module of `source` names only those listed after it. The first may also use what
/// the crate's root exports, and all may use the names in `shared`.
pub fn breaches(source: &Path, top_down: &[&str], shared: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for file in sources(source).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let top = file.strip_prefix(source).unwrap().iter().next().unwrap().to_string_lossy().replace(".rs", "");
        let Some(level) = top_down.iter().position(|layer| *layer == top) else {
            found.push(format!("{top} is in no layer"));
            continue;
        };
        let names = roots_named_in(&std::fs::read_to_string(&file).unwrap()).into_iter();
        let forbidden =
            names.filter(|name| level > 0 && !top_down[level..].contains(&&**name) && !shared.contains(&&**name));
        found.extend(forbidden.map(|name| format!("{} uses {name}", file.display())));
    }
    found
}
