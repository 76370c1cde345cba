use super::run::Run;
pub use crate::base::text::{diff, head, plain, tail};
pub use crate::campaign::project::program;
pub use crate::show::terminal::{print, print_json};

pub fn write_all(run: &Run, out: &std::path::Path) -> anyhow::Result<()> {
    crate::show::files::write_all(&run.current(), out)
}

pub mod terminal {
    pub use crate::base::text::columns;
    use crate::released::run::{Record, Run};
    use crate::show::terminal as current;
    pub use crate::show::terminal::coloured;

    pub fn line(record: &Record) -> String {
        current::line(&record.current())
    }

    pub fn render(run: &Run) -> String {
        current::render(&run.current())
    }
}
