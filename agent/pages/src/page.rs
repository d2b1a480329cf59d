//! The page and its blocks of text and figures. The style sheet is inlined.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// A whole HTML document.
#[must_use]
pub fn page(title: &str, subtitle: &str, body: &Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) " · Plimsoll" }
                style { (PreEscaped(crate::Trend::STYLE)) (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header { p.brand { "Plimsoll" } h1 { (title) } p.note { (subtitle) } }
                main { (body) }
                footer.note { "Written by Plimsoll " (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    document.into_string()
}

/// A card with a heading, and a note on how to read what follows. The note may be empty.
#[must_use]
pub fn section(heading: &str, note: &str, body: &Markup) -> Markup {
    html! { section { h2 { (heading) } @if !note.is_empty() { p.note { (note) } } (body) } }
}

/// The sentences that a report opens with. The first is the answer itself.
#[must_use]
pub fn answer(sentences: &[String]) -> Markup {
    html! { section.answer { @for sentence in sentences { p { (sentence) } } } }
}

/// Blocks side by side, as many as fit. Charts in a grid should be [`small`](crate::Chart::small).
#[must_use]
pub fn grid(cells: impl IntoIterator<Item = Markup>) -> Markup {
    html! { div.grid { @for cell in cells { (cell) } } }
}

/// As [`grid`], for [`tiny`](crate::Chart::tiny) charts.
#[must_use]
pub fn strip(cells: impl IntoIterator<Item = Markup>) -> Markup {
    html! { div.strip { @for cell in cells { (cell) } } }
}

/// A block that stays hidden until its `summary` is clicked.
#[must_use]
pub fn fold(summary: &str, body: &Markup) -> Markup {
    html! { details { summary { (summary) } (body) } }
}

/// One headline figure.
#[derive(Clone, Debug)]
pub struct Tile {
    /// What is measured.
    pub label: String,
    /// The figure, with its unit.
    pub value: String,
    /// The baseline, or any other context.
    pub note: String,
}

/// A row of headline figures.
#[must_use]
pub fn tiles(tiles: &[Tile]) -> Markup {
    html! {
        div.tiles {
            @for tile in tiles {
                div { p.label { (tile.label) } p.value { (tile.value) } p.note { (tile.note) } }
            }
        }
    }
}

/// One row of a [`table`].
#[derive(Clone, Debug)]
pub struct Row {
    /// The first cell names the row; the others are aligned as numbers.
    pub cells: Vec<String>,
    /// Whether the row stands out.
    pub marked: bool,
}

impl From<Vec<String>> for Row {
    fn from(cells: Vec<String>) -> Self {
        Self { cells, marked: false }
    }
}

/// A table of figures.
#[must_use]
pub fn table(header: &[&str], rows: impl IntoIterator<Item = impl Into<Row>>) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr { @for name in header { th scope="col" { (name) } } } }
                tbody {
                    @for row in rows.into_iter().map(Into::<Row>::into) {
                        tr.marked[row.marked] { @for cell in &row.cells { td { (cell) } } }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Axis, Chart, Ink};

    #[test]
    fn a_hostile_name_stays_text_everywhere() {
        let name = "</svg><script>alert(1)</script>";
        let chart = Chart::new(name, Axis::linear(name), Axis::linear(name)).line(name, Ink::Blue, [(0.0, 1.0)]);
        let tile = Tile { label: name.into(), value: name.into(), note: name.into() };
        let body = html! { (chart) (tiles(&[tile])) (table(&[name], [vec![name.to_owned()]])) };
        let text = page(name, name, &section(name, name, &body));
        assert!(!text.contains("<script"));
        assert_eq!(text.matches("</svg>").count(), 1);
    }
}
