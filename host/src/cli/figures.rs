//! Numbers and tables for people.

use pintle_core::Digest;

use crate::printable;

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1}ms", seconds * 1000.0),
        0.01..1.0 => format!("{:.0}ms", seconds * 1000.0),
        1.0..120.0 => format!("{seconds:.0}s"),
        120.0..7200.0 => format!("{:.0}m", seconds / 60.0),
        _ => format!("{:.0}h", seconds / 3600.0),
    }
}

/// Rounded up, so that only nothing is 0.
pub fn bytes(count: u64) -> String {
    match count {
        ..0x10_0000 => format!("{}Ki", count.div_ceil(1 << 10)),
        _ => format!("{}Mi", count.div_ceil(1 << 20)),
    }
}

/// With a space for each line break.
pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.lines()).join(" ")
}

pub fn digest(digest: Option<Digest>) -> String {
    digest.map_or("-".into(), |digest| digest.hex()[..12].into())
}

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut lines = vec![header.map(String::from)];
    lines.extend(rows.map(|row| row.map(|cell| printable::line(&cell))));
    let widths: [usize; N] =
        std::array::from_fn(|column| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0));
    let pad = |cells: &[String; N]| {
        let padded =
            cells.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        padded.collect::<Vec<_>>().join("   ").trim_end().to_owned() + "\n"
    };
    lines.iter().map(pad).collect()
}
