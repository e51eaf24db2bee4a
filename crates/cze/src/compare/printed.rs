//! Reads what a run has printed on standard output and standard error, among Celerity's log and a launcher's tags.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;

const STREAMS: [&str; 2] = ["standard output", "standard error"];
/// Each rank logs it once.
const BANNER: &str = "Celerity runtime version";
/// How many lines of each part of a failed program's output are shown.
const SHOWN_LINES: usize = 20;
/// Signs of the line that says why a program has failed. A launcher's own last words would push it out of sight.
const CAUSES: [&str; 6] = ["panic", "what():", "[critical]", "[error]", "Assertion", "error while loading"];

pub struct Printed {
    pub ranks: usize,
    pub ranks_on_our_backend: usize,
    /// Of all ranks.
    pub device_names: Vec<String>,
    pub has_peers: bool,
    /// That of the slowest rank, which sets the pace.
    pub step_us: Option<f64>,
    /// Its lines that start with `result:`, sorted, since ranks print in any order.
    pub results: Vec<String>,
}

struct Line<'a> {
    stream: usize,
    /// If the launcher says.
    rank: Option<u32>,
    text: &'a str,
}

/// Splits off Open MPI's `[job,RANK]<stdout>:` or Slurm's `RANK: `.
fn split_tag(line: &str) -> Option<(u32, &str)> {
    let (tag, text) = line.split_once(':')?;
    let rank = tag.split_once("]<std").map_or(Some(tag), |(place, _)| place.rsplit(',').next())?;
    Some((rank.trim().parse().ok()?, text))
}

fn lines(streams: [&str; 2]) -> Vec<Line<'_>> {
    // A program may number its own lines, but Celerity does not.
    let is_tagged =
        streams.iter().flat_map(|text| text.lines()).any(|line| line.contains(BANNER) && split_tag(line).is_some());
    let mut lines = Vec::new();
    for (stream, line) in
        streams.into_iter().enumerate().flat_map(|(stream, text)| text.lines().map(move |line| (stream, line)))
    {
        let (rank, text) =
            split_tag(line).filter(|_| is_tagged).map_or((None, line), |(rank, text)| (Some(rank), text));
        // A progress bar ends its lines in this way.
        lines.extend(text.split('\r').map(|text| Line { stream, rank, text: text.trim() }));
    }
    lines
}

impl Printed {
    pub fn read(streams: [&str; 2]) -> Result<Self> {
        let lines = lines(streams);
        let texts = || lines.iter().map(|line| line.text);
        let count = |words| texts().filter(|text| text.contains(words)).count();
        let device_name = |text: &str| Some(text.split_once("device \"")?.1.rsplit_once("\" as D")?.0.to_owned());
        let mut results: Vec<_> = texts().filter(|text| text.starts_with("result:")).map(String::from).collect();
        results.sort_unstable();
        let ranks = count(BANNER).max(1);
        Ok(Self {
            ranks,
            ranks_on_our_backend: count("Copies go through celerity-ze"),
            device_names: texts().filter_map(device_name).collect(),
            has_peers: texts().any(|text| text.contains("[celerity-ze]") && text.ends_with(" are peers")),
            step_us: step_us(&lines, ranks)?,
            results,
        })
    }
}

/// The times that a line gives.
fn times_in(text: &str) -> impl Iterator<Item = Result<f64>> {
    let starts_word =
        |&(at, _): &(usize, &str)| !text[..at].ends_with(|letter: char| letter.is_alphanumeric() || letter == '_');
    text.match_indices("step_us:").filter(starts_word).map(move |(at, key)| {
        let word = text[at + key.len()..].split_whitespace().next().unwrap_or_default();
        let time =
            word.trim_end_matches([',', ';', ')']).parse::<f64>().ok().filter(|time| time.is_finite() && *time >= 0.0);
        time.with_context(|| format!("it printed {text:?}, in which no time follows \"step_us:\""))
    })
}

fn step_us(lines: &[Line], ranks: usize) -> Result<Option<f64>> {
    let mut by_rank: BTreeMap<_, [Vec<f64>; 2]> = BTreeMap::new();
    for line in lines {
        for time in times_in(line.text) {
            by_rank.entry(line.rank).or_default()[line.stream].push(time?);
        }
    }
    let mut paces = Vec::new();
    for (rank, on_streams) in by_rank {
        let (times, mixes_ranks) = (on_streams.concat(), rank.is_none() && ranks > 1);
        if mixes_ranks {
            ensure!(
                times.len() <= ranks,
                "its {ranks} ranks printed \"step_us:\" {} times, and no line says which rank it is from, so the warm-ups \
                 cannot be told; start the command with mpirun or srun, or give those --tag-output or --label",
                times.len()
            );
            paces.extend(times);
            continue;
        }
        let [output, errors] = on_streams;
        ensure!(
            output.is_empty() || errors.is_empty() || output == errors,
            "it printed other \"step_us:\" times on {} than on {}, so their order is unknown; print them on one",
            STREAMS[0],
            STREAMS[1]
        );
        let times = if output.is_empty() { errors } else { output };
        // The mean keeps what only some steps pay for.
        let after_warm_up = &times[usize::from(times.len() > 1)..];
        paces.push(after_warm_up.iter().sum::<f64>() / after_warm_up.len() as f64);
    }
    let slowest = paces.into_iter().reduce(f64::max);
    ensure!(slowest != Some(0.0), "it printed \"step_us:\" with a time of 0; print more digits");
    Ok(slowest)
}

/// The lines that name a cause, and the end of each stream. What Celerity logs only on our request is left out.
pub fn explain_failure(streams: [&str; 2]) -> String {
    let is_news = |line: &&str| !line.trim().is_empty() && !line.contains("] [debug] ") && !line.contains("] [info] ");
    let lines = streams.map(|text| text.lines().filter(is_news).collect::<Vec<_>>());
    let names_cause = |line: &&str| CAUSES.iter().any(|sign| line.contains(sign));
    let causes: Vec<_> = lines.iter().rev().flatten().copied().filter(names_cause).take(SHOWN_LINES).collect();
    let mut parts = vec![("It said".to_owned(), causes.clone())];
    for (stream, lines) in STREAMS.into_iter().zip(lines) {
        let last =
            lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().copied().filter(|line| !causes.contains(line));
        parts.push((format!("The end of its {stream}"), last.collect()));
    }
    let shown = parts
        .iter()
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(title, lines)| format!("{title}:\n  {}", lines.join("\n  ")));
    shown.reduce(|all, part| format!("{all}\n{part}")).unwrap_or("It printed no reason.".into())
}
