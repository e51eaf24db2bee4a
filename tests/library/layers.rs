//! The tables of layers in `docs/contributing/architecture.md` are true of the code.

use std::path::Path;
use test_support::layers::{breaches, cycle_in};

/// The names in the first column of the table under this heading, top down.
fn documented(heading: &str) -> Vec<&'static str> {
    let section = include_str!("../../docs/contributing/architecture.md").split_once(heading).unwrap().1;
    let rows =
        section.lines().skip_while(|line| !line.starts_with("|-")).skip(1).take_while(|line| line.starts_with('|'));
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2))
        .map(|name| name.trim_end_matches('/'))
        .collect()
}

fn source(folder: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)
}

#[test]
fn each_layer_of_the_library_uses_only_those_below_it() {
    let mut layers = documented("## The library");
    assert_eq!(breaches(&source("src"), &layers, &[]), [""; 0]);
    layers.swap(1, 2);
    assert_ne!(breaches(&source("src"), &layers, &[]), [""; 0], "the check can fail");
}

#[test]
fn each_module_of_the_emulator_uses_only_those_after_it() {
    let layers = documented("## The emulator");
    assert_eq!(breaches(&source("crates/ze-emulator/src"), &layers, &["lock", "variable"]), [""; 0]);
}

#[test]
fn no_files_of_a_layer_import_each_other_in_a_circle() {
    let layers = documented("## The library").into_iter().map(|layer| (layer, cycle_in(&source("src").join(layer))));
    assert_eq!(Vec::from_iter(layers.filter(|(_, cycle)| !cycle.is_empty())), []);

    let circle = tempfile::tempdir().unwrap();
    for (name, code) in
        [("mod.rs", "pub use a::{Thing};"), ("a.rs", "use super::b::Other;"), ("b.rs", "use super::Thing;")]
    {
        std::fs::write(circle.path().join(name), code).unwrap();
    }
    assert_eq!(cycle_in(circle.path()).len(), 2, "the check can fail");
}
