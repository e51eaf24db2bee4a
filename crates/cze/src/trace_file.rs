//! Reads a trace line by line, also one that a killed job has left. `docs/formats.md` describes the format.

use crate::output::complain;
use anyhow::{Context, Result, ensure};
use celerity_ze::plan::trace::{FORMAT, Header, Line, VERSION};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// It is enough for a request with the most boxes.
const MAX_LINE_BYTES: u64 = 160 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The lines after the header, with their numbers. It holds one at a time.
pub struct Lines {
    file: BufReader<File>,
    text: Vec<u8>,
    number: usize,
    pub version: u32,
    /// Whether the file has not even a header.
    pub is_empty: bool,
    /// Whether its last line was cut short, and left out.
    pub is_cut_short: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(path.metadata()?.is_file(), "it is not a file");
        let mut lines = Self {
            file: BufReader::new(File::open(path)?),
            text: Vec::new(),
            number: 0,
            version: VERSION,
            is_empty: false,
            is_cut_short: false,
        };
        lines.is_empty = !lines.advance()?;
        if !lines.is_empty {
            let header =
                serde_json::from_slice::<Header>(lines.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&lines.text)).ok();
            let version =
                header.filter(|header| header.format == FORMAT).context("its first line is no trace's header")?.version;
            ensure!(
                (1..=VERSION).contains(&version),
                "it has version {version}, and this release reads up to {VERSION}"
            );
            lines.version = version;
        }
        Ok(lines)
    }

    /// Reads the next line that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool> {
        loop {
            self.text.clear();
            let length = (&mut self.file).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.text)?;
            self.number += 1;
            ensure!(
                (length as u64) < MAX_LINE_BYTES,
                "line {} has more than {} MiB",
                self.number,
                MAX_LINE_BYTES >> 20
            );
            // After a crash, a file system may fill the file's end with zeros.
            let last = self.text.iter().rposition(|&byte| byte != 0 && !byte.is_ascii_whitespace());
            self.text.truncate(last.map_or(0, |last| last + 1));
            if length == 0 || last.is_some() {
                return Ok(last.is_some());
            }
        }
    }

    fn read(&mut self) -> Result<Option<(usize, Line<'static>)>> {
        if !self.advance()? {
            return Ok(None);
        }
        let number = self.number;
        match serde_json::from_slice(&self.text) {
            Ok(line) => Ok(Some((number, line))),
            Err(error) => {
                self.is_cut_short = error.is_eof() && !self.advance()?;
                ensure!(self.is_cut_short, "line {number} is damaged: {error}");
                Ok(None)
            }
        }
    }
}

impl Iterator for Lines {
    type Item = Result<(usize, Line<'static>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Gives `visit` every line after the header, with its number. A last line that was cut short is left out, with a warning.
pub fn read(path: &Path, mut visit: impl FnMut(usize, Line) -> Result<()>) -> Result<()> {
    let mut lines = Lines::open(path)?;
    lines.try_for_each(|line| line.and_then(|(number, line)| visit(number, line)))?;
    if lines.is_cut_short {
        complain(format_args!("cze: the last line of {} was cut short, and is left out", path.display()));
    }
    if lines.is_empty {
        complain(format_args!("cze: the trace {} is empty, as that of a rank which was killed may be", path.display()));
    }
    Ok(())
}

/// Whether the file is there, and starts as a trace does.
pub fn is_trace(path: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(100).read_to_end(&mut start));
    String::from_utf8_lossy(&start).contains(&format!("\"format\":\"{FORMAT}\""))
}

/// The file's name without its ending, fit to be printed.
pub fn name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().replace(char::is_control, " ")
}
