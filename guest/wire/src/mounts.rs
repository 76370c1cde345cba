//! The table in `/proc/self/mounts`.

/// Each mount's folder, and the type of its file system.
pub fn parse(table: &str) -> impl Iterator<Item = (String, &str)> {
    const ESCAPES: [(&str, &str); 4] = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let dir = ESCAPES.iter().fold(fields.next()?.to_owned(), |dir, (escape, plain)| dir.replace(escape, plain));
        Some((dir, fields.next()?))
    })
}
