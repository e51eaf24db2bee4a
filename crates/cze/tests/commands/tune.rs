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
    let kept_for_its_comment = std::fs::read_to_string(folder.path().join("costs.toml.bak")).unwrap();
    assert_mentions(&kept_for_its_comment, &["These figures are made up"]);
}

#[test]
fn a_file_that_cannot_be_read_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("costs"), "format = 4").unwrap();
    let (code, text) = cze(&format!("tune --time 1 --output {}/costs", folder.path().display()), &[]);
    assert!(code == 0 && text.contains("it has format 4"), "{text}");
    assert_eq!(std::fs::read_to_string(folder.path().join("costs.bak")).unwrap(), "format = 4");
}

#[test]
fn values_that_were_set_by_hand_survive() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("costs.toml");
    std::fs::write(&path, include_str!("../../../../tests/samples/costs-1.toml").replace("2000.0", "1234.0")).unwrap();
    assert_eq!(cze(&format!("tune --time 1 --output {}", path.display()), &[]).0, 0);
    let tables = celerity_ze::tuning::read(&path).unwrap();
    assert!(tables.len() == 2 && tables.iter().all(|table| table.costs.busy_wait_us == 1234.0));
}

#[test]
fn nodes_that_tune_into_one_file_at_once_all_keep_their_tables() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("costs.toml");
    let tune = format!("tune --time 1 --output {}", path.display());
    std::thread::scope(|scope| {
        for label in &["a", "b", "c"] {
            scope.spawn(|| assert_eq!(cze(&tune, &[("CZE_LABEL", *label)]).0, 0));
        }
    });
    assert_eq!((celerity_ze::tuning::read(&path).unwrap().len(), folder.path().read_dir().unwrap().count()), (3, 1));
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_anything_is_measured() {
    for arguments in ["tune --output", "bench --svg", "links --svg", "compare true --svg"] {
        let arguments = format!("{arguments} /nonexistent/file");
        let (code, text, errors) = run(&arguments.split(' ').collect::<Vec<_>>(), &[]);
        assert_mentions(&errors, &["/nonexistent/file cannot be written"]);
        assert!(code == 1 && text.is_empty() && !errors.contains("[1/"), "{errors}");
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn times_from_the_simulated_card_never_reach_a_card_that_is_not_labelled_so() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("costs.toml");
    let environment = [(card::MODEL, "a770"), ("SIM_CARD_COUNT", "1"), ("CZE_STRATEGY", "region")];
    let on_the_card = |script: &str| {
        let mut shell = card::command("/bin/sh".as_ref(), &environment);
        shell.args(["-c", script, env!("CARGO_BIN_EXE_cze")]);
        let output = configure(&mut shell, &environment).env("CZE_TUNING", &path).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_mentions(&on_the_card(r#""$0" tune --time 1"#), &["SIMULATED", "Wrote"]);
    assert!(!on_the_card(r#""$0" doctor"#).contains("the defaults"));
    assert_mentions(&on_the_card(r#"CZE_LABEL= "$0" doctor"#), &["the defaults, since", "has no table for"]);
}
