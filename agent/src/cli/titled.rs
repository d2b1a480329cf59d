//! Output of the commands that print several tables in a row.

use std::io::{self, Write};

use super::output::{Cell, Format, Rows, stdout};

/// Prints one of a command's tables. Only the format for people has room for a title.
pub(crate) fn print<'a, const N: usize>(
    format: Format,
    title: &str,
    headers: [&str; N],
    rows: impl IntoIterator<Item = [Cell<'a>; N]>,
) -> io::Result<()> {
    if format == Format::Table {
        writeln!(stdout(), "{title}")?;
    }
    let mut table = Rows::stdout(format, &headers)?;
    rows.into_iter().try_for_each(|row| table.push(&row))?;
    table.finish()?;
    if format == Format::Table { writeln!(stdout()) } else { Ok(()) }
}

pub(crate) fn yes_or_no(yes: bool) -> Cell<'static> {
    if yes { "yes" } else { "no" }.into()
}
