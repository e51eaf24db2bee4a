//! The `CZE_*` environment variables. `docs/settings.md` describes them.

use super::error::{Error, ErrorKind, Result};
use super::words::{Engine, Strategy};
use log::LevelFilter;
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// Which pairs of devices are offered as peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerPolicy {
    /// Those that the driver claims and that pass a pattern check.
    Check,
    /// None.
    Off,
    /// Those that the driver claims, unchecked.
    Force,
}

/// Whether a program that has another backend should use this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendChoice {
    /// If it starts.
    Auto,
    /// No.
    Off,
    /// Yes, or the program ends.
    Require,
}

/// Where the cost tables come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tuning {
    /// The user's config folder, if it has one for the GPU.
    ConfigFolder,
    /// This file, or this folder of files.
    Path(PathBuf),
    /// The built-in defaults.
    Off,
}

/// What the user can set from outside.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `CZE_STRATEGY`. `None` lets each request choose.
    pub strategy: Option<Strategy>,
    /// `CZE_ENGINE`. [`Engine::Compute`] also stands for `auto`, unless `force_engine` is set.
    pub engine: Engine,
    /// Whether `CZE_ENGINE` names an engine.
    pub force_engine: bool,
    /// `CZE_BACKEND`. The library only reports it.
    pub backend: BackendChoice,
    /// `CZE_TRACE`: how the name of this process's trace starts.
    pub trace: Option<PathBuf>,
    /// `CZE_TUNING`.
    pub tuning: Tuning,
    /// `CZE_PEERS`.
    pub peers: PeerPolicy,
    /// `CZE_CHECK`: also make the checks of a request that are slow.
    pub check: bool,
    /// `CZE_STATS`: print the counters at exit.
    pub stats: bool,
    /// `CZE_LOG`: the level of the logger that the C ABI installs.
    pub log: LevelFilter,
    /// `CZE_TIMEOUT_MS`: how long the library itself waits for a device that makes no progress.
    pub timeout: Duration,
    /// `CZE_LOADER`. The first backend of the process decides. Opening a library runs its code, so a name that is
    /// neither the standard one nor the environment's must first go through [`open_loader`](crate::open_loader).
    pub loader: OsString,
    /// `CZE_SYSROOT`: where `dev` and `sys` are, for explaining why no GPU was found.
    pub sysroot: PathBuf,
    /// `CZE_LABEL`: words that follow the devices' names in traces, reports and cost tables.
    pub label: Option<String>,
    /// The copy engines that DPC++'s own variables leave to use, numbered from the main one.
    pub copy_engines: Range<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            strategy: None,
            engine: Engine::Compute,
            force_engine: false,
            backend: BackendChoice::Auto,
            trace: None,
            tuning: Tuning::ConfigFolder,
            peers: PeerPolicy::Check,
            check: false,
            stats: false,
            log: LevelFilter::Warn,
            timeout: Duration::from_secs(3),
            loader: level_zero_sys::LOADER_NAME.into(),
            sysroot: "/".into(),
            label: None,
            copy_engines: 0..u32::MAX,
        }
    }
}

const NAMES: [&str; 13] = [
    "CZE_BACKEND",
    "CZE_TRACE",
    "CZE_TUNING",
    "CZE_STRATEGY",
    "CZE_ENGINE",
    "CZE_PEERS",
    "CZE_CHECK",
    "CZE_STATS",
    "CZE_LOG",
    "CZE_TIMEOUT_MS",
    "CZE_LOADER",
    "CZE_SYSROOT",
    "CZE_LABEL",
];
const SWITCH: &[(&str, bool)] = &[("on", true), ("off", false)];
const ENGINES: &[(&str, Option<Engine>)] =
    &[("auto", None), ("compute", Some(Engine::Compute)), ("copy", Some(Engine::Copy))];
const BACKENDS: &[(&str, BackendChoice)] = &[
    ("auto", BackendChoice::Auto),
    ("on", BackendChoice::Auto),
    ("off", BackendChoice::Off),
    ("require", BackendChoice::Require),
];
const PEERS: &[(&str, PeerPolicy)] =
    &[("check", PeerPolicy::Check), ("on", PeerPolicy::Check), ("off", PeerPolicy::Off), ("force", PeerPolicy::Force)];
const LEVELS: &[(&str, LevelFilter)] = &[
    ("off", LevelFilter::Off),
    ("error", LevelFilter::Error),
    ("warn", LevelFilter::Warn),
    ("warning", LevelFilter::Warn),
    ("info", LevelFilter::Info),
    ("on", LevelFilter::Info),
    ("debug", LevelFilter::Debug),
    ("trace", LevelFilter::Trace),
];

impl Settings {
    /// The engine that every request must take, if there is one.
    pub fn forced_engine(&self) -> Option<Engine> {
        (self.force_engine || self.engine == Engine::Copy).then_some(self.engine)
    }

