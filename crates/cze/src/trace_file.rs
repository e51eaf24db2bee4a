//! Reads a trace line by line, also one that a killed job has left. `docs/formats.md` describes the format.

use crate::output::complain;
use anyhow::{Context, Result, bail, ensure};
use celerity_ze::plan::trace::{FORMAT, Header, Line, VERSION};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Gives `visit` every line after the header, with its number. A last line that was cut short is left out, with a warning.
pub fn read(path: &Path, mut visit: impl FnMut(usize, Line) -> Result<()>) -> Result<()> {
    let facts = path.metadata()?;
    ensure!(facts.is_file(), "it is not a file");
    ensure!(facts.len() <= MAX_FILE_BYTES, "it has more than 256 MiB; keep its first lines, as with `head`");
    let lines = BufReader::new(File::open(path)?).split(b'\n');
    let is_blank = |line: &Vec<u8>| line.iter().all(|&byte| byte == 0 || byte.is_ascii_whitespace());
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(is_blank)).peekable();
    let Some((_, first)) = lines.next() else { return Ok(()) };
    let first = first?;
    let header = serde_json::from_slice::<Header>(first.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&first)).ok();
    let version =
        header.filter(|header| header.format == FORMAT).context("its first line is no trace's header")?.version;
    ensure!((1..=VERSION).contains(&version), "it has version {version}, and this release reads up to {VERSION}");
    while let Some((number, line)) = lines.next() {
        let line = line?;
        // After a crash, a file system may fill the file's end with zeros.
        let length = line.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        match serde_json::from_slice(line[..length].trim_ascii_end()) {
            Ok(line) => visit(number, line)?,
            Err(error) if error.is_eof() && lines.peek().is_none() => {
                complain(format_args!("cze: the last line of {} was cut short, and is left out", path.display()));
            }
            Err(error) => bail!("line {number} is damaged: {error}"),
        }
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
