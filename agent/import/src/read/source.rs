//! Finds the files of a folder, opens them, and hands each to the reader of its format.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;

use super::summary::Cases;
use super::{History, Part, ReadError, csv, json, rvtools};
use plimsoll_data::limits;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const WORKBOOK_MAGIC: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];
/// So much of a file's start tells its kind.
const START_BYTES: u64 = 1024;

/// What a file is called in messages, and what a VM is called that has the file to itself.
pub(crate) struct Source {
    pub(crate) origin: Arc<str>,
    pub(crate) stem: String,
}

impl Source {
    pub(super) fn vm(&self, id: Option<&str>, name: &str) -> Part {
        Part::new(self.origin.clone(), id, name)
    }

    /// The VM of a file that names none.
    pub(super) fn only_vm(&self) -> Part {
        let mut part = self.vm(None, &self.stem);
        part.named_by_guess = true;
        part
    }
}

impl History<'_> {
    /// The file at `path`, or the CSV, JSON and RVTools files in that folder and below it. The rest is noted as skipped.
    pub fn files(&mut self, path: &Path) -> Result<Vec<PathBuf>, ReadError> {
        if !path.is_dir() {
            return Ok(vec![path.into()]);
        }
        let mut files = Vec::new();
        self.walk(path, &mut files).map_err(|error| ReadError::at(path.display(), error))?;
        if files.is_empty() {
            return Err(ReadError::at(path.display(), "the folder holds no .csv, .tsv or .json file"));
        }
        Ok(files)
    }

    fn walk(&mut self, folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let path = entry.path();
            // A link to a folder is not followed, since it may lead in a circle.
            if entry.file_type()?.is_dir() {
                self.walk(&path, files)?;
            } else if path.is_file() && is_wanted(&unzipped(&path)) {
                files.push(path);
            } else {
                self.summary.remark(
                    "skipped files that hold no history or inventory that is read",
                    Cases::one(path.to_string_lossy()),
                );
            }
        }
        Ok(())
    }

    /// Reads one file, gzipped or not.
    pub fn add_file(&mut self, path: &Path) -> Result<(), ReadError> {
        self.add_stream(path, File::open(path).map_err(|error| ReadError::at(path.display(), error))?)
    }

    pub(super) fn add_stream(&mut self, path: &Path, input: impl Read) -> Result<(), ReadError> {
        let stem = unzipped(path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let source = Source { origin: path.to_string_lossy().into(), stem };
        let failed = |error| ReadError::at(&source.origin, error);
        let mut input = decoded(input).map_err(failed)?;
        let mut start = Vec::new();
        input.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(failed)?;
        let input = start.as_slice().chain(input);
        let in_file = |problem| ReadError::at(&source.origin, problem);
        let text = start.trim_ascii_start();
        let is_json = text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start().starts_with(b"{");
        if WORKBOOK_MAGIC.iter().any(|magic| start.starts_with(magic)) {
            whole(input).and_then(|bytes| rvtools::read_workbook(self, &source, &bytes)).map_err(in_file)
        } else if is_json || has_extension(&unzipped(path), "json") {
            let parts = whole(input).and_then(|bytes| json::read(self, &source, &bytes)).map_err(in_file)?;
            parts.into_iter().try_for_each(|part| self.add(part))
        } else {
            csv::read(self, &source, input)
        }
    }
}

/// A file's contents, unzipped, and in UTF-8 if a byte-order mark names its encoding.
pub(super) fn decoded<'a>(input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut input = BufReader::new(input);
    let unzipped: Box<dyn Read + 'a> =
        if input.fill_buf()?.starts_with(GZIP_MAGIC) { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    Ok(plimsoll_data::as_utf8(unzipped))
}

fn whole(input: impl Read) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    input.take(limits::DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > limits::DOCUMENT_BYTES {
        return Err(format!("a JSON file or a workbook may have at most {} MiB", limits::DOCUMENT_BYTES >> 20));
    }
    Ok(bytes)
}

/// RVTools calls its workbook `RVTools_export_all_…`, and writes a file `RVTools_tab…` for each of its many sheets.
fn is_wanted(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    match name.strip_prefix("rvtools_tab") {
        Some(sheet) => sheet == "vinfo" || sheet == "vhost",
        None if has_extension(path, "xlsx") => name.contains("rvtools"),
        None => ["csv", "tsv", "json"].iter().any(|kind| has_extension(path, kind)),
    }
}

/// The path without `.gz`.
fn unzipped(path: &Path) -> PathBuf {
    if has_extension(path, "gz") { path.with_extension("") } else { path.into() }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
