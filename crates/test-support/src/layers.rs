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

/// The names in each `use` or path of the code that starts with this prefix.
fn names_after(code: &str, prefix: &str) -> Vec<String> {
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let paths = code.split(prefix).skip(1).map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap(),
        None => rest.split(|letter| !is_name(letter)).next().unwrap(),
    });
    paths
        .flat_map(|names| names.split(|letter| !is_name(letter)))
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect()
}

/// The files of one folder that import each other in a circle, directly or by what `mod.rs` passes on.
pub fn cycle_in(folder: &Path) -> Vec<String> {
    let code = |file: &Path| {
        let text = std::fs::read_to_string(file).unwrap();
        text.split("#[cfg(test)]")
            .next()
            .unwrap()
            .lines()
            .map(|line| line.split("//").next().unwrap())
            .collect::<String>()
    };
    let (root, name_of) =
        (code(&folder.join("mod.rs")), |file: &Path| file.file_stem().unwrap().to_string_lossy().into_owned());
    let files = Vec::from_iter(sources(folder).into_iter().filter(|file| !file.ends_with("mod.rs")));
    let offered = |file: &Path| [names_after(&root, &format!("use {}::", name_of(file))), vec![name_of(file)]].concat();
    let uses = |user: &Path, file: &Path| {
        let named = ["super::".to_owned(), format!("crate::{}::", name_of(folder))]
            .map(|prefix| names_after(&code(user), &prefix));
        user != file && named.concat().iter().any(|name| offered(file).contains(name))
    };
    let edges = Vec::from_iter(files.iter().map(|user| Vec::from_iter(files.iter().map(|file| uses(user, file)))));
    // Whatever imports nothing that is left, or is imported by nothing that is left, is in no cycle.
    let mut left = Vec::from_iter(0..files.len());
    while let Some(place) = left
        .iter()
        .position(|&one| left.iter().all(|&other| !edges[one][other]) || left.iter().all(|&other| !edges[other][one]))
    {
        left.remove(place);
    }
    left.into_iter().map(|index| name_of(&files[index])).collect()
}