    /// Forces an engine, or with `None` lets each request choose.
    pub fn set_engine(&mut self, engine: Option<Engine>) {
        (self.engine, self.force_engine) = (engine.unwrap_or(Engine::Compute), engine.is_some());
    }

    /// Reads the environment, and warns of each `CZE_*` name that it does not know.
    pub fn from_env() -> Result<Self> {
        let (settings, warnings) = Self::parse(std::env::vars_os())?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(settings)
    }

    /// Reads variables, and returns the warnings beside the settings. An empty value means the default.
    pub fn parse(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<(Self, Vec<String>)> {
        let (mut settings, mut warnings) = (Self::default(), Vec::new());
        for (name, raw) in variables {
            let (name, text) = (name.to_string_lossy(), raw.to_string_lossy());
            // Environment files and job scripts often leave their quotes and line ends in the value.
            let value = text.trim().trim_matches(['"', '\'']).trim();
            let path = || if raw.to_str().is_some() { value.into() } else { raw.clone() };
            match &*name {
                _ if value.is_empty() => {}
                "CZE_STRATEGY" => {
                    let named = Strategy::ALL.map(|strategy| (strategy.name(), Some(strategy)));
                    settings.strategy = choice(&name, value, &[&[("auto", None)], &named[..]].concat())?;
                }
                "CZE_ENGINE" => settings.set_engine(choice(&name, value, ENGINES)?),
                "CZE_BACKEND" => settings.backend = choice(&name, value, BACKENDS)?,
                "CZE_TRACE" => settings.trace = (!is_off(value)).then(|| path().into()),
                "CZE_TUNING" => settings.tuning = if is_off(value) { Tuning::Off } else { Tuning::Path(path().into()) },
                "CZE_PEERS" => settings.peers = choice(&name, value, PEERS)?,
                "CZE_CHECK" => settings.check = choice(&name, value, SWITCH)?,
                "CZE_STATS" => settings.stats = choice(&name, value, SWITCH)?,
                "CZE_LOG" => settings.log = choice(&name, value, LEVELS)?,
                "CZE_TIMEOUT_MS" => settings.timeout = milliseconds(&name, value)?,
                "CZE_LOADER" => settings.loader = path(),
                "CZE_SYSROOT" => settings.sysroot = path().into(),
                "CZE_LABEL" => settings.label = Some(value.replace(char::is_control, " ")),
                _ if name.to_ascii_uppercase().starts_with("CZE_") => warnings.push(unknown(&name)),
                _ => {
                    let (all, left) = (&settings.copy_engines, copy_engines_left_by(&name, value));
                    settings.copy_engines = all.start.max(left.start)..all.end.min(left.end);
                }
            }
        }
        Ok((settings, warnings))
    }
}

/// A user who has switched a copy engine off for SYCL had a reason, so it holds whichever adapter reads the variable.
fn copy_engines_left_by(name: &str, value: &str) -> Range<u32> {
    let (all, none) = (0..u32::MAX, 0..0);
    match name.strip_prefix("UR_L0_").or(name.strip_prefix("SYCL_PI_LEVEL_ZERO_")) {
        Some("USE_COPY_ENGINE" | "USE_COPY_ENGINE_FOR_IN_ORDER_QUEUE") if is_off(value) => none,
        Some("V2_FORCE_DISABLE_COPY_OFFLOAD") if !is_off(value) => none,
        Some("USE_COPY_ENGINE") => {
            match value.split_once(':').map(|(first, last)| (first.parse(), last.parse::<u32>())) {
                Some((Ok(first), Ok(last))) => first..last.saturating_add(1),
                Some(_) => none,
                None => all,
            }
        }
        _ => all,
    }
}

fn invalid(name: &str, value: &str, valid: &str) -> Error {
    Error::new(ErrorKind::InvalidSetting, format!("{name}={value:?} is not valid; use {valid}"))
}

fn choice<T: Copy>(name: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    let lower = value.to_ascii_lowercase();
    let word = match lower.as_str() {
        "1" | "true" | "yes" => "on",
        "0" | "false" | "no" | "none" => "off",
        other => other,
    };
    choices.iter().find(|(known, _)| *known == word).map(|(_, chosen)| *chosen).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(known, _)| *known).collect();
        invalid(name, value, &format!("one of: {}", words.join(", ")))
    })
}

fn is_off(value: &str) -> bool {
    matches!(choice("", value, SWITCH), Ok(false))
}

fn milliseconds(name: &str, value: &str) -> Result<Duration> {
    let count = value.parse::<u32>().ok().filter(|&count| count > 0);
    count
        .map(|count| Duration::from_millis(count.into()))
        .ok_or_else(|| invalid(name, value, "a whole number of milliseconds, 1 or more"))
}

fn unknown(name: &str) -> String {
    let distance = |known: &&str| strsim::damerau_levenshtein(known, &name.to_ascii_uppercase());
    format!(
        "{name} is not a setting, and is ignored; the nearest is {}",
        NAMES.into_iter().min_by_key(distance).unwrap_or_default()
    )
}
