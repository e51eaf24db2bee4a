//! Runs a Celerity program once.

use super::printed::{Printed, explain_failure};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const SHELL_OPERATORS: [&str; 9] = ["|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"];

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Stock,
    NoPeers,
    Peers,
}

impl Setup {
    pub const ALL: [Self; 3] = [Self::Stock, Self::NoPeers, Self::Peers];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::NoPeers => "no peers",
            Self::Peers => "peers",
        }
    }

    fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Stock => &[("CZE_BACKEND", "off")],
            Self::NoPeers => &[("CZE_BACKEND", "require"), ("CZE_PEERS", "off")],
            Self::Peers => &[("CZE_BACKEND", "require")],
        }
    }
}

#[derive(Clone, Copy)]
enum Launcher {
    OpenMpi,
    Slurm,
}

impl Launcher {
    /// What has it put each line's rank before the line, and pass these variables on to other nodes.
    fn options(self, variables: &[(&'static str, String)]) -> Vec<&'static str> {
        match self {
            Self::OpenMpi => {
                ["--tag-output"].into_iter().chain(variables.iter().flat_map(|(name, _)| ["-x", name])).collect()
            }
            Self::Slurm => vec!["--label"],
        }
    }
}

pub struct Program {
    pub name: String,
    variables: Vec<(String, String)>,
    words: Vec<OsString>,
    launcher: Option<Launcher>,
}

pub struct Run {
    pub printed: Printed,
    pub whole_us: f64,
}

impl Program {
    /// Splits the words as a shell would, and expands nothing.
    pub fn parse(command: &str) -> Result<Self> {
        let words = shlex::split(command).with_context(|| format!("the command {command:?} has an open quote"))?;
        let is_unquoted = |operator: &&&str| {
            words.iter().any(|word| word == **operator) && command.split_whitespace().any(|word| word == **operator)
        };
        if let Some(operator) = SHELL_OPERATORS.iter().find(is_unquoted) {
            bail!(
                "no shell runs the command {command:?}, so {operator} would be an argument; put the command in a script"
            );
        }
        let variables: Vec<_> = words.iter().map_while(|word| assignment(word)).collect();
        ensure!(
            variables.iter().all(|(name, _)| name != "CZE_BACKEND"),
            "leave CZE_BACKEND out of the command, since each set-up sets it"
        );
        let words: Vec<OsString> = words[variables.len()..].iter().map(Into::into).collect();
        ensure!(!words.is_empty(), "the command {command:?} names no program");
        let program = Self { name: command.trim().into(), variables, words, launcher: None };
        Ok(Self { launcher: program.find_launcher(), ..program })
    }

    pub fn suite(path: &Path) -> Result<Vec<Self>> {
        let path = std::path::absolute(path)?;
        let listed =
            Command::new(&path).arg("suite").output().with_context(|| format!("{} cannot be run", path.display()))?;
        ensure!(
            listed.status.success(),
            "{} lists no suite: {}",
            path.display(),
            String::from_utf8_lossy(&listed.stderr).trim()
        );
        let with_path =
            |line| Self::parse(line).map(|one| Self { words: [vec![path.clone().into()], one.words].concat(), ..one });
        String::from_utf8_lossy(&listed.stdout).lines().map(with_path).collect()
    }

    pub fn is_found(&self) -> bool {
        which::which_in(&self.words[0], self.variable("PATH"), ".").is_ok()
    }

    /// With no number of devices, it takes all.
    pub fn run(&self, setup: Setup, devices: Option<usize>) -> Result<Run> {
        let mut ours: Vec<_> = setup.variables().iter().map(|&(name, value)| (name, value.to_owned())).collect();
        // At this level Celerity names its devices and its backend, and logs nothing in a step.
        ours.push(("CELERITY_LOG_LEVEL", "debug".into()));
        ours.extend(devices.map(|count| ("ZE_AFFINITY_MASK", self.mask_for(count))));
        let mut command = self.first_word();
        command
            .args(self.launcher.iter().flat_map(|launcher| launcher.options(&ours)))
            .args(&self.words[1..])
            .envs(ours);
        let start = Instant::now();
        let output = command.output().with_context(|| format!("{} cannot be started", self.words[0].display()))?;
        let whole_us = start.elapsed().as_secs_f64() * 1e6;
        let streams = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let streams = streams.each_ref().map(|text| &**text);
        ensure!(output.status.success(), "it ended with {}\n{}", output.status, explain_failure(streams));
        let printed = Printed::read(streams)?;
        check_set_up(&printed, setup, devices)?;
        Ok(Run { printed, whole_us })
    }

    /// As the program will see it: the command's own setting, or else ours.
    fn variable(&self, name: &str) -> Option<OsString> {
        let in_command = self.variables.iter().rfind(|(other, _)| other == name);
        in_command.map(|(_, value)| value.into()).or_else(|| std::env::var_os(name))
    }

    fn first_word(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.stdin(Stdio::null()).envs(self.variables.iter().cloned());
        command
    }

    /// Other MPIs have an `mpirun` too, which knows neither of Open MPI's options and passes all variables on.
    fn find_launcher(&self) -> Option<Launcher> {
        match Path::new(&self.words[0]).file_stem()?.to_str()? {
            "srun" => Some(Launcher::Slurm),
            "mpirun" | "mpiexec" | "orterun" => {
                let version = self.first_word().arg("--version").output().ok()?.stdout;
                String::from_utf8_lossy(&version).contains("(Open").then_some(Launcher::OpenMpi)
            }
            _ => None,
        }
    }

    /// The mask for the first devices of those that the user's own mask leaves.
    fn mask_for(&self, count: usize) -> String {
        let own = self.variable("ZE_AFFINITY_MASK").and_then(|mask| mask.into_string().ok());
        let entries: Vec<String> = match own.filter(|mask| !mask.trim().is_empty()) {
            Some(mask) => mask.split(',').take(count).map(Into::into).collect(),
            None => (0..count).map(|device| device.to_string()).collect(),
        };
        entries.join(",")
    }
}

fn assignment(word: &str) -> Option<(String, String)> {
    let (name, value) = word.split_once('=')?;
    let is_name = name.starts_with(|letter: char| !letter.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    is_name.then(|| (name.into(), value.into()))
}

/// Refuses a run whose time would mislead.
fn check_set_up(printed: &Printed, setup: Setup, devices: Option<usize>) -> Result<()> {
    let (Printed { ranks, ranks_on_our_backend: ours, .. }, used) = (printed, printed.device_names.len());
    ensure!(used > 0, "it printed none of Celerity's log, so it is no Celerity program, or its output is redirected");
    // Each node's GPUs are shared out among its ranks, and each rank gets at least one.
    if let Some(devices) = devices.filter(|&devices| used < devices || used > devices * ranks) {
        bail!("Celerity took {used} device(s), and not {devices}");
    }
    match (setup, *ours) {
        (Setup::Stock, 0) => Ok(()),
        (Setup::Stock, _) => {
            bail!("CZE_BACKEND=off did not reach {ours} of its {ranks} rank(s); have the launcher pass it on")
        }
        (_, 0) => bail!("CZE_BACKEND has no effect on it; build its Celerity with this backend"),
        (_, ours) if ours < *ranks => bail!("only {ours} of its {ranks} ranks logged that they use this backend"),
        _ => Ok(()),
    }
}
