//! `cze tune`.

use crate::*;

fn costs_in_use(environment: Environment) -> String {
    json("doctor --json", environment).1["devices"][0]["costs"].as_str().unwrap().into()
}

#[test]
fn each_kind_of_node_finds_its_own_table_in_one_home_folder() {
    let home = tempfile::tempdir().unwrap();
    let on = |profile| [("XDG_CONFIG_HOME", home.path().to_str().unwrap()), ("ZE_EMULATOR_PROFILE", profile)];
    assert_mentions(&costs_in_use(&on("arc-a770")), &["the defaults, since `cze tune` has not written"]);
    for (profile, file) in [("arc-a770", "costs-8086-56a0-35000.toml"), ("arc-b580", "costs-8086-e20b-35000.toml")] {
        let (code, text) = cze("tune --time 6", &on(profile));
        assert_eq!(code, 0);
        assert_mentions(&text, &["within the device", "choices change", file]);
        assert_eq!(costs_in_use(&on(profile)), home.path().join("celerity-ze").join(file).to_str().unwrap());
    }
    assert_eq!(home.path().join("celerity-ze").read_dir().unwrap().count(), 2);
}

#[test]
fn slow_a_file_keeps_its_other_tables_and_is_not_touched_after_wrong_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("costs.toml");
    let (tune, read) =
        (format!("tune --time 6 --output {}", path.display()), || celerity_ze::tuning::read(&path).unwrap());
    std::fs::write(&path, include_str!("../../../../tests/samples/costs-1.toml")).unwrap();
    let before = read();
    let faulty = [("ZE_EMULATOR_FAULTS", "peer=silent"), ("CZE_PEERS", "force")];
    let (code, _, errors) = run(&tune.replace(" 6 ", " 30 ").split(' ').collect::<Vec<_>>(), &faulty);
    assert_mentions(&errors, &["no table was written", "wrong bytes"]);
    assert_eq!((code, read()), (1, before.clone()));

    assert_eq!(cze(&tune, &[("ZE_EMULATOR_PROFILE", "max-1550")]).0, 0);
    let after = read();
    assert!(after[..before.len()] == before && after.len() == before.len() + 1);
    assert_ne!(after[before.len()].costs, celerity_ze::plan::Family::Max.default_costs());
    assert_eq!(
        (cze("tune --output /nonexistent/costs.toml", &[]).0, folder.path().read_dir().unwrap().count()),
        (1, 1)
    );
}

#[test]
fn a_file_that_cannot_be_read_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("costs"), "format = 2").unwrap();
    let (code, text) = cze(&format!("tune --time 1 --output {}/costs", folder.path().display()), &[]);
    assert!(code == 0 && text.contains("it has format 2"), "{text}");
    assert_eq!(std::fs::read_to_string(folder.path().join("costs.bak")).unwrap(), "format = 2");
}
