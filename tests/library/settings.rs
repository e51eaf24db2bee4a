//! Settings as people type them.

use celerity_ze::*;
use test_support::*;

fn parse(variables: Environment) -> Result<(Settings, Vec<String>)> {
    Settings::parse(variables.iter().map(|(name, value)| (name.into(), value.into())))
}

fn one(name: &str, value: &str) -> Settings {
    parse(&[(name, value)]).unwrap().0
}

#[test]
fn case_spaces_quotes_and_line_ends_do_not_matter() {
    for value in ["kernel", "KERNEL", " Kernel ", "\"kernel\"", "'kernel'", "kernel\r\n", "\tkernel"] {
        assert_eq!(one("CZE_STRATEGY", value).strategy, Some(Strategy::Kernel), "{value:?}");
    }
    assert_eq!(one("CZE_ENGINE", "Copy ").engine, Engine::Copy);
    assert_eq!(one("CZE_LOG", "DEBUG").log, log::LevelFilter::Debug);
    assert_eq!(one("CZE_TIMEOUT_MS", " 250 ").timeout.as_millis(), 250);
    assert_eq!(one("CZE_LOADER", " /My Libs/libze_loader.so.1\r").loader, "/My Libs/libze_loader.so.1");
}

#[test]
fn switches_take_every_usual_spelling() {
    for (values, on) in [(["1", "on", "TRUE", "Yes"], true), (["0", "OFF", "false", "no"], false)] {
        for value in values {
            assert_eq!((one("CZE_CHECK", value).check, one("CZE_STATS", value).stats), (on, on), "{value}");
            assert_eq!(one("CZE_PEERS", value).peers, if on { PeerPolicy::Check } else { PeerPolicy::Off });
        }
    }
}

#[test]
fn an_empty_value_means_the_default() {
    let blanks = [("CZE_STRATEGY", ""), ("CZE_PEERS", "  "), ("CZE_LOADER", "\"\""), ("CZE_TIMEOUT_MS", "")];
    assert_eq!(parse(&blanks).unwrap(), (Settings::default(), vec![]));
}

#[test]
fn a_bad_value_gets_the_valid_ones() {
    let bad = [
        ("CZE_STRATEGY", "fast", "auto, plain, region, kernel, rows"),
        ("CZE_ENGINE", "1", "auto, compute, copy"),
        ("CZE_PEERS", "maybe", "check, on, off, force"),
        ("CZE_CHECK", "2", "on, off"),
        ("CZE_LOG", "verbose", "debug, trace"),
        ("CZE_TIMEOUT_MS", "3s", "milliseconds"),
        ("CZE_TIMEOUT_MS", "0", "1 or more"),
    ];
    for (name, value, valid) in bad {
        assert_error(parse(&[(name, value)]), ErrorKind::InvalidSetting, &[name, value, valid]);
    }
    isolated(&[("CZE_PEERS", "maybe")], || {
        drop(assert_error(Backend::new(&Config::default()), ErrorKind::InvalidSetting, &["CZE_PEERS"]))
    });
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    for (name, nearest) in [("CZE_STRATEGIE", "CZE_STRATEGY"), ("CZE_PEER", "CZE_PEERS"), ("cze_log", "CZE_LOG")] {
        let (settings, warnings) = parse(&[(name, "off"), ("CZECH", "x")]).unwrap();
        assert_eq!((settings, warnings.len()), (Settings::default(), 1));
        assert_mentions(&warnings[0], &[name, &format!("the nearest is {nearest}")]);
    }
    isolated(&[("CZE_TIMEOUT", "9")], || {
        Fixture::default();
        assert_mentions(&logs::all(), &["WARN: CZE_TIMEOUT is not a setting", "CZE_TIMEOUT_MS"]);
    });
}
