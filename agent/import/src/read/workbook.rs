//! The cells of an `.xlsx` workbook as text. It is a zip archive of XML parts (ECMA-376, part 1, section 18).

use std::io::Read;

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipSliceArchive};
use roxmltree::{Document, Node, ParsingOptions};

use super::check_vms;
use plimsoll_data::limits;

/// A row's number, and its cells.
pub(super) type Line = (usize, Vec<String>);

pub(super) struct Workbook<'a> {
    archive: ZipSliceArchive<&'a [u8]>,
    /// Each sheet's name, and the path of its part.
    pub(super) sheets: Vec<(String, String)>,
    /// The texts that cells refer to by number.
    strings: Vec<String>,
}

impl<'a> Workbook<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, String> {
        let archive = ZipArchive::from_slice(bytes).map_err(|error| error.to_string())?;
        let mut workbook = Self { archive, sheets: Vec::new(), strings: Vec::new() };
        let book = workbook.part("xl/workbook.xml")?;
        let links = workbook.part("xl/_rels/workbook.xml.rels")?;
        let (book, links) = (parse(&book)?, parse(&links)?);
        let target = |key: &str, is_it: &dyn Fn(&str) -> bool| {
            let link = all(links.root(), "Relationship").find(|link| link.attribute(key).is_some_and(is_it))?;
            let target = link.attribute("Target")?;
            Some(target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), String::from))
        };
        let sheets = all(book.root(), "sheet").take(limits::EXTRA_COLUMNS).filter_map(|sheet| {
            let id = sheet.attributes().find(|attribute| attribute.name() == "id")?.value();
            Some((sheet.attribute("name")?.into(), target("Id", &|found| found == id)?))
        });
        workbook.sheets = sheets.collect();
        if let Some(path) = target("Type", &|kind| kind.ends_with("/sharedStrings")) {
            workbook.strings = all(parse(&workbook.part(&path)?)?.root(), "si").map(text).collect();
        }
        Ok(workbook)
    }

    /// The rows of the sheet at `path`.
    pub(super) fn lines(&self, path: &str) -> Result<Vec<Line>, String> {
        let xml = self.part(path)?;
        let mut lines = Vec::new();
        for row in all(parse(&xml)?.root(), "row") {
            let mut cells = Vec::new();
            for cell in all(row, "c") {
                let column = cell.attribute("r").map_or(cells.len(), column_of);
                if column < limits::EXTRA_COLUMNS {
                    cells.resize(cells.len().max(column + 1), String::new());
                    cells[column] = self.value(cell).chars().take(limits::NAME_BYTES).collect();
                }
            }
            if cells.iter().any(|cell| !cell.is_empty()) {
                lines.push((
                    row.attribute("r").and_then(|number| number.parse().ok()).unwrap_or(lines.len() + 1),
                    cells,
                ));
                check_vms(lines.len())?;
            }
        }
        Ok(lines)
    }

    fn value(&self, cell: Node) -> String {
        let value = all(cell, "v").find_map(|value| value.text()).unwrap_or_default();
        match cell.attribute("t") {
            Some("s") => value.parse().ok().and_then(|at: usize| self.strings.get(at)).cloned().unwrap_or_default(),
            Some("inlineStr") => text(cell),
            _ => value.into(),
        }
    }

    fn part(&self, path: &str) -> Result<String, String> {
        let mut entries = self.archive.entries().map_while(Result::ok);
        let found = entries.find(|entry| entry.file_path().as_ref().eq_ignore_ascii_case(path.as_bytes()));
        let found = found.ok_or_else(|| format!("it has no {path}"))?;
        let entry = self.archive.get_entry(found.wayfinder()).map_err(|error| error.to_string())?;
        let is_stored = found.compression_method() == CompressionMethod::STORE;
        let inflated: Box<dyn Read> =
            if is_stored { Box::new(entry.data()) } else { Box::new(DeflateDecoder::new(entry.data())) };
        let mut xml = String::new();
        let mut input = entry.verifying_reader(inflated).take(limits::SHEET_BYTES as u64 + 1);
        input.read_to_string(&mut xml).map_err(|error| format!("{path}: {error}"))?;
        if xml.len() > limits::SHEET_BYTES {
            return Err(format!("{path} unpacks to more than {} MiB, which is the limit", limits::SHEET_BYTES >> 20));
        }
        Ok(xml)
    }
}

fn parse(xml: &str) -> Result<Document<'_>, String> {
    // A cell is three nodes, and takes some forty bytes.
    let options = ParsingOptions { nodes_limit: (limits::SHEET_BYTES / 12) as u32, ..ParsingOptions::default() };
    Document::parse_with_options(xml, options).map_err(|error| error.to_string())
}

fn all<'a, 'x>(node: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |found| found.tag_name().name() == name)
}

/// The runs of a text, without its phonetic guide.
fn text(node: Node) -> String {
    let runs = all(node, "t").filter(|run| run.parent().is_some_and(|parent| parent.tag_name().name() != "rPh"));
    runs.filter_map(|run| run.text()).collect()
}

/// 0 for `A7`, and 26 for `AA7`.
fn column_of(reference: &str) -> usize {
    let letters = reference.bytes().take_while(u8::is_ascii_uppercase).take(4);
    letters.fold(0, |column, letter| column * 26 + usize::from(letter - b'A') + 1).saturating_sub(1)
}
