//! `plimsoll import`, from real files, from a real Prometheus, and from a scripted server that fails; and
//! the output of every command.

mod files;
mod flaky;
mod prometheus;
mod streams;

/// A trace as `import` writes it. No cell may hold a comma.
struct Written {
    headers: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Written {
    fn parse(text: &str) -> Self {
        let mut rows = text.lines().map(|line| line.split(',').map(String::from).collect());
        Self { headers: rows.next().expect("a header"), rows: rows.collect() }
    }

    /// A VM's cells in a column; none if there is no such column.
    fn cells(&self, vm: &str, header: &str) -> Vec<&str> {
        let column = self.headers.iter().position(|known| known == header);
        self.rows.iter().filter(|row| row[1] == vm).filter_map(|row| Some(row[column?].as_str())).collect()
    }

    /// The same, without repeats in a row.
    fn runs(&self, vm: &str, header: &str) -> Vec<&str> {
        let mut cells = self.cells(vm, header);
        cells.dedup();
        cells
    }

    #[track_caller]
    fn assert_usage(&self, vm: &str, samples: usize, cores: f64) {
        let values: Vec<f64> = self.cells(vm, "cores").iter().filter_map(|cell| cell.parse().ok()).collect();
        let sum: f64 = values.iter().sum();
        assert!(values.len() == samples && (sum / cores - 1.0).abs() < 1e-5, "{vm}: {} samples, {sum}", values.len());
    }
}
